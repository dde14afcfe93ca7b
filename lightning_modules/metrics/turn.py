"""Scores for one label per turn, in each corpus's own convention."""

import torch
from torch import Tensor
from torchmetrics import Metric

from graphs.graph import UNLABELLED, UNSEEN_LABEL

SCORES = ("accuracy", "macro_f1", "weighted_f1", "weighted_pr_f1")
SCORES_WITHOUT_NEUTRAL = ("macro_f1_without_neutral", "micro_f1_without_neutral")


def ratio(numerator: Tensor, denominator: Tensor, undefined: float = 0.0) -> Tensor:
    return torch.where(denominator > 0, numerator / denominator, undefined)


def harmonic_mean(precision: Tensor, recall: Tensor) -> Tensor:
    return ratio(2 * precision * recall, precision + recall)


class TurnScores(Metric):
    """All the scores that follow from a confusion matrix [gold, predicted].

    A gold label that training never saw takes a last class, which is never predicted.
    Macro averages cover the classes that are gold or predicted at least once. Leaving out the
    neutral class takes it from the average, not from the data: its turns still cause false
    positives. `weighted_pr_f1`, Mastodon's act score, is the harmonic mean of support-weighted
    precision and recall.
    """

    confusion: Tensor
    full_state_update = False

    def __init__(self, classes: int, neutral: int | None = None) -> None:
        super().__init__()
        self.classes, self.neutral = classes, neutral
        counts = torch.zeros(classes + 1, classes + 1, dtype=torch.long)
        self.add_state("confusion", counts, dist_reduce_fx="sum")

    def update(self, predicted: Tensor, gold: Tensor) -> None:
        row = torch.where(gold == UNSEEN_LABEL, self.classes, gold.clamp(min=0))
        self.confusion.index_put_((row, predicted), (gold != UNLABELLED).long(), accumulate=True)

    def compute(self) -> dict[str, Tensor]:
        return scores_from_confusion(self.confusion.cpu().double(), self.neutral)


def scores_from_confusion(confusion: Tensor, neutral: int | None) -> dict[str, Tensor]:
    """The scores by name, and beside them `class_f1` and `confusion`."""
    correct, gold, predicted = confusion.diag(), confusion.sum(1), confusion.sum(0)
    f1 = ratio(2 * correct, gold + predicted)
    share = ratio(gold, gold.sum())
    accuracy = ratio(correct.sum(), gold.sum())
    present = gold + predicted > 0
    scores = {
        "accuracy": accuracy,
        "macro_f1": ratio(f1.sum(), present.sum()),
        "weighted_f1": share @ f1,
        "weighted_pr_f1": harmonic_mean(share @ ratio(correct, predicted), accuracy),
    }
    if neutral is not None:
        present[neutral] = False
        scores["macro_f1_without_neutral"] = ratio(f1[present].sum(), present.sum())
        scores["micro_f1_without_neutral"] = ratio(
            2 * correct[present].sum(), (gold + predicted)[present].sum()
        )
    return {**scores, "class_f1": f1[:-1], "confusion": confusion}
