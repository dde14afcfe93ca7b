"""A live progress bar in a terminal; a bar per line in a job's log."""

import sys
import time
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import ProgressBar, RichProgressBar

BAR_WIDTH = 20
SECONDS_BETWEEN_LINES = 60


def progress_bar() -> ProgressBar:
    return LiveProgress() if sys.stdout.isatty() else LoggedProgress()


class LiveProgress(RichProgressBar):
    def get_metrics(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> dict[str, Any]:
        return dict(trainer.progress_bar_metrics)


class LoggedProgress(ProgressBar):
    """A line at the end of each epoch, and one a minute within it."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._printed_at = time.monotonic()

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def print(self, *args: Any, **kwargs: Any) -> None:
        if self._enabled:
            print(*args, **{"flush": True, **kwargs})

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if time.monotonic() - self._printed_at > SECONDS_BETWEEN_LINES:
            self._line(trainer, f"batch {batch_idx + 1}/{self.total_train_batches}")

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._line(trainer, "done")

    def _line(self, trainer: pl.Trainer, status: str) -> None:
        filled = int(BAR_WIDTH * trainer.global_step / max(1, trainer.estimated_stepping_batches))
        scores = (f"{name} {value:.3f}" for name, value in trainer.progress_bar_metrics.items())
        epoch = f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs} {status}"
        self.print(f"[{'#' * filled:.<{BAR_WIDTH}}] {epoch}", *scores, sep="  ")
        self._printed_at = time.monotonic()
