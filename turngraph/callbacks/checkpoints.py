"""Checkpoints from which a run goes on as if it had never stopped."""

import signal
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from graphs.errors import TurngraphError
from graphs.files import written_whole
from lightning_modules.sharding import own_shard

# Slurm warns of the time limit with one of the user signals, which Windows lacks.
STOP_SIGNALS = [
    each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2")
]
STEPS_BETWEEN_VOTES = 10


class Stopped(Exception):
    """A signal ended training, after a checkpoint."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number


class WholeCheckpointIO(TorchCheckpointIO):
    """Lightning's own save goes through TMPDIR, and a kill can leave an empty file."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        try:
            with written_whole(Path(path)) as draft, draft.open("wb") as file:
                torch.save(checkpoint, file)
        except (OSError, RuntimeError) as error:
            # Torch wraps the failed write in an error of its own.
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            raise TurngraphError(
                f"Cannot write {path}: {cause}. Any earlier checkpoint is intact; make room and "
                "repeat the command."
            ) from error


class ReseedEachStep(pl.Callback):
    """Makes dropout a function of the step and the rank, so no random state needs saving."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        """Word embeddings are drawn next, and only a distributed start reseeds before that."""
        torch.default_generator.manual_seed(self.seed + 2**31)

    def on_train_batch_start(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, batch: Any, batch_idx: int
    ) -> None:
        place = [self.seed, trainer.current_epoch, batch_idx, trainer.global_rank]
        seed = int(np.random.SeedSequence(place).generate_state(1)[0])
        # `torch.manual_seed` also visits every other backend, at a millisecond a call.
        torch.default_generator.manual_seed(seed)
        if pl_module.device.type != "cpu":
            torch.get_device_module(pl_module.device).manual_seed(seed)


class Checkpoints(pl.Callback):
    """Saves by the clock, on a stop signal and at the end.

    It saves only between optimiser steps, and never on an epoch's last batch: resuming from
    there would skip that epoch's validation.
    """

    def __init__(self, path: Path, minutes: float) -> None:
        self.path, self.interval = path, 60 * minutes
        self._signal = 0
        self._saved_at = time.monotonic()
        self._handlers: dict[signal.Signals, Any] = {}

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._saved_at = time.monotonic()
        if threading.current_thread() is threading.main_thread():
            self._handlers = {each: signal.signal(each, self._note) for each in STOP_SIGNALS}

    def _note(self, signal_number: int, _: Any) -> None:
        if self._signal == signal_number == signal.SIGINT:
            raise KeyboardInterrupt
        self._signal = signal_number

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        stepped = (batch_idx + 1) % trainer.accumulate_grad_batches == 0
        # Agreeing among ranks waits for the device, so it is not done at every step.
        voting = trainer.world_size == 1 or trainer.global_step % STEPS_BETWEEN_VOTES == 0
        if stepped and voting and batch_idx + 1 < trainer.num_training_batches:
            self._save_if_due(trainer)

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._save_if_due(trainer)

    def on_train_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self._save(trainer)
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _save_if_due(self, trainer: pl.Trainer) -> None:
        def anywhere(flag: bool) -> bool:
            return trainer.strategy.reduce_boolean_decision(flag, all=False)

        if anywhere(bool(self._signal) or time.monotonic() - self._saved_at >= self.interval):
            self._save(trainer)
            received = torch.tensor(self._signal, device=trainer.strategy.root_device)
            if number := int(trainer.strategy.reduce(received, reduce_op="max")):
                raise Stopped(number)

    def _save(self, trainer: pl.Trainer) -> None:
        parameters = map(own_shard, trainer.lightning_module.parameters())
        finite = all(weights.isfinite().all() for weights in parameters)
        if not trainer.strategy.reduce_boolean_decision(finite, all=True):
            raise TurngraphError(
                f"The weights diverged by step {trainer.global_step}. Lower the learning rate."
            )
        trainer.save_checkpoint(self.path, weights_only=False)
        self._saved_at = time.monotonic()
