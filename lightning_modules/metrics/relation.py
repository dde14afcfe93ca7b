"""DialogRE's decoding rule and its two scores, as the official scorer defines them."""

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from graphs.graph import UNLABELLED
from lightning_modules.metrics.turn import harmonic_mean, ratio

CONFIDENT = 0.5
THRESHOLDS = tuple(hundredths / 100 for hundredths in range(51))


def decide(probabilities: Tensor, threshold: Tensor | float) -> Tensor:
    """Every relation above 0.5; failing that, the likeliest one if it is above `threshold`."""
    best = probabilities.argmax(dim=1, keepdim=True)
    likeliest = torch.arange(probabilities.size(1), device=best.device) == best
    return (probabilities > CONFIDENT) | (likeliest & (probabilities > threshold))


def _counts(predicted: Tensor, y: Tensor, unseen: Tensor) -> Tensor:
    """Correct, predicted and gold relations in each row, [..., rows, 3]."""
    predicted, gold = predicted & (y != UNLABELLED), y == 1
    missed_for_sure = torch.where((y != UNLABELLED).any(1), unseen, 0)
    columns = ((predicted & gold).sum(-1), predicted.sum(-1), gold.sum(-1) + missed_for_sure)
    return torch.stack(torch.broadcast_tensors(*columns), dim=-1)


class RelationScores(Metric):
    """Micro-averaged precision, recall and F1 at each of `THRESHOLDS`."""

    counts: Tensor
    pairs: Tensor
    thresholds: Tensor
    full_state_update = False

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("thresholds", torch.tensor(THRESHOLDS), persistent=False)
        self.add_state("counts", torch.zeros(len(THRESHOLDS), 3).long(), dist_reduce_fx="sum")
        self.add_state("pairs", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, probabilities: Tensor, y: Tensor, unseen: Tensor) -> None:
        """`unseen` [rows] counts gold relations that have no column in `y`."""
        predicted = decide(probabilities, self.thresholds[:, None, None])
        self.counts += _counts(predicted, y, unseen).sum(1)
        self.pairs += (y != UNLABELLED).any(1).sum()

    def compute(self) -> dict[str, Tensor]:
        """Nothing if no pair was labelled."""
        correct, predicted, gold = self.counts.cpu().double().T
        precision, recall = ratio(correct, predicted, undefined=1), ratio(correct, gold)
        scores = {"f1": harmonic_mean(precision, recall), "precision": precision, "recall": recall}
        return scores if self.pairs else {}


class ConversationalScores(Metric):
    """F1c: precision and recall of each pair over its prefixes, averaged over the pairs.

    `y` is `UNLABELLED` for the relations that a prefix gives no chance to know.
    """

    rows: list[Tensor]
    full_state_update = False

    def __init__(self) -> None:
        super().__init__()
        self.add_state("rows", [], dist_reduce_fx="cat")

    def update(self, predicted: Tensor, y: Tensor, unseen: Tensor, pair: Tensor) -> None:
        """`pair` [rows, k] holds any integers that tell the pairs apart."""
        judged = (y != UNLABELLED).any(1, keepdim=True)
        self.rows.append(torch.cat([_counts(predicted, y, unseen), judged, pair], dim=1))

    def compute(self) -> dict[str, Tensor]:
        rows = dim_zero_cat(self.rows).cpu()
        rows = rows[rows[:, 3] == 1]
        pairs, owner = rows[:, 4:].unique(dim=0, return_inverse=True)
        counts = rows.new_zeros(len(pairs), 3).index_add_(0, owner, rows[:, :3])
        correct, predicted, gold = counts.double().T
        precision = ratio(correct, predicted, undefined=1).mean()
        recall = ratio(correct, gold).mean()
        return {
            "f1c": harmonic_mean(precision, recall),
            "precision_c": precision,
            "recall_c": recall,
        }
