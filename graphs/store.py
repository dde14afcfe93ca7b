"""Many graphs as a few flat arrays: small on disk, quick to load and quick to batch."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from torch_geometric.data import Batch

from graphs.graph import UNLABELLED, DialogueGraph

EDGES_PER_TOKEN = 64
GRAPHS_AT_ONCE = 256


class GraphStore:
    """Holds `values/NAME` (all graphs' rows, end to end), `rows/NAME` (how many each has) and,
    where batching shifts the attribute, `shift/NAME`.

    Each graph gains `dialogue` [rows], the position of the dialogue that it came from.
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays = arrays
        self._rows = {
            key.removeprefix("rows/"): rows.astype(np.int64)
            for key, rows in arrays.items()
            if key.startswith("rows/")
        }
        self._starts = {name: rows.cumsum() - rows for name, rows in self._rows.items()}

    @classmethod
    def from_graphs(cls, graphs_by_dialogue: Iterable[Iterable[DialogueGraph]]) -> Self:
        numbered = (
            (number, graph) for number, graphs in enumerate(graphs_by_dialogue) for graph in graphs
        )
        # A few at a time, as a graph's many small tensors take far more room than their numbers.
        parts = defaultdict(list)
        while some := list(islice(numbered, GRAPHS_AT_ONCE)):
            for key, array in _joined(some):
                parts[key].append(_narrowed(array))
        arrays = {key: np.concatenate(parts.pop(key)) for key in list(parts)}
        return cls({k: a for k, a in arrays.items() if not k.startswith("shift/") or a.any()})

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(load_file(path))

    def save(self, path: Path) -> None:
        save_file(self.arrays, path)

    def __len__(self) -> int:
        return len(self._rows.get("item", ()))

    @property
    def costs(self) -> NDArray[np.int64]:
        """Roughly the work and memory that each graph takes, in tokens."""
        return self._rows["tokens"] + self._rows.get("edge_type", 0) // EDGES_PER_TOKEN

    @property
    def shortened(self) -> int:
        """How many graphs lost text to the encoder's limit."""
        return int(np.sum(self.arrays.get("values/shortened", 0)))

    def labelled(self) -> NDArray[np.int64]:
        """The graphs that have something to learn from."""
        if not len(self):
            return np.arange(0)
        known = (self.arrays["values/y"] != UNLABELLED).any(axis=1)
        return np.unique(np.repeat(np.arange(len(self)), self._rows["y"])[known])

    def batch(self, graphs: Sequence[int] | NDArray[np.int64]) -> Batch:
        """What PyG's `Batch.from_data_list` gives, with no Python loop over the graphs."""
        batch = Batch(_base_cls=DialogueGraph)
        for name, all_rows in self._rows.items():
            rows = all_rows[graphs]
            jumps = self._starts[name][graphs] - (rows.cumsum() - rows)
            array = self.arrays[f"values/{name}"][np.repeat(jumps, rows) + np.arange(rows.sum())]
            if array.dtype.kind in "iu":
                array = array.astype(np.int64)
            if f"shift/{name}" in self.arrays:
                shift = self.arrays[f"shift/{name}"][graphs].astype(np.int64)
                array = (array.T + np.repeat(shift.cumsum() - shift, rows)).T
            array = array.T if name.endswith("edge_index") else array
            batch[name] = torch.from_numpy(np.ascontiguousarray(array))
        nodes = batch.node_count.numpy()
        batch.num_nodes = int(nodes.sum())
        batch.batch = torch.from_numpy(np.repeat(np.arange(len(nodes)), nodes))
        batch.ptr = torch.from_numpy(np.concatenate([[0], nodes.cumsum()]))
        batch.filler = False
        return batch

    def by_length(self, budget: int) -> list[list[int]]:
        """All graphs, longest first, in batches that cost `budget` at most or hold one graph."""
        if not len(self):
            return []
        costs = self.costs
        batches: list[list[int]] = []
        room = -1
        for graph in np.argsort(-costs, kind="stable").tolist():
            if costs[graph] > room:
                batches.append([])
                room = budget
            batches[-1].append(graph)
            room -= costs[graph]
        return batches

    def by_count(self, size: int) -> list[list[int]]:
        """All graphs, longest first, in batches of `size`."""
        order = np.argsort(-self.costs, kind="stable").tolist() if len(self) else []
        return [order[start : start + size] for start in range(0, len(order), size)]


def cost_of(graph: DialogueGraph) -> int:
    """What `GraphStore.costs` will hold for it."""
    return len(graph.tokens) + len(getattr(graph, "edge_type", ())) // EDGES_PER_TOKEN


def _joined(graphs: list[tuple[int, DialogueGraph]]) -> Iterator[tuple[str, np.ndarray]]:
    """A store's arrays for these graphs, each given with the number of its dialogue."""
    attributes = [graph.to_dict() for _, graph in graphs]
    for name in attributes[0]:
        if name == "num_nodes":
            continue
        tensors = [each[name] for each in attributes]
        if name.endswith("edge_index"):
            tensors = [tensor.T for tensor in tensors]
        rows = np.array([tensor.shape[0] for tensor in tensors])
        yield f"values/{name}", torch.cat(tensors).numpy()
        yield f"rows/{name}", rows
        yield f"shift/{name}", np.array([graph.__inc__(name, None) for _, graph in graphs])
        if name == "item":
            yield "values/dialogue", np.repeat([number for number, _ in graphs], rows)
            yield "rows/dialogue", rows


def _narrowed(array: np.ndarray) -> np.ndarray:
    """Integers in the smallest type that holds them. No uint64: it would join signed as float."""
    if array.dtype.kind == "i":
        low, high = int(array.min(initial=0)), int(array.max(initial=0))
        unsigned = low >= 0 and high < 2**32
        array = array.astype(np.min_scalar_type(high if unsigned else min(low, -high - 1)))
    return np.ascontiguousarray(array)
