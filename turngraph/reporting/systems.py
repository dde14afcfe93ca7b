"""Finished runs, grouped into systems: the runs that differ only in their seed."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from datamodules.paths import missing_path
from graphs.errors import TurngraphError
from turngraph.run_folder import RunFolder, RunRecord


@dataclass
class FinishedRun:
    folder: RunFolder
    record: RunRecord
    scores: dict[str, float]

    @property
    def seed(self) -> int:
        return int(self.record.identity["seed_everything"])


@dataclass(eq=False)
class System:
    """One method with one set of settings on one data content, by seed.

    Attributes:
        follows_seed: Each run builds on a run of its own seed, such as `base/seed-1`.
    """

    runs: dict[int, FinishedRun] = field(default_factory=dict)
    follows_seed: bool = False

    @property
    def record(self) -> RunRecord:
        return next(iter(self.runs.values())).record

    @property
    def name(self) -> str:
        """The arguments of `fit` that made it."""
        typed = " ".join(self.record.recipe).removeprefix("--config ")
        return self._for_all_seeds(typed) or self.record.group

    @property
    def encoder(self) -> str:
        return self._for_all_seeds(self.record.identity["model.encoder"])

    def _for_all_seeds(self, text: str) -> str:
        return _without_seed(text, self.record) if self.follows_seed else text

    @property
    def has_predictions(self) -> bool:
        return all(run.folder.predictions.exists() for run in self.runs.values())

    def values(self, key: str) -> list[float]:
        return [run.scores[key] for run in self.runs.values() if key in run.scores]


def find_systems(paths: Iterable[Path]) -> tuple[list[System], list[str]]:
    """The systems at or below the paths, in order, and remarks on the runs left out."""
    finished, remarks = [], []
    for folder in dict.fromkeys(folder for path in paths for folder in _run_folders(path)):
        if folder.metrics.exists():
            scores = json.loads(folder.metrics.read_bytes())
            finished.append(FinishedRun(folder, folder.read_record(), scores))
        else:
            remarks.append(f"{folder.path} is left out: it has not finished.")
    if not finished:
        raise TurngraphError("None of these runs has finished. Resume them with `turngraph fit`.")
    systems: dict[str, System] = defaultdict(System)
    for run, (key, follows_seed) in zip(finished, _system_keys(finished), strict=True):
        first = systems[key].runs.setdefault(run.seed, run)
        systems[key].follows_seed |= follows_seed and len(systems[key].runs) > 1
        if first.folder.path.resolve() != run.folder.path.resolve():
            remarks.append(f"{run.folder.path} is left out: it repeats {first.folder.path}.")
    return list(systems.values()), remarks


def _system_keys(runs: Sequence[FinishedRun]) -> Iterator[tuple[str, bool]]:
    """For each run, what it shares with its other seeds, and whether that has `seed-N` in it."""
    defaults: dict[str, dict[str, Any]] = defaultdict(dict)
    for record in (run.record for run in runs):
        for name in record.at_default:
            defaults[record.identity["model"]][name] = record.identity[name]
    keys = [_settings(run.record, defaults[run.record.identity["model"]]) for run in runs]
    seeds = defaultdict(set)
    for run, key in zip(runs, keys, strict=True):
        seeds[key].add(run.seed)
    for run, key in zip(runs, keys, strict=True):
        # Where several seeds build on `base/seed-0`, seed 0 stays with them.
        general = key if len(seeds[key]) > 1 else _without_seed(key, run.record)
        yield general, general != key


def _settings(record: RunRecord, defaults: dict[str, Any]) -> str:
    identity = {**defaults, **record.identity, "seed_everything": None}
    return json.dumps([identity, record.extent], sort_keys=True)


def _without_seed(text: str, record: RunRecord) -> str:
    return re.sub(rf"\bseed-{record.identity['seed_everything']}\b", "seed-N", text)


def _run_folders(path: Path) -> list[RunFolder]:
    if not path.exists():
        raise missing_path(path)
    if not (folders := list(_runs_below(path))):
        raise TurngraphError(f"{path} holds no run. Give a folder that `turngraph fit` wrote.")
    return folders


def _runs_below(path: Path) -> Iterator[RunFolder]:
    if RunFolder(path).record.is_file():
        yield RunFolder(path)
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            yield from _runs_below(child)
