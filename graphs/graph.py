"""The PyG graph that builders make and methods compute on."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch_geometric.data import Data

UNLABELLED = -1
UNSEEN_LABEL = -2
HOST_SUFFIX = "_count"


class DialogueGraph(Data):
    """A flat graph whose attributes batch according to their names.

    Batching shifts `edge_index`, `*_edge_index` and `*_node` by the nodes of earlier graphs, and
    `*_token` by their tokens. Nothing else is shifted, whatever it is called. Attributes named
    `*_count` stay on the host, so that shapes are known without waiting for the device.

    Attributes:
        tokens: [tokens] The ids of all sequences, end to end, with no padding.
        token_count: [sequences] The length of each.
        node_count: [1]
        edge_index: [2, edges] Source and target.
        edge_type: [edges] Position in the builder's `edge_kinds`.
        item: [rows] The turn or pair of the dialogue that each output row is about.
        y: [rows, tasks] classes or [rows, relations] indicators; negative where unknown.
        shortened: [1] Whether text was left out to fit the encoder.
    """

    @classmethod
    def of(cls, nodes: int, **attributes: ArrayLike) -> Self:
        """A graph from lists or arrays. An empty list counts as integers."""
        graph = cls()
        (store,) = graph.stores
        store["num_nodes"] = nodes
        for name, values in {"node_count": [nodes], **attributes}.items():
            empty_list = isinstance(values, list) and not values
            store[name] = torch.from_numpy(np.asarray(values, np.int64 if empty_list else None))
        return graph

    def to(self, device: torch.device | str, *names: str, **_: Any) -> Self:
        """Moves all but the counts."""
        moving = names or [name for name in self.to_dict() if not name.endswith(HOST_SUFFIX)]
        return super().to(device, *moving, non_blocking=torch.device(device).type == "cuda")

    def __cat_dim__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> int:
        return -1 if key.endswith("edge_index") else 0

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> int:
        if key.endswith(("edge_index", "_node")):
            return self.num_nodes
        return len(self.tokens) if key.endswith("_token") else 0
