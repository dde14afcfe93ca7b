from hypothesis import given
from hypothesis import strategies as st

from datamodules.loaders import EvaluationLoader, TrainingLoader
from graphs.graph import UNLABELLED, DialogueGraph
from graphs.store import GraphStore
from tests.samples import lengths

ranks = st.integers(1, 5)


def store_of(sizes, labels=None):
    return GraphStore.from_graphs(
        [DialogueGraph.of(nodes=1, tokens=[0] * size, item=[0], y=[[label]])]
        for size, label in zip(sizes, labels or [0] * len(sizes), strict=True)
    )


def members(batch):
    return [] if batch.filler else batch.dialogue.tolist()


def steps_of(loaders):
    return [sorted(sum(map(members, step), [])) for step in zip(*loaders, strict=True)]  # noqa: RUF017


@given(lengths, ranks, st.integers(1, 6))
def test_any_number_of_ranks_takes_the_same_steps(sizes, world_size, batch_size):
    def plan(world):
        return steps_of(
            TrainingLoader(store_of(sizes), batch_size, 7, lambda: 3, rank, world)
            for rank in range(world)
        )

    assert plan(world_size) == plan(1)
    assert sorted(graph for step in plan(1) for graph in step) == list(range(len(sizes)))


@given(lengths, ranks, st.integers(1, 200))
def test_scoring_sees_each_graph_once_within_the_budget(sizes, world_size, budget):
    loaders = [EvaluationLoader(store_of(sizes), budget, r, world_size) for r in range(world_size)]
    assert sorted(graph for step in steps_of(loaders) for graph in step) == list(range(len(sizes)))
    for batch in (batch for loader in loaders for batch in loader):
        assert batch.num_graphs == 1 or len(batch.tokens) <= budget
        assert (batch.y == UNLABELLED).all() == batch.filler


def test_a_loader_goes_on_from_where_the_trainer_is():
    def batches(epoch, done):
        loader = TrainingLoader(store_of([3] * 9), 2, 0, lambda: epoch, batches_done=lambda: done)
        return list(map(members, loader))

    assert batches(epoch=0, done=2) == batches(epoch=0, done=0)[2:]
    assert batches(epoch=1, done=0) != batches(epoch=0, done=0)


def test_training_skips_graphs_with_no_label():
    loader = TrainingLoader(store_of([2, 2, 2], [0, UNLABELLED, 1]), 8, 0, lambda: 0)
    assert steps_of([loader]) == [[0, 2]]
