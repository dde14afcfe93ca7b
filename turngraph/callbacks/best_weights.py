"""Choosing the weights on val."""

from typing import Any

import pytorch_lightning as pl
from torch import Tensor

from lightning_modules.sharding import load_whole_weights, whole_weights


class BestWeights(pl.Callback):
    """Keeps the weights with the highest `val/score`, and stops when `patience` runs out.

    They are part of the checkpoint, so the choice and the training state can never disagree.
    """

    def __init__(self, patience: int | None = None) -> None:
        self.patience = patience
        self.score: float | None = None
        self.epoch = 0
        self.waited = 0
        self.weights: dict[str, Tensor] = {}

    def on_validation_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        score = pl_module.scores.get("val/score")
        if trainer.state.fn != "fit" or trainer.sanity_checking or score is None:
            return
        self.waited += 1
        if self.score is None or score > self.score:
            self.score, self.epoch, self.waited = score, trainer.current_epoch, 0
            self.weights = whole_weights(pl_module)
        self._stop_if_waited_out(trainer)

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._stop_if_waited_out(trainer)

    def _stop_if_waited_out(self, trainer: pl.Trainer) -> None:
        if self.patience is not None and self.waited >= max(1, self.patience):
            trainer.should_stop = True

    def restore(self, model: pl.LightningModule) -> None:
        if self.weights:
            load_whole_weights(model, self.weights)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("score", "epoch", "waited", "weights")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
