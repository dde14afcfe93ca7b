"""Scores for dialogue states, each a mean over turns."""

import torch
from torch import Tensor
from torchmetrics import Metric

from lightning_modules.metrics.turn import ratio

SCORES = (
    "joint_accuracy",
    "slot_accuracy",
    "joint_f1",
    "gate_accuracy",
    "empty_joint_accuracy",
    "legacy_joint_accuracy",
)


class StateScores(Metric):
    """Compares predicted and gold sets of slots and values, in G groups of turns and slots.

    `empty_joint_accuracy` is that of predicting nothing. `legacy_joint_accuracy` also fails the
    turns whose gold holds an entry that no model can predict, as TRADE's authors score.
    """

    totals: Tensor
    turns: Tensor
    full_state_update = False

    def __init__(self, groups: int) -> None:
        super().__init__()
        totals = torch.zeros(groups, len(SCORES), dtype=torch.double)
        self.add_state("totals", totals, dist_reduce_fx="sum")
        self.add_state("turns", torch.zeros(groups, dtype=torch.long), dist_reduce_fx="sum")

    def update(
        self,
        *,
        predicted: Tensor,
        gold: Tensor,
        right: Tensor,
        right_gate: Tensor,
        counted: Tensor,
        unseen: Tensor,
        unwinnable: Tensor,
    ) -> None:
        """For B turns of J slots.

        Args:
            predicted: [B, J] The slots that the answer fills.
            gold: [B, J] The slots that it should fill.
            right: [B, J] Where the two agree, on a value or on having none.
            right_gate: [B, J]
            counted: [B, G, J] The slots that each group scores; none if it skips the turn.
            unseen: [B, G] Further gold slots, which the model lacks.
            unwinnable: [B] Gold entries that only legacy scoring counts.
        """

        def count(holds: Tensor) -> Tensor:
            return (counted & holds[:, None]).sum(2).double()

        slots, wrong = counted.sum(2), count(~right) + unseen
        gold_size = count(gold) + unseen
        scores = (
            wrong == 0,
            1 - ratio(wrong, slots + unseen),
            ratio(2 * count(right & gold), count(predicted) + gold_size, undefined=1.0),
            ratio(count(right_gate), slots),
            gold_size == 0,
            (wrong == 0) & (unwinnable[:, None] == 0),
        )
        scored = slots > 0
        self.totals += (torch.stack([each.double() for each in scores], 2) * scored[..., None]).sum(
            0
        )
        self.turns += scored.sum(0)

    def compute(self) -> Tensor:
        """[G, scores], NaN for a group that saw no turn."""
        return self.totals / self.turns[:, None]
