"""A batch of small, well-connected graphs as adjacency matrices.

On complete graphs, masked dense attention is many times faster than scattering along edges.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from lightning_modules.layers.packing import Packing


@dataclass
class DenseGraphs:
    """For each block of `packing`, `links` [..., graphs, n, n] is true at [i, j] if i hears j.

    A row of the packing may stand for several adjacent nodes, so n is a multiple of its length.
    """

    packing: Packing
    links: list[Tensor]

    @classmethod
    def from_edges(
        cls, edge_index: Tensor, edge_type: Tensor, kinds: int, packing: Packing
    ) -> DenseGraphs:
        """One matrix per edge kind: [kinds, graphs, n, n]."""
        corner, side = packing.squares
        sizes = [s * n * n for s, n in packing.shapes]
        cells = sum(sizes)
        row = packing.repeat(corner) + packing.host_positions * packing.repeat(side)
        source, target = edge_index
        cell = edge_type * cells + packing.to_device(row)[target] + packing.positions[source]
        flat = edge_type.new_zeros(kinds * cells, dtype=torch.bool).index_fill_(0, cell, True)
        pieces = flat.view(kinds, cells).split(sizes, dim=1)
        shaped = zip(pieces, packing.shapes, strict=True)
        return cls(packing, [piece.view(kinds, s, n, n) for piece, (s, n) in shaped])

    def map(self, change: Callable[[Tensor], Tensor]) -> DenseGraphs:
        return DenseGraphs(self.packing, [change(links) for links in self.links])

    def with_self_loops(self) -> DenseGraphs:
        return self.map(
            lambda links: links | torch.eye(links.size(-1), dtype=torch.bool, device=links.device)
        )

    def pad(self, x: Tensor) -> list[Tensor]:
        """Node features [nodes, ...] to blocks [graphs, n, ...]."""
        blocks = self.packing.pad(x.unflatten(0, (self.packing.total, -1)))
        return [block.flatten(1, 2) for block in blocks]

    def unpad(self, blocks: list[Tensor]) -> Tensor:
        shaped = zip(blocks, self.packing.shapes, strict=True)
        rows = [block.unflatten(1, (length, -1)) for block, (_, length) in shaped]
        return self.packing.unpad(rows).flatten(0, 1)
