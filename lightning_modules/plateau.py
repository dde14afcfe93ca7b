"""Lowering the learning rate when validation stops improving."""

from typing import Any

import pytorch_lightning as pl

PATIENCE, LOWEST_SHARE = 1, 0.1


class HalveOnPlateau(pl.Callback):
    """Halves the rates after two validations without a gain, down to a tenth of the first rates.

    Lightning steps torch's own scheduler after an epoch's checkpoint, so resuming would skip it.
    """

    def __init__(self) -> None:
        self.best, self.waited, self.share = -1.0, 0, 1.0

    def on_validation_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        score = pl_module.scores.get("val/score")
        if trainer.state.fn != "fit" or trainer.sanity_checking or score is None:
            return
        self.waited = 0 if score > self.best else self.waited + 1
        self.best = max(self.best, score)
        if self.waited > PATIENCE:
            share = max(self.share / 2, LOWEST_SHARE)
            for group in trainer.optimizers[0].param_groups:
                group["lr"] *= share / self.share
            self.waited, self.share = 0, share

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("best", "waited", "share")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
