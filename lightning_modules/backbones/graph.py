"""A relational graph network over speaker, temporal and knowledge edges."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from graphs.feature_graph import RELATIONS
from lightning_modules.backbones.base import Backbone, Turns
from lightning_modules.layers.dropout import Dropout
from lightning_modules.layers.relational import RelationalConvolution


class KnowledgeGraphNetwork(Backbone):
    """h = Linear(text), then in each layer h += dropout(ReLU(RGCN(LayerNorm(h)))).

    The first edge kinds are the `RELATIONS`: such an edge carries what was inferred from its
    source under that relation. Any other edge carries its source's state.
    """

    def __init__(
        self,
        text_size: int,
        knowledge_size: int,
        hidden_size: int,
        edge_kinds: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.read_text = nn.Linear(text_size, hidden_size)
        self.read_knowledge = nn.Linear(knowledge_size, hidden_size, bias=False)
        self.norms = nn.ModuleList(nn.LayerNorm(hidden_size) for _ in range(layers))
        self.convolutions = nn.ModuleList(
            RelationalConvolution(hidden_size, edge_kinds) for _ in range(layers)
        )
        self.dropout = Dropout(dropout)
        # Each turn starts out much as the encoder read it, and context is learned as a correction.
        for norm in self.norms:
            nn.init.constant_(norm.weight, 0.1)  # type: ignore[arg-type]

    def forward(self, turns: Turns) -> Tensor:
        states = self.read_text(turns.text)
        knowledge = self.read_knowledge(turns.knowledge)
        cargo = turns.edge_type.clamp(max=len(RELATIONS))
        carried = turns.edge_index[0] * (len(RELATIONS) + 1) + cargo
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            normed = norm(states)
            offered = torch.cat([knowledge, normed.unsqueeze(1)], dim=1).flatten(0, 1)
            messages = offered.index_select(0, carried)
            heard = convolution(normed, turns.edge_index, turns.edge_type, messages)
            states = states + self.dropout(heard.relu())
        return states

    def mask_context(self, turns: Turns) -> Turns:
        """A turn alone still has the edges from its own knowledge."""
        loops = torch.arange(len(turns) * len(RELATIONS), device=turns.text.device)
        return replace(
            super().mask_context(turns),
            edge_index=(loops // len(RELATIONS)).expand(2, -1),
            edge_type=loops % len(RELATIONS),
        )
