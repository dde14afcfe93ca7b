"""Relations with the turns that support them, for listed pairs or for all pairs of entities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch

from graphs.facts import relation_id
from graphs.schema import Task
from lightning_modules.losses import Loss
from lightning_modules.metrics.facts import THRESHOLDS, FactScores
from lightning_modules.metrics.relation import CONFIDENT
from lightning_modules.readouts.base import PROBABILITY_DECIMALS, Decoded, Readout
from lightning_modules.readouts.relation import RelationReadout

SUBMISSION_FILE = "result.json"


class ListedPairsReadout(RelationReadout):
    """DialogRE's decoding and scores. The loss is summed over a pair's relations."""

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        per_relation = super().loss(logits, batch)
        return Loss(per_relation.total, (batch.y >= 0).any(1).sum())

    def records(self, decoded: Decoded) -> list[dict[str, Any]]:
        return _with_evidence(super().records(decoded), decoded)


class AllPairsReadout(Readout):
    """A sigmoid per relation, with the one threshold that gives the best F1 on val."""

    headline = ("ign_f1", "evidence_f1")
    threshold: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task, ("docred_f1", "ign_f1", "intra_f1", "inter_f1", "evidence_f1"))
        self.register_buffer("threshold", torch.tensor(CONFIDENT))
        self.metric = FactScores()

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        row, relation, _ = table_of(batch, "facts")
        # The spare column takes the relations that the schema lacks.
        target = logits.new_zeros(len(logits), logits.size(1) + 1, dtype=torch.float32)
        target.view(-1).index_fill_(0, row * target.size(1) + relation, 1)
        each = F.binary_cross_entropy_with_logits(logits.float(), target[:, :-1], reduction="none")
        return Loss.over(each.sum(1), batch.y[:, 0] >= 0)

    def decode(self, logits: Tensor) -> Decoded:
        probabilities = logits.float().sigmoid()
        return {"predicted": probabilities > self.threshold, "probabilities": probabilities}

    def records(self, decoded: Decoded) -> list[dict[str, Any]]:
        """Empty for the many unrelated pairs; only predicted relations get a probability."""
        related = decoded["predicted"].any(1)
        kept = {name: tensor[related].cpu() for name, tensor in decoded.items()}
        rounded = kept["probabilities"].double().round(decimals=PROBABILITY_DECIMALS).numpy()
        answers = []
        for holds, row in zip(kept["predicted"].numpy(), rounded, strict=True):
            found = {self.task.labels[number]: float(row[number]) for number in holds.nonzero()[0]}
            answers.append({"predicted": list(found), "probabilities": found})
        remaining, nothing = iter(_with_evidence(answers, kept)), dict[str, Any]()
        return [next(remaining) if has_answer else nothing for has_answer in related.tolist()]

    def update(self, decoded: Decoded, batch: Batch) -> None:
        judged, turns = batch.y[:, 0] >= 0, int((batch.node_count - batch.entity_count).max())
        supports = decoded.get("evidence", judged.new_zeros(len(judged), turns))
        tables = (table_of(batch, name) for name in ("facts", "evidence"))
        self.metric.update(decoded["probabilities"], supports, judged, batch.intra, *tables)

    def scores(self, calibrate: bool) -> dict[str, float]:
        if not (curves := self.metric.compute()):
            return {}
        if calibrate:
            f1 = curves["docred_f1"].tolist()
            top = max(f1)
            best = (each for each, score in zip(THRESHOLDS, f1, strict=True) if score == top)
            self.threshold.fill_(min(best, key=lambda each: abs(each - CONFIDENT)))
        chosen = int((self.metric.thresholds - self.threshold).abs().argmin())
        scores = {name: curve[chosen].item() for name, curve in curves.items()}
        return {**scores, "threshold": THRESHOLDS[chosen]}

    def exports(self, answers: Sequence[dict[str, Any]]) -> dict[str, Any]:
        """The file that DocRED's scorer and leaderboard take."""
        submission = [
            {
                "title": document.get("id", ""),
                "h_idx": pair["subject_entity"],
                "t_idx": pair["object_entity"],
                "r": relation_id(label),
                "evidence": pair.get("predicted_evidence", {}).get(label, []),
            }
            for document in answers
            for pair in document["relations"]
            for label in pair["predicted"]
        ]
        return {SUBMISSION_FILE: submission}


def table_of(batch: Batch, name: str) -> Tensor:
    """The columns of `facts` or `evidence`, [3, entries], with rows counted over the batch."""
    table, rows = batch[name], batch.row_count.numpy()
    shift = np.zeros(table.shape, dtype=np.int64)
    shift[:, 0] = np.repeat(rows.cumsum() - rows, batch[f"{name}_count"].numpy())
    return (table + torch.from_numpy(shift).to(table.device, non_blocking=True)).T


def _with_evidence(records: list[dict[str, Any]], decoded: Decoded) -> list[dict[str, Any]]:
    """Adds `predicted_evidence`, shaped like a pair's `evidence`, if the model gives any."""
    if "evidence" in decoded:
        for record, supports in zip(records, decoded["evidence"].cpu().numpy(), strict=True):
            turns = supports.nonzero()[0]
            record["predicted_evidence"] = {label: turns.tolist() for label in record["predicted"]}
    return records
