"""Which run with no graph a system can fairly stand beside."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from turngraph.reporting.systems import System


def is_baseline(system: System) -> bool:
    return bool(system.record.identity["model"] == "Baseline")


def baseline_for(system: System, beside: Sequence[System], score: str) -> System | None:
    """The best on val of those that share its encoder and have `score` (TASK/METRIC) on test."""
    fair = [
        each
        for each in filter(is_baseline, beside)
        if each.values(f"test/{score}") and _reading(each) == _reading(system)
        if each.encoder == system.encoder or _builds_on(system, each)
    ]
    return max(fair, key=lambda each: mean(each.values("val/score") or [0]), default=None)


def _reading(system: System) -> str:
    identity = system.record.identity
    in_context = identity["model.context"] == "full"
    return str(identity.get("model.reads", "turn")) if in_context else "turn"


def _builds_on(system: System, baseline: System) -> bool:
    # By the end of the path, which survives moving the runs.
    encoder = Path(system.record.identity["model.encoder"]).parts[-2:]
    return any(run.folder.path.parts[-2:] == encoder for run in baseline.runs.values())
