"""Training speed, data loading included and validation left out."""

import time
from typing import Any

import pytorch_lightning as pl
import torch

from lightning_modules.losses import sum_over_ranks

KEY = "speed/train_per_s"


class Throughput(pl.Callback):
    """Counts output rows (utterances, pairs or turns) a second, over all ranks."""

    def __init__(self) -> None:
        self.rows, self.seconds = 0, 0.0
        self._own_rows = 0
        self._since: float | None = None

    @property
    def scores(self) -> dict[str, float]:
        return {KEY: self.rows / self.seconds} if self.seconds else {}

    def on_train_batch_start(self, trainer: pl.Trainer, pl_module: Any, batch: Any, _: int) -> None:
        self._since = self._since or time.perf_counter()
        self._own_rows += 0 if batch.filler else len(batch.item)

    def on_validation_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._pause(pl_module)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._pause(pl_module)
        pl_module.log_dict(self.scores)

    def _pause(self, model: pl.LightningModule) -> None:
        if self._since is not None:
            # Reading the sum also waits for the device to finish its steps.
            self.rows += int(sum_over_ranks(torch.tensor(self._own_rows, device=model.device)))
            self.seconds += time.perf_counter() - self._since
            self._own_rows, self._since = 0, None

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
