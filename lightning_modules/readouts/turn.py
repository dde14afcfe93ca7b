"""One class per turn."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch

from graphs.graph import UNLABELLED
from graphs.schema import Task
from lightning_modules.losses import Loss
from lightning_modules.metrics.turn import SCORES, SCORES_WITHOUT_NEUTRAL, TurnScores
from lightning_modules.readouts.base import Decoded, Readout


class TurnReadout(Readout):
    """Softmax and cross-entropy, against column `column` of the batch's `y`.

    Attributes:
        details: `class_f1` and `confusion` of the last split scored.
        head_start: [classes] Added to the logits in the loss alone.
    """

    head_start: Tensor

    def __init__(self, task: Task, column: int) -> None:
        neutral = task.neutral_class
        names = SCORES if neutral is None else SCORES + SCORES_WITHOUT_NEUTRAL
        super().__init__(task, names)
        self.column, self.names = column, names
        self.metric = TurnScores(len(task.labels), neutral)
        self.details: dict[str, Tensor] = {}
        self.register_buffer("head_start", torch.zeros(len(task.labels)), persistent=False)

    def balance(self, counts: Sequence[int], strength: float) -> None:
        """Logit adjustment (Menon et al., ICLR 2021), for the `counts` of train.

        The loss supplies a part of each class's log frequency, so the model does not learn that
        part, and predicts rare classes more readily.
        """
        log_counts = torch.tensor(counts).clamp(min=1).log()
        self.head_start.copy_(strength * (log_counts - log_counts.mean()))

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        gold = batch.y[:, self.column].clamp(min=UNLABELLED)
        logits = logits + self.head_start
        total = F.cross_entropy(logits, gold, ignore_index=UNLABELLED, reduction="sum")
        return Loss(total, (gold >= 0).sum())

    def decode(self, logits: Tensor) -> Decoded:
        return {"predicted": logits.argmax(1), "probabilities": logits.float().softmax(1)}

    def records(self, decoded: Decoded) -> list[dict[str, Any]]:
        rows = zip(
            decoded["predicted"].tolist(),
            self.named_probabilities(decoded["probabilities"]),
            strict=True,
        )
        return [{"predicted": self.task.labels[best], "probabilities": row} for best, row in rows]

    def update(self, decoded: Decoded, batch: Batch) -> None:
        self.metric.update(decoded["predicted"], batch.y[:, self.column])

    def scores(self, calibrate: bool) -> dict[str, float]:
        self.details = dict(self.metric.compute())
        scores = {name: self.details.pop(name).item() for name in self.names}
        return scores if self.details["confusion"].any() else {}


class OneVersusRestReadout(TurnReadout):
    """Trains each class as a yes-or-no question, as TUCORE-GCN does for emotions."""

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        gold = batch.y[:, self.column, None]
        target = (torch.arange(logits.size(1), device=logits.device) == gold).float()
        logits = logits.float() + self.head_start
        losses = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
        return Loss.over(losses, (gold >= 0).expand_as(losses))

    def decode(self, logits: Tensor) -> Decoded:
        return super().decode(F.logsigmoid(logits.float()))
