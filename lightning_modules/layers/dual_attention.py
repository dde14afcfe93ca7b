"""GEDA's layers: vectors for all pairs of entities, and attention between pairs and turns."""

from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.layers.dense_graphs import DenseGraphs
from lightning_modules.layers.packing import Packing
from lightning_modules.layers.products import linear

# Finite, so that a weight of zero times this logarithm is zero.
LOG_ZERO = -1e9


class AlignedPacking(Packing):
    """A packing that is padded in given blocks, so that it lines up with another."""

    def __init__(self, lengths: np.ndarray, blocks: list[np.ndarray], device: torch.device) -> None:
        super().__init__(lengths, device)
        self.blocks = blocks
        self.shapes = [(len(block), int(lengths[block].max())) for block in blocks]

    def real(self) -> list[np.ndarray]:
        """For each block [sequences, length], true off the padding."""
        shaped = zip(self.blocks, self.shapes, strict=True)
        return [np.arange(length) < self.lengths[block, None] for block, (_, length) in shaped]


class PairGrid:
    """A batch as blocks of documents of similar size, each padded to K entities and M turns.

    One large document thus never makes the others pay for its K² pairs.

    Attributes:
        entity_nodes, turn_nodes: The nodes of each kind, in order.
        real_turns: For each block, [documents, 1, M].
        real_pairs: For each block, [documents, K², 1]. An entity pairs with itself only if alone.
    """

    def __init__(self, node_count: Tensor, entity_count: Tensor, device: torch.device) -> None:
        self.nodes = Packing(node_count, device)
        entities = np.asarray(entity_count)
        blocks = Packing(entities, device).blocks
        self.entities = AlignedPacking(entities, blocks, device)
        self.turns = AlignedPacking(self.nodes.lengths - entities, blocks, device)

        send = self.nodes.to_device
        self._is_entity = self.nodes.host_positions < self.nodes.repeat(entities)
        self.entity_nodes = send(np.flatnonzero(self._is_entity))
        self.turn_nodes = send(np.flatnonzero(~self._is_entity))
        self.real_turns = [send(real[:, None]) for real in self.turns.real()]
        self.real_pairs = []
        for block, real in zip(blocks, self.entities.real(), strict=True):
            allowed = ~np.eye(real.shape[1], dtype=bool) | (entities[block, None, None] == 1)
            pairs = real[:, :, None] & real[:, None] & allowed
            self.real_pairs.append(send(pairs.reshape(len(block), -1, 1)))

    def join(self, entities: Tensor, turns: Tensor) -> Tensor:
        """Both kinds of node in one tensor, in the graph's order."""
        places = np.argsort(np.argsort(~self._is_entity, kind="stable"))
        return torch.cat([entities, turns]).index_select(0, self.nodes.to_device(places))

    def split(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        return nodes.index_select(0, self.entity_nodes), nodes.index_select(0, self.turn_nodes)

    def cells(self, head_node: Tensor, tail_node: Tensor) -> Tensor:
        """Where those pairs lie among the pairs of all blocks."""
        return self._first_cells[head_node] + self.nodes.positions[tail_node]

    @cached_property
    def _first_cells(self) -> Tensor:
        corner, side = self.entities.squares
        nodes = self.nodes
        return nodes.to_device(nodes.repeat(corner) + nodes.host_positions * nodes.repeat(side))


def take(blocks: list[Tensor], cells: Tensor) -> Tensor:
    """From blocks [documents, K², width] to [cells, width]; narrow ones are filled with log 0."""
    if len(blocks) == 1:
        return blocks[0].flatten(0, 1).index_select(0, cells)
    width = max(block.size(2) for block in blocks)
    rows = [F.pad(x.flatten(0, 1), (0, width - x.size(2)), value=LOG_ZERO) for x in blocks]
    return torch.cat(rows).index_select(0, cells)


class PairBilinear(nn.Module):
    """T[a, b, c] = e_aᵀ B_c e_b + bias_c, with e = tanh(E W), for all pairs of each document."""

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.project = nn.Linear(input_size, size)
        self.weight = nn.Parameter(torch.randn(size, size * size) * size**-0.5)
        self.bias = nn.Parameter(torch.zeros(size))

    def forward(self, entities: Tensor, grid: PairGrid) -> list[Tensor]:
        """[entities, input_size] to blocks [documents, K², size]."""
        size = len(self.bias)
        blocks = []
        for e in grid.entities.pad(self.project(entities).tanh()):
            # Each output sums size² weights. Unscaled, one Adam step would swamp it.
            heads = linear(e * size**-0.5, self.weight.T).unflatten(2, (size, size))
            pairs = (e[:, None] @ heads).flatten(1, 2)
            blocks.append(pairs + self.bias.to(pairs.dtype))
        return blocks


class PairTurnScores(nn.Module):
    """The scaled bilinear score of every pair with every turn of its document."""

    def __init__(self, turn_size: int, size: int) -> None:
        super().__init__()
        self.project = nn.Linear(turn_size, size, bias=False)

    def forward(self, pairs: list[Tensor], turns: Tensor, grid: PairGrid) -> list[Tensor]:
        """Blocks [documents, K², M], in single precision."""
        keys = grid.turns.pad(self.project(turns) * self.project.out_features**-0.5)
        return [(pair @ key.mT).float() for pair, key in zip(pairs, keys, strict=True)]


def log_softmax_over(scores: list[Tensor], real: list[Tensor], dim: int) -> list[Tensor]:
    masked = (torch.where(keep, x, LOG_ZERO) for x, keep in zip(scores, real, strict=True))
    return [x.log_softmax(dim) for x in masked]


class GraphConvolution(nn.Module):
    """D^(-1/2) J D^(-1/2) X W + b, where J holds the edges of all kinds and the self-loops."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(size, size)

    def forward(self, x: Tensor, graphs: DenseGraphs) -> Tensor:
        mixed = []
        for links, block in zip(graphs.with_self_loops().links, graphs.pad(x), strict=True):
            adjacency = links.any(0)
            scale = adjacency.sum(2, keepdim=True).rsqrt()
            mixed.append((scale * adjacency * scale.mT).to(block.dtype) @ block)
        return self.linear(graphs.unpad(mixed))
