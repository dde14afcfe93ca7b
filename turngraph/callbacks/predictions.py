"""The test predictions of all ranks, taken from the pass that scores them."""

from typing import Any

import pytorch_lightning as pl
import torch.distributed as dist

from graphs.predictions import Prediction


class GatherPredictions(pl.Callback):
    def __init__(self) -> None:
        self.predictions: list[Prediction] = []

    def on_test_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.predictions = []

    def on_test_batch_end(  # type: ignore[override]
        self, trainer: pl.Trainer, pl_module: Any, outputs: list[Prediction], *_: Any
    ) -> None:
        self.predictions += outputs

    def on_test_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.world_size > 1:
            shares: list[Any] = [None] * trainer.world_size
            dist.all_gather_object(shares, self.predictions)
            self.predictions = [prediction for share in shares for prediction in share]
