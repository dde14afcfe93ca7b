"""Weights & Biases. Dialogue text leaves the machine only where an option asks for it."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from graphs.errors import TurngraphError
from lightning_modules.base import DialogueModule
from lightning_modules.readouts import TurnReadout
from turngraph.mistakes import MISTAKE_COLUMNS, worst_mistakes
from turngraph.run_folder import RunFolder, RunRecord

STEP = "trainer/global_step"
log = logging.getLogger("turngraph")


def check_login(settings: Mapping[str, Any]) -> None:
    """A queued job has no terminal at which to ask for a key."""
    if not settings["project"] or _is_offline(settings):
        return
    import wandb

    if not wandb.api.api_key:
        raise TurngraphError(
            "W&B has no API key here. Run `wandb login`, or pass --wandb.offline true."
        )


def _is_offline(settings: Mapping[str, Any]) -> bool:
    return settings["offline"] or os.environ.get("WANDB_MODE") in ("offline", "disabled")


class WandbTracker(Logger):
    """One W&B run per run folder, across resumes. No failure of W&B stops the training."""

    def __init__(self, config: dict[str, Any], folder: RunFolder) -> None:
        super().__init__()
        self.config, self.settings, self.folder = config, config["wandb"], folder
        self._run: Any = None
        self._warned = False

    @property
    def name(self) -> str:
        return "wandb"

    @property
    def version(self) -> str:
        return ""

    def start(self, record: RunRecord) -> None:
        import wandb

        check_login(self.settings)
        about = {"version": record.version, "data_hash": record.identity["data content"]}
        options: dict[str, Any] = {
            "project": self.settings["project"],
            "entity": self.settings["entity"],
            # A sweep's agent has chosen the id already.
            "id": os.environ["WANDB_RUN_ID"] if "WANDB_SWEEP_ID" in os.environ else record.id,
            "group": record.group,
            "name": f"{record.group}-seed{self.config['seed_everything']}",
            "dir": self.folder.path,
            "config": {**self.config, **about},
            # The console shows example dialogues.
            "settings": wandb.Settings(console="off", save_code=False, quiet=True),
        }
        if not _is_offline(self.settings):
            with self._tolerating("W&B cannot be reached, so the run is logged offline"):
                self._run = wandb.init(resume="allow", **options)
        with self._tolerating():
            self._run = self._run or wandb.init(mode="offline", **options)
            # W&B's own step starts again when an offline run is resumed.
            self._run.define_metric("*", step_metric=STEP)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """`start` has logged the whole config."""

    @rank_zero_only
    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None:
        with self._tolerating():
            self._run.log({**metrics, STEP: step})

    def log_results(
        self, model: DialogueModule, scores: Mapping[str, float], answers: Sequence[dict[str, Any]]
    ) -> None:
        """The final scores, with per-class scores and confusion on the last split scored."""
        import wandb

        split = "test" if "test/score" in scores else "val"
        with self._tolerating():
            self._run.summary.update(dict(scores))
            for task, readout in model.readouts.items():
                for name, (columns, rows) in _tables(readout).items():
                    self._run.log({f"{split}/{task}/{name}": wandb.Table(columns, rows)})
            if count := self.settings["log_errors"]:
                mistakes = worst_mistakes(answers, model.schema.tasks[0].kind, count)
                self._run.log({"test/errors": wandb.Table(list(MISTAKE_COLUMNS), mistakes)})
            if self.settings["log_model"]:
                self._run.log_artifact(self.folder.model, f"model-{self._run.id}", type="model")

    def close(self, exit_code: int) -> None:
        if self._run is not None:
            with self._tolerating():
                self._run.finish(exit_code=exit_code)

    @contextmanager
    def _tolerating(self, consequence: str = "W&B failed; training goes on") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._warned:
                log.warning(f"{consequence} ({error}). The CSV logs are complete.")
            self._warned = True


def _tables(readout: Any) -> dict[str, tuple[list[Any], list[list[Any]]]]:
    if not isinstance(readout, TurnReadout) or not readout.details:
        return {}
    labels = readout.task.labels
    confusion = readout.details["confusion"][:-1, :-1].long().tolist()
    f1 = readout.details["class_f1"].tolist()
    return {
        "per_class": (
            ["label", "f1", "support"],
            [list(row) for row in zip(labels, f1, map(sum, confusion), strict=True)],
        ),
        "confusion": (
            ["gold \\ predicted", *labels],
            [[label, *row] for label, row in zip(labels, confusion, strict=True)],
        ),
    }
