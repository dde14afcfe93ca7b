"""A value, `dontcare` or nothing for each slot of a turn."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch

from graphs.graph import UNLABELLED
from graphs.schema import Task
from graphs.state_graph import DONTCARE, NONE, POINTER, StateGraphBuilder
from lightning_modules.layers.packing import Packing
from lightning_modules.losses import Loss
from lightning_modules.metrics.state import SCORES, StateScores
from lightning_modules.readouts.base import PROBABILITY_DECIMALS, Decoded, Readout

OTHER_DOMAINS = "other_domains"


class StateReadout(Readout):
    """Takes gate logits [turns, slots, 3]; a method adds the words with `with_values`.

    Plain score names are for the selected domains. `other_domains/` holds those of the rest, and
    `domain/NAME/` those of one domain's slots in the dialogues that are about it.
    """

    slot_in_domain: Tensor

    def __init__(self, task: Task, builder: StateGraphBuilder) -> None:
        super().__init__(task, SCORES)
        self.builder = builder
        self.groups = ["", f"{OTHER_DOMAINS}/", *(f"domain/{name}/" for name in builder.domains)]
        within = [[own == name for own in builder.slot_domains] for name in builder.domains]
        self.register_buffer("slot_in_domain", torch.tensor(within), persistent=False)
        self.metric = StateScores(len(self.groups))
        self.headline = ()

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        gold = batch.y.flatten()
        total = F.cross_entropy(
            logits.flatten(0, 1), gold, ignore_index=UNLABELLED, reduction="sum"
        )
        return Loss(total, (gold != UNLABELLED).sum())

    def decode(self, logits: Tensor) -> Decoded:
        return {"gates": logits.argmax(2), "probabilities": logits.float().softmax(2)}

    def with_values(self, decoded: Decoded, values: Tensor, batch: Batch) -> Decoded:
        """Adds `values` [turns, slots, words], padded with the end, and `kinds`: the gates once
        a value that reads `none` or `dontcare` has overruled its own."""
        end, kinds = self.builder.end, decoded["gates"]
        kinds = kinds.masked_fill((kinds == POINTER) & (values[..., 0] == end), NONE)
        for word, kind in (("none", NONE), ("dontcare", DONTCARE)):
            reads = values[..., 0] == self.builder.vocabulary.ids.get(word, -1)
            kinds = kinds.masked_fill(reads & (values[..., 1:] == end).all(2), kind)
        spare = _padded(batch.spare, batch.spare_count, int(batch.spare_count.max()), ord(" "))
        return {**decoded, "kinds": kinds, "values": values, "spare": spare}

    def records(self, decoded: Decoded) -> list[dict[str, Any]]:
        kinds, values = decoded["kinds"].cpu(), decoded["values"].cpu().numpy()
        gate_probabilities = decoded["probabilities"].amax(2).cpu().numpy()
        spare = [bytes(row).decode().split() for row in decoded["spare"].tolist()]
        records: list[dict[str, Any]] = [{"predicted": {}, "probabilities": {}} for _ in spare]
        for turn, slot in (kinds != NONE).nonzero().tolist():
            name, record = self.task.labels[slot], records[turn]
            record["predicted"][name] = (
                self.builder.spell(values[turn, slot].tolist(), spare[turn])
                if kinds[turn, slot] == POINTER
                else "dontcare"
            )
            probability = float(gate_probabilities[turn, slot])
            record["probabilities"][name] = round(probability, PROBABILITY_DECIMALS)
        return records

    def update(self, decoded: Decoded, batch: Batch) -> None:
        kinds, end = decoded["kinds"], self.builder.end
        # One place more, so that an answer cut off at the limit differs from a longer gold value.
        values = F.pad(decoded["values"], (0, 1), value=end)
        gold_values = _padded(batch.value_words, batch.value_count, values.size(2), end)
        same_words = (values == gold_values.view_as(values)).all(2)
        tracked = batch.tracked[:, None]
        slots = torch.cat([tracked, ~tracked, self.slot_in_domain.expand(len(kinds), -1, -1)], 1)
        self.metric.update(
            predicted=kinds != NONE,
            gold=batch.y != NONE,
            right=(kinds == batch.y) & ((kinds != POINTER) | same_words),
            right_gate=decoded["gates"] == batch.y,
            counted=slots & batch.member[..., None] & (batch.y != UNLABELLED)[:, None],
            unseen=batch.unseen,
            unwinnable=batch.unwinnable,
        )

    def scores(self, calibrate: bool) -> dict[str, float]:
        scores = {
            f"{group}{name}": value
            for group, row in zip(self.groups, self.metric.compute().tolist(), strict=True)
            for name, value in zip(SCORES, row, strict=True)
            if not math.isnan(value) and group != "domain//" and not (group and "legacy" in name)
        }
        shown = ["empty_joint_accuracy"]
        if self.builder.spelling == "multiwoz":
            shown.insert(0, "legacy_joint_accuracy")
        shown += [f"{OTHER_DOMAINS}/{name}" for name in ("joint_accuracy", "empty_joint_accuracy")]
        self.headline = tuple(name for name in shown if name in scores)
        return scores if self.task.metric in scores else {}


def _padded(flat: Tensor, lengths: Tensor, width: int, filling: int) -> Tensor:
    """Sequences that lie end to end as rows [sequences, width], filled up or cut short."""
    packing = Packing(lengths, flat.device)
    rows = flat.new_full((len(packing), max(width, packing.longest)), filling)
    row_of = packing.to_device(packing.repeat(torch.arange(len(packing)).numpy()))
    rows[row_of, packing.positions] = flat
    return rows[:, :width]
