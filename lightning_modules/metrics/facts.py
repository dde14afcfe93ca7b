"""DocRED's scores, as its official scorer defines them, at every threshold at once."""

import torch
from torch import Tensor
from torchmetrics import Metric

from lightning_modules.metrics.turn import harmonic_mean, ratio

THRESHOLDS = tuple(thousandths / 1000 for thousandths in range(1, 1000))


class FactScores(Metric):
    """A fact is a pair and a relation; it is predicted if its probability exceeds the threshold.

    Ign F1 takes the correct facts that train also holds out of precision, but not out of recall.
    A pair is intra-sentence if some sentence mentions both its entities.

    The states count facts by how many thresholds they pass.
    """

    predicted: Tensor
    gold: Tensor
    pairs: Tensor
    thresholds: Tensor
    full_state_update = False

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("thresholds", torch.tensor(THRESHOLDS), persistent=False)
        levels = len(THRESHOLDS) + 1
        # Facts, those within a sentence, and their evidence sentences.
        self.add_state("predicted", torch.zeros(levels, 3).long(), dist_reduce_fx="sum")
        # The same, then the evidence sentences that were found and the facts seen in train.
        self.add_state("gold", torch.zeros(levels, 5).long(), dist_reduce_fx="sum")
        self.add_state("pairs", torch.tensor(0), dist_reduce_fx="sum")

    def update(
        self,
        probabilities: Tensor,
        supports: Tensor,
        judged: Tensor,
        intra: Tensor,
        facts: Tensor,
        evidence: Tensor,
    ) -> None:
        """Counts a batch.

        Args:
            probabilities: [rows, relations]
            supports: [rows, sentences] The evidence predicted for each pair.
            judged: [rows] Whether the pair is labelled.
            intra: [rows]
            facts: [3, F] Row, relation and whether train holds it. The relation one past the last
                is never predicted.
            evidence: [3, E] Row, relation and sentence.
        """
        levels = torch.bucketize(probabilities, self.thresholds)
        levels = torch.cat([levels, torch.zeros_like(levels[:, :1])], dim=1)
        per_row = torch.stack([judged, judged & intra, judged * supports.sum(1)], dim=1)
        row, relation = levels.nonzero().T
        self.predicted.index_add_(0, levels[row, relation], per_row[row])

        row, relation, in_train = facts
        counts = torch.stack([judged[row], judged[row] & intra[row], judged[row] * in_train], dim=1)
        self._count_gold(levels[row, relation], [0, 1, 4], counts)
        row, relation, sentence = evidence
        counts = torch.stack([judged[row], judged[row] & supports[row, sentence]], dim=1)
        self._count_gold(levels[row, relation], [2, 3], counts.long())
        self.pairs += judged.sum()

    def _count_gold(self, levels: Tensor, columns: list[int], counts: Tensor) -> None:
        self.gold[:, columns] = self.gold[:, columns].index_add(0, levels, counts)

    def compute(self) -> dict[str, Tensor]:
        """Each score at each of `THRESHOLDS`; nothing if no pair was labelled."""
        predicted, predicted_intra, predicted_evidence = _passing(self.predicted)
        correct, correct_intra, _, correct_evidence, in_train = _passing(self.gold)
        gold, gold_intra, gold_evidence, *_ = self.gold.sum(0).cpu().double()
        precision, recall = ratio(correct, predicted), ratio(correct, gold)
        scores = {
            "docred_f1": harmonic_mean(precision, recall),
            "precision": precision,
            "recall": recall,
            "ign_f1": harmonic_mean(ratio(correct - in_train, predicted - in_train), recall),
            "intra_f1": _f1(correct_intra, predicted_intra, gold_intra),
            "inter_f1": _f1(
                correct - correct_intra, predicted - predicted_intra, gold - gold_intra
            ),
            "evidence_f1": _f1(correct_evidence, predicted_evidence, gold_evidence),
        }
        return scores if self.pairs else {}


def _passing(counts: Tensor) -> Tensor:
    """From counts by level [levels, columns] to those above each threshold, transposed."""
    return counts.cpu().flip(0).cumsum(0).flip(0)[1:].double().T


def _f1(correct: Tensor, predicted: Tensor, gold: Tensor) -> Tensor:
    return ratio(2 * correct, predicted + gold)
