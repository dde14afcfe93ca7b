"""One class per turn, where some classes count for more."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch

from graphs.errors import TurngraphError, unknown_name
from graphs.schema import Task
from lightning_modules.losses import Loss
from lightning_modules.readouts.turn import TurnReadout

ClassWeights = Literal["equal", "balanced"] | dict[str, float]


class WeightedTurnReadout(TurnReadout):
    """Holds `class_weights` [classes]. A label that `weights` leaves out has weight 1.

    Args:
        in_loss: Weigh the cross-entropy, whose mean then divides by the summed weights.
    """

    class_weights: Tensor

    def __init__(self, task: Task, column: int, weights: ClassWeights, in_loss: bool) -> None:
        super().__init__(task, column)
        self.balanced, self.in_loss = weights == "balanced", in_loss
        named = weights if isinstance(weights, dict) else {}
        for label, weight in named.items():
            if label not in task.labels:
                raise unknown_name(f"label of {task.name} in class_weights", label, task.labels)
            if not weight >= 0:
                raise TurngraphError(f"The weight of '{label}' must be 0 or more, not {weight}.")
        values = torch.tensor([float(named.get(label, 1)) for label in task.labels])
        self.register_buffer("class_weights", values, persistent=False)

    def balance(self, counts: Sequence[int], strength: float) -> None:
        """Balanced weights are total / (classes × count), for the `counts` of train."""
        super().balance(counts, strength)
        if self.balanced:
            seen = torch.tensor(counts)
            self.class_weights.copy_(seen.sum() / (len(seen) * seen.clamp(min=1)))

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        if not self.in_loss:
            return super().loss(logits, batch)
        gold = batch.y[:, self.column]
        weights = self.class_weights[gold.clamp(min=0)] * (gold >= 0)
        losses = F.cross_entropy(logits + self.head_start, gold.clamp(min=0), reduction="none")
        return Loss((weights * losses).sum(), weights.sum())
