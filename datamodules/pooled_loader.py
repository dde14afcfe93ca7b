"""Training batches of similar length, for recurrent encoders."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch_geometric.data import Batch

from datamodules.loaders import TrainingLoader, _batch_or_filler


class PooledLoader(TrainingLoader):
    """Sorts `pool` batches' worth of shuffled graphs by length before cutting them into batches.

    A recurrent layer takes as many steps as its batch's longest sequence has tokens.
    """

    def __init__(self, *args: Any, pool: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pool = pool

    def __iter__(self) -> Iterator[Batch]:
        random = np.random.default_rng([self.seed, self.current_epoch()])
        order = random.permutation(self._graphs)
        pools = np.arange(len(order)) // (self.pool * self.batch_size)
        order = order[np.lexsort((-self.store.costs[order], pools))]
        for start in random.permutation(len(self))[self.batches_done() :] * self.batch_size:
            graphs = self._own_share(order[start : start + self.batch_size])
            yield _batch_or_filler(self.store, graphs)
