"""Finished runs, grouped into systems: the runs that differ only in their seed."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from datamodules.paths import missing_path
from graphs.errors import TurngraphError
from turngraph.run_folder import RunFolder, RunRecord


@dataclass
class FinishedRun:
    folder: RunFolder
    record: RunRecord
    scores: dict[str, float]


@dataclass(eq=False)
class System:
    """One method with one set of settings on one data content, by seed."""

    runs: dict[int, FinishedRun] = field(default_factory=dict)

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
        return _without_seed(text, self.record) if len(self.runs) > 1 else text

    @property
    def has_predictions(self) -> bool:
        return all(run.folder.predictions.exists() for run in self.runs.values())

    def values(self, key: str) -> list[float]:
        return [run.scores[key] for run in self.runs.values() if key in run.scores]


def find_systems(paths: Iterable[Path]) -> tuple[list[System], list[str]]:
    """The systems at or below the paths, in order, and remarks on the runs left out."""
    systems: dict[str, System] = {}
    remarks = []
    for folder in dict.fromkeys(folder for path in paths for folder in _run_folders(path)):
        if not folder.metrics.exists():
            remarks.append(f"{folder.path} is left out: it has not finished.")
            continue
        record = folder.read_record()
        runs = systems.setdefault(_system_key(record), System()).runs
        run = FinishedRun(folder, record, json.loads(folder.metrics.read_bytes()))
        first = runs.setdefault(record.identity["seed_everything"], run)
        if first.folder.path.resolve() != folder.path.resolve():
            remarks.append(f"{folder.path} is left out: it repeats {first.folder.path}.")
    if not systems:
        raise TurngraphError("None of these runs has finished. Resume them with `turngraph fit`.")
    return list(systems.values()), remarks


def _system_key(record: RunRecord) -> str:
    """Runs that each build on the run of their own seed, such as `base/seed-1`, belong together."""
    settings = [{**record.identity, "seed_everything": None}, record.extent]
    return _without_seed(json.dumps(settings, sort_keys=True), record)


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
