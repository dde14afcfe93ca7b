"""Any number of relations per listed pair."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch

from graphs.schema import Task
from lightning_modules.losses import Loss
from lightning_modules.metrics.relation import (
    CONFIDENT,
    THRESHOLDS,
    ConversationalScores,
    RelationScores,
    decide,
)
from lightning_modules.readouts.base import Decoded, Readout


class RelationReadout(Readout):
    """A sigmoid and binary cross-entropy per relation, decoded by DialogRE's rule."""

    headline = ("f1c",)
    threshold: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task, ("f1",))
        self.register_buffer("threshold", torch.tensor(CONFIDENT))
        self.metric = RelationScores()
        self.conversational = ConversationalScores()

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        target = batch.y.clamp(min=0).float()
        losses = F.binary_cross_entropy_with_logits(logits.float(), target, reduction="none")
        return Loss.over(losses, batch.y >= 0)

    def decode(self, logits: Tensor) -> Decoded:
        probabilities = logits.float().sigmoid()
        return {"predicted": decide(probabilities, self.threshold), "probabilities": probabilities}

    def records(self, decoded: Decoded) -> list[dict[str, Any]]:
        labels = self.task.labels
        rows = zip(
            decoded["predicted"].cpu().numpy(),
            self.named_probabilities(decoded["probabilities"]),
            strict=True,
        )
        return [
            {"predicted": [labels[number] for number in holds.nonzero()[0]], "probabilities": row}
            for holds, row in rows
        ]

    def update(self, decoded: Decoded, batch: Batch) -> None:
        if "prefix_turns" in batch:
            pair = torch.stack([batch.dialogue, batch.item], dim=1)
            self.conversational.update(decoded["predicted"], batch.y, batch.unseen, pair)
        else:
            self.metric.update(decoded["probabilities"], batch.y, batch.unseen)

    def scores(self, calibrate: bool) -> dict[str, float]:
        if not (curves := self.metric.compute()):
            return {}
        if calibrate:
            self.threshold.fill_(THRESHOLDS[int(curves["f1"].argmax())])
        chosen = int((self.metric.thresholds - self.threshold).abs().argmin())
        scores = {name: curve[chosen].item() for name, curve in curves.items()}
        if self.conversational.update_called:
            scores |= {name: value.item() for name, value in self.conversational.compute().items()}
        return {**scores, "threshold": THRESHOLDS[chosen]}
