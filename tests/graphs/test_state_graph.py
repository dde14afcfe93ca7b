import pytest
import torch
from hypothesis import given
from msgspec.structs import replace

from graphs.dialogue import Dialogue, Turn
from graphs.state_graph import DONTCARE, NONE, POINTER, StateGraphBuilder
from graphs.state_text import join_words, split_words
from graphs.tokenizers import WordTokenizer
from tests.samples import dialogues
from tests.states import BOOKINGS, SLOTS, STATE_TASK, booking


def fitted(**settings):
    builder = StateGraphBuilder(schema=STATE_TASK, tokenizer=WordTokenizer(), **settings)
    builder.fit(BOOKINGS)
    return builder


def history(builder, graph):
    return [builder.vocabulary.words[word] for word in graph.words]


@given(dialogues)
def test_no_later_turn_reaches_a_graph(dialogue):
    builder = fitted(slot_edges=True)
    for graph in builder.build(dialogue):
        *_, alone = builder.build(replace(dialogue, turns=dialogue.turns[: graph.item + 1]))
        for name in ("tokens", "words", "spare", "edge_index"):
            assert torch.equal(graph[name], alone[name])


def test_the_gold_state_is_only_a_target():
    builder = fitted()
    blank = Dialogue([Turn(turn.text, turn.speaker) for turn in BOOKINGS[1].turns])
    graphs = list(zip(builder.build(BOOKINGS[1]), builder.build(blank), strict=True))
    assert [int(graph.item) for _, graph in graphs] == [0, 2, 4]
    assert all(torch.equal(gold.tokens, graph.tokens) for gold, graph in graphs)


def test_targets_hold_gates_and_words():
    builder = fitted()
    *_, graph = builder.build(BOOKINGS[0])
    assert graph.y.tolist() == [[DONTCARE, POINTER, NONE, NONE, NONE]]
    values = graph.value_words.split(graph.value_count.tolist())
    spelled = [builder.spell(value.tolist(), []) for value in values]
    assert spelled == ["dontcare", "Old Mill Inn", "none", "none", "none"]


def test_a_new_word_gets_a_spare_id_only_once_it_is_said():
    builder = fitted()
    early = booking("x", ("The inn.", {"hotel-name": "zorblax"}, "Zorblax?"), ("Ok.", {}, "Ok."))
    before, after = builder.build(early)
    assert WordTokenizer.UNKNOWN in before.value_words
    assert builder.first_spare in after.value_words and builder.first_spare in after.words
    assert bytes(after.spare.tolist()) == b"zorblax"


@pytest.mark.parametrize(
    ("settings", "shortened"), [({"history_turns": 1}, False), ({"max_tokens": 5}, True)]
)
def test_a_window_keeps_the_latest_words(settings, shortened):
    builder = fitted(**settings)
    *_, graph = builder.build(BOOKINGS[0])
    assert history(builder, graph) == ["any", "is", "fine", ".", "[separator]"]
    assert graph.shortened == shortened


def test_slots_link_by_domain_name_and_type_of_value():
    (graph,) = fitted(slot_edges=True).build(BOOKINGS[2])
    edges = list(zip(*graph.edge_index.tolist(), graph.edge_type.tolist(), strict=True))
    heard = {(SLOTS[a], kind) for a, b, kind in edges if SLOTS[b] == "hotel-name"}
    assert heard == {("hotel-day", 0), ("taxi-to", 2)}
    assert (SLOTS.index("hotel-day"), SLOTS.index("taxi-day"), 1) in edges


@pytest.mark.parametrize(
    "value", ["jo.b@mail.org", "ab-12", "9:30", "$1,200", "king's inn", "北京南"]
)
def test_plain_values_can_be_copied_as_written(value):
    words, said = split_words(value, "plain"), split_words(f"It is ({value}), ok?", "plain")
    assert said[3 : 3 + len(words)] == words
    assert join_words(words) == value
