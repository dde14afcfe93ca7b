import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from graphs.dialogue import Dialogue, Entity, Mention, Relation, Turn
from graphs.entity_graph import EntityGraphBuilder
from graphs.errors import TurngraphError
from graphs.prefixes import prefix_graphs
from graphs.tokenizers import Frame, WordTokenizer
from graphs.windows import Windows
from tests.samples import RELATION_TASK, SCENES

MILL = SCENES[0]


def fitted(dialogues, **settings):
    builder = EntityGraphBuilder(schema=RELATION_TASK, tokenizer=WordTokenizer(), **settings)
    builder.fit(dialogues)
    return builder


def mention_words(builder, graph, node):
    tokens = graph.tokens[graph.mention_token[graph.mention_node == node]]
    return " ".join(builder.tokenizer.words[token] for token in tokens)


@given(st.integers(1, 300), st.integers(3, 60))
def test_windows_fit_overlap_and_lose_nothing(length, limit):
    text = list(range(10, 10 + length))
    windows = Windows(text, Frame((1,), (2,), (2,)), limit)
    assert windows.lengths.max() <= limit
    assert (len(windows.lengths) == 1) == (length + 2 <= limit)
    assert windows.tokens[windows.first_copy].tolist() == text
    assert np.array_equal(windows.tokens[windows.home], windows.tokens)
    rows = windows.tokens.reshape(len(windows.lengths), -1)
    assert (rows[:-1, -2] - rows[1:, 1] + 1 >= (limit - 2) // 4).all()


def test_no_room_for_text_is_explained():
    with pytest.raises(TurngraphError, match="max_tokens"):
        Windows([5], Frame((1,), (2,), (2,)), 2)


def test_three_kinds_of_edge_and_trigger_evidence():
    builder = fitted(SCENES)
    (graph,) = builder.build(MILL)
    nodes = ["Ann", "Dee", "mill", "Bo", "0", "1", "2", "3"]
    edges = {kind: set() for kind in builder.edge_kinds}
    for (source, target), kind in zip(graph.edge_index.T, graph.edge_type, strict=True):
        edges[builder.edge_kinds[kind]].add(f"{nodes[source]}-{nodes[target]}")
    expected = {
        "shared_entity": "0-1 0-2 1-3",
        "shared_turn": "Ann-Dee Dee-mill Dee-Bo mill-Bo",
        "mention": "Ann-0 Ann-2 Dee-0 Dee-1 mill-1 Bo-1 Bo-3",
    }
    assert edges == {
        kind: {"-".join(edge.split("-")[::way]) for edge in listed.split() for way in (1, -1)}
        for kind, listed in expected.items()
    }
    assert graph.evidence.tolist() == [[0, 1, 0], [1, 2, 1], [2, 0, 2]]


def test_mentions_in_joint_turns_late_windows_and_nowhere():
    turns = [Turn("so " * 600, "Al 10, Al 1", ["Al 10", "Al 1"]), Turn(""), Turn("the Old Mill")]
    scene = Dialogue(turns, relations=[Relation("Al 1", "old mill"), Relation("Zed", "Zed")])
    builder = fitted([scene], max_tokens=64)
    (graph,) = builder.build(scene)
    assert [mention_words(builder, graph, node) for node in range(3)] == ["al 1", "old mill", ""]
    assert graph.unmentioned.tolist() == [False, False, True]
    assert graph.mention_weight.tolist() == [0.5] * 4
    assert graph.turn_token_count.tolist() == [606, 1, 3]


def test_a_prefix_graph_knows_nothing_of_what_follows():
    longer = replace(
        MILL,
        turns=[*MILL.turns, Turn("Flo saw Dee at the mill.", "Gus"), Turn("Bye.", "Ann")],
        entities=[Entity("Flo", "PER", [Mention(4, 0, 3)])],
        relations=[Relation("Gus", "Ann", []), Relation("Flo", "work", ["boss"]), *MILL.relations],
    )
    builder = fitted([longer])
    compared = list(zip(prefix_graphs(builder, MILL), prefix_graphs(builder, longer), strict=False))
    assert [int(first.entity_count) for first, _ in compared] == [2, 4, 4, 4]
    for first, second in compared:
        for name in set(first.keys()) - {"item", "num_nodes"}:
            assert first[name].equal(second[name]), name
