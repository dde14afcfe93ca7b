"""The folder that a run writes, and what makes two runs the same run."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml
from filelock import FileLock, Timeout

from graphs.errors import TurngraphError
from graphs.files import written_whole
from graphs.schema import Schema


class RunRecord(msgspec.Struct):
    """What a report needs to know of a run besides its scores.

    Attributes:
        group: Shared by the runs that differ only in their seed.
        identity: What may not change when the run is resumed.
        extent: How long it trains.
        id: Tells it from other runs with the same settings; also its W&B id.
        recipe: The config files and options that were typed, less paths and seed.
        at_default: The keys of `identity` that have the model's default. A run from before one
            of these options existed behaved as this one does.
    """

    group: str
    identity: dict[str, Any]
    extent: dict[str, Any]
    schema: Schema
    corpus: str
    id: str = ""
    recipe: list[str] = []
    at_default: list[str] = []
    edition: str = ""
    licence: str = ""
    notes: list[str] = []
    hardware: str = ""
    precision: str = ""
    version: str = ""
    training_seconds: float = 0.0


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def record(self) -> Path:
        """What was trained, on which data and hardware: a `RunRecord`."""
        return self.path / "run.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions" / "test.jsonl"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoints" / "last.ckpt"

    def check_holds(self, identity: dict[str, Any], defaults: dict[str, Any]) -> None:
        """Refuses a folder that holds the work of another run, or somebody's own files.

        Args:
            defaults: What the folder's run had for the settings that were added since.
        """
        if not self.record.exists():
            for taken in (self.config, self.metrics, self.model, self.predictions, self.checkpoint):
                if taken.exists():
                    raise TurngraphError(f"{taken} would be overwritten. Choose another --run_dir.")
        elif self.checkpoint.exists() or self.model.exists():
            before = defaults | self.read_record().identity
            for key, value in identity.items():
                if before.get(key, value) != value:
                    raise TurngraphError(
                        f"{self.path} holds a run with {key} {before[key]}, not {value}. "
                        "Choose another --run_dir, or repeat that run's settings to resume it."
                    )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other jobs out. The lock goes with the process, however that ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise TurngraphError(
                f"Another job is writing {self.path}. Wait for it, or choose another --run_dir."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def read_record(self) -> RunRecord:
        try:
            return msgspec.json.decode(self.record.read_bytes(), type=RunRecord)
        except msgspec.DecodeError as error:
            raise TurngraphError(f"{self.record} is not a run's record: {error}.") from error

    def clear_drafts(self) -> None:
        """Removes what a killed job left half written."""
        for destination in (self.checkpoint, self.model, self.predictions):
            for draft in destination.parent.glob(f".{destination.name}.*"):
                shutil.rmtree(draft, ignore_errors=True)

    def describe(self, config: dict[str, Any], record: RunRecord) -> None:
        write_json(self.record, record)
        write_yaml(self.config, config)


def write_yaml(path: Path, content: Any) -> None:
    with written_whole(path) as draft:
        draft.write_bytes(yaml.safe_dump(content, sort_keys=False, encoding="utf-8"))


def write_json(path: Path, content: Any) -> None:
    with written_whole(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(content)) + b"\n")


def write_json_lines(path: Path, records: Iterable[Any]) -> None:
    with written_whole(path) as draft, draft.open("wb") as file:
        file.writelines(msgspec.json.encode(record) + b"\n" for record in records)
