"""The folder that a run writes, and what makes two runs the same run."""

import json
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


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def record(self) -> Path:
        """What was trained on which data: see `turngraph.identity`."""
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

    def check_holds(self, identity: dict[str, Any]) -> None:
        """Refuses a folder that holds the work of another run, or somebody's own files."""
        if not self.record.exists():
            for taken in (self.config, self.metrics, self.model, self.predictions, self.checkpoint):
                if taken.exists():
                    raise TurngraphError(f"{taken} would be overwritten. Choose another --run_dir.")
        elif self.checkpoint.exists() or self.model.exists():
            before = json.loads(self.record.read_bytes())["identity"]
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

    def describe(self, config: dict[str, Any], record: dict[str, Any]) -> None:
        write_json(self.record, record)
        with written_whole(self.config) as draft:
            draft.write_bytes(yaml.safe_dump(config, sort_keys=False, encoding="utf-8"))


def write_json(path: Path, content: Any) -> None:
    with written_whole(path) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(content)) + b"\n")


def write_json_lines(path: Path, records: Iterable[Any]) -> None:
    with written_whole(path) as draft, draft.open("wb") as file:
        file.writelines(msgspec.json.encode(record) + b"\n" for record in records)
