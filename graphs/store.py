"""Many graphs as a few flat arrays: small on disk, quick to load and quick to batch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file
from torch_geometric.data import Batch

from graphs.graph import UNLABELLED, DialogueGraph

EDGES_PER_TOKEN = 64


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
        values, shifts = defaultdict(list), defaultdict(list)
        for number, graphs in enumerate(graphs_by_dialogue):
            for graph in graphs:
                attributes = graph.to_dict()
                del attributes["num_nodes"]
                for name, tensor in attributes.items():
                    array = tensor.numpy()
                    values[name].append(array.T if name.endswith("edge_index") else array)
                    shifts[name].append(graph.__inc__(name, tensor))
                values["dialogue"].append(np.full(len(attributes["item"]), number))
        arrays = {}
        for name in list(values):
            pieces = values.pop(name)
            arrays[f"values/{name}"] = np.concatenate(pieces)
            arrays[f"rows/{name}"] = np.array([len(piece) for piece in pieces])
            if any(shifts[name]):
                arrays[f"shift/{name}"] = np.array(shifts[name])
        return cls({key: _narrowed(array) for key, array in arrays.items()})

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


def _narrowed(array: np.ndarray) -> np.ndarray:
    """Integers in the smallest type that holds them."""
    if array.dtype.kind == "i" and array.size:
        low, high = int(array.min()), int(array.max())
        array = array.astype(np.min_scalar_type(high if low >= 0 else min(low, -high - 1)))
    return np.ascontiguousarray(array)
