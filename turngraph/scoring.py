"""Scoring a model on the test split, and keeping its predictions."""

from typing import Any

import pytorch_lightning as pl

from datamodules.base import DialogueDataModule
from graphs.predictions import annotate
from lightning_modules.base import DialogueModule
from turngraph.callbacks.predictions import GatherPredictions


def score_test_split(
    trainer: pl.Trainer, model: DialogueModule, data: DialogueDataModule
) -> tuple[dict[str, float], list[dict[str, Any]]]:
    """The scores (none for an unlabelled split), and its dialogues with the model's answers."""
    gathered = GatherPredictions()
    trainer.callbacks.append(gathered)  # type: ignore[attr-defined]
    trainer.test(model, datamodule=data, verbose=False)
    return model.scores, annotate(data.dialogues("test"), gathered.predictions, model.schema)
