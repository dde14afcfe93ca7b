"""Batches planned for all ranks at once: every graph is seen exactly once, in equal steps."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from torch_geometric.data import Batch

from graphs.graph import UNLABELLED
from graphs.store import GraphStore


class TrainingLoader:
    """Shuffled batches of `batch_size` graphs over all ranks together.

    The batches depend only on the seed and the epoch, so any number of ranks trains the same
    model and a resumed run goes on where it stopped. Each batch is dealt out by length, to keep
    the ranks equally busy.

    It asks the Trainer where it is, because Lightning does not restore a loader's own state once
    a rate schedule has asked for the number of steps.

    Args:
        pool: Sort this many batches by length together, as a recurrent layer takes as many steps
            as its batch's longest sequence has tokens.
    """

    def __init__(
        self,
        store: GraphStore,
        batch_size: int,
        seed: int,
        current_epoch: Callable[[], int],
        rank: int = 0,
        world_size: int = 1,
        batches_done: Callable[[], int] = lambda: 0,
        pool: int = 1,
    ) -> None:
        self.pool = pool
        self.store = store
        self.batches_done = batches_done
        self.batch_size = batch_size
        self.seed = seed
        self.current_epoch = current_epoch
        self.rank = rank
        self.world_size = world_size
        self._graphs = store.labelled()

    def __len__(self) -> int:
        return math.ceil(len(self._graphs) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        # Lightning makes the iterator before it restores its progress; a generator reads it late.
        random = np.random.default_rng([self.seed, self.current_epoch()])
        order, steps = random.permutation(self._graphs), np.arange(len(self))
        costs = self.store.costs
        if self.pool > 1:
            pools = np.arange(len(order)) // (self.pool * self.batch_size)
            order, steps = order[np.lexsort((-costs[order], pools))], random.permutation(steps)
        for step in steps[self.batches_done() :]:
            graphs = order[step * self.batch_size : (step + 1) * self.batch_size]
            longest_first = graphs[np.argsort(-costs[graphs], kind="stable")]
            yield _batch_or_filler(self.store, self._own_share(longest_first))

    def _own_share(self, graphs: NDArray[np.int64]) -> NDArray[np.int64]:
        """Deals to ranks 0, 1, ..., 1, 0 and so on, which evens out sorted lengths."""
        seat = np.arange(len(graphs)) % (2 * self.world_size)
        return graphs[np.minimum(seat, 2 * self.world_size - 1 - seat) == self.rank]


class EvaluationLoader:
    """Batches of similar length that cost about `budget` tokens, shared among the ranks."""

    def __init__(self, store: GraphStore, budget: int, rank: int = 0, world_size: int = 1) -> None:
        self.store = store
        batches = store.by_length(budget)
        batches += [[]] * (-len(batches) % world_size)
        self._batches = batches[rank::world_size]

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Batch]:
        return (_batch_or_filler(self.store, graphs) for graphs in self._batches)


def _batch_or_filler(store: GraphStore, graphs: Sequence[int] | NDArray[np.int64]) -> Batch:
    """A rank with nothing to do must still take the step; its batch counts for nothing."""
    if len(graphs):
        return store.batch(graphs)
    filler = store.batch([int(store.costs.argmin())])
    filler.y.fill_(UNLABELLED)
    filler.filler = True
    return filler
