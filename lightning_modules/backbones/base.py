"""What CKCL needs from a backbone: a forward pass, and its input with either part masked."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Turns:
    """The N turns of some dialogues, end to end. The counts are on the host.

    Attributes:
        text: [N, width]
        knowledge: [N, relations, width], or what the backbone's `project_knowledge` made of it.
        speaker: [N] Numbered within each dialogue.
        attends: [N] 0 where a turn's attention over earlier turns is masked, and otherwise 1.
        turn_count: [dialogues]
        speaker_count: [dialogues]
    """

    text: Tensor
    knowledge: Tensor
    speaker: Tensor
    attends: Tensor
    edge_index: Tensor
    edge_type: Tensor
    turn_count: Tensor
    speaker_count: Tensor

    def __len__(self) -> int:
        return len(self.text)

    @classmethod
    def join(cls, parts: Sequence[Turns]) -> Self:
        starts = accumulate(map(len, parts), initial=0)
        edges = [part.edge_index + start for part, start in zip(parts, starts, strict=False)]
        names = (field.name for field in fields(cls) if field.name != "edge_index")
        joined = {name: torch.cat([getattr(part, name) for part in parts]) for name in names}
        return cls(edge_index=torch.cat(edges, dim=1), **joined)


class Backbone(nn.Module, ABC):
    """Maps turns to one vector each, [N, hidden_size].

    A mask changes the input and not the network, so that all masked copies share one pass.
    """

    @abstractmethod
    def forward(self, turns: Turns) -> Tensor: ...

    def project_knowledge(self, knowledge: Tensor) -> Tensor:
        """Work that is done once a step and serves the masked copies too. Zero must give zero."""
        return knowledge

    def mask_context(self, turns: Turns) -> Turns:
        """Each turn as a dialogue of its own."""
        ones = turns.turn_count.new_ones(len(turns))
        return replace(
            turns,
            speaker=torch.zeros_like(turns.speaker),
            edge_index=turns.edge_index[:, :0],
            edge_type=turns.edge_type[:0],
            turn_count=ones,
            speaker_count=ones,
        )

    def mask_knowledge(self, turns: Turns) -> Turns:
        return replace(turns, knowledge=torch.zeros_like(turns.knowledge))
