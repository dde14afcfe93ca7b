from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphs.dialogue import Dialogue, Relation, Turn
from graphs.edges import complete, same_speaker, window
from graphs.excerpt import choose_excerpt
from graphs.graph import UNLABELLED, UNSEEN_LABEL
from graphs.mentions import find_mentions
from graphs.pair_graph import OBJECT, SUBJECT, PairGraphBuilder
from graphs.tokenizers import WordTokenizer
from graphs.turn_graph import TurnGraphBuilder
from tests.samples import RELATION_TASK, SCENES, TURN_TASKS, dialogues

FILLER = "and so it went on " * 4


def pair_builder(schema, dialogue, **options):
    builder = PairGraphBuilder(schema, WordTokenizer(), {"speaker": same_speaker()}, **options)
    builder.fit([dialogue])
    return builder


def text_of_nodes(builder, graph):
    words = [*builder.tokenizer.words, "S1", "S2"]
    return [
        " ".join(words[token] for token in graph.tokens[graph.token_node == node])
        for node in range(graph.num_nodes)
    ]


def edges_of(builder, graph, kind):
    chosen = graph.edge_index[:, graph.edge_type == builder.edge_kinds.index(kind)]
    return set(map(tuple, chosen.T.tolist()))


def both_ways(*edges):
    return {*edges, *((b, a) for a, b in edges)}


@given(dialogues, st.none() | st.integers(0, 3))
def test_edge_rules_equal_their_definitions(dialogue, reach):
    who = [voices[0] for voices in dialogue.voices()]
    speaker, near = same_speaker(reach)(dialogue), window(before=2, after=1)(dialogue)
    for i, j in product(range(len(who)), repeat=2):
        steps = who[min(i, j) : max(i, j)].count(who[i])
        assert speaker[i, j] == (who[i] == who[j] and (reach is None or steps <= reach))
        assert near[i, j] == (i - 2 <= j <= i + 1)


def test_unnamed_speakers_alternate_and_joint_turns_join_both():
    assert same_speaker(1)(Dialogue([Turn("a")] * 5))[2].tolist() == [1, 0, 1, 0, 1]
    joint = Dialogue([Turn("a", "A"), Turn("b", "B"), Turn("c", "A and B", ["A", "B"])])
    assert same_speaker()(joint).tolist() == [[1, 0, 1], [0, 1, 1], [1, 1, 1]]


@given(dialogues)
def test_with_past_context_no_edge_runs_backwards(dialogue):
    builder = TurnGraphBuilder(TURN_TASKS, WordTokenizer(), {"all": complete}, context="past")
    (graph,) = builder.build(dialogue)
    n = len(dialogue.turns)
    assert edges_of(builder, graph, "all") == {(j, i) for i in range(n) for j in range(i + 1)}


def test_missing_and_unseen_labels_differ():
    dialogue = Dialogue([Turn("", labels={"act": "tell"}), Turn("x", labels={"mood": "odd"})])
    (graph,) = TurnGraphBuilder(TURN_TASKS, WordTokenizer()).build(dialogue)
    assert graph.y.tolist() == [[1, UNLABELLED], [UNLABELLED, UNSEEN_LABEL]]
    assert graph.token_count.tolist() == [1, 1]


def test_pair_graph_has_the_papers_input_and_edges():
    builder = pair_builder(RELATION_TASK, SCENES[0])
    sister, _, boss, _ = builder.build(SCENES[0])
    assert text_of_nodes(builder, sister)[1:] == [
        "S1 : have you met my sister dee ?",
        "bo : yes , dee works at the mill .",
        "S1 : back to work , i am your boss .",
        "bo : right away .",
        "S1",
        "dee",
    ]
    assert edges_of(builder, sister, "dialogue") == both_ways((0, 1), (0, 2), (0, 3), (0, 4))
    assert edges_of(builder, sister, "speaker") == both_ways((1, 3), (2, 4))
    assert edges_of(builder, sister, "argument") == both_ways((5, 1), (5, 3), (6, 1), (6, 2))
    assert sister.y.tolist() == [[0, 1, 0]]
    assert boss.node_speaker[1:].tolist() == [OBJECT, SUBJECT, OBJECT, SUBJECT, SUBJECT, OBJECT]


def test_repeated_utterances_get_different_graphs():
    dialogue = Dialogue([Turn("Hi", "A"), Turn("Hi", "B"), Turn("Hi", "A")])
    builder = pair_builder(TURN_TASKS, dialogue)
    for turn, graph in enumerate(builder.build(dialogue)):
        heard = {source for source, target in edges_of(builder, graph, "argument") if target == 5}
        assert heard == {turn + 1}


@given(st.integers(0, 39), st.integers(0, 39), st.integers(0, 30), st.integers(24, 200))
def test_a_long_dialogue_keeps_each_arguments_only_mention(first, second, lead, max_tokens):
    turns = [Turn(FILLER, "AB"[number % 2]) for number in range(40)]
    turns[first].text += f"{FILLER * lead} Zed {FILLER * lead}"
    turns[second].text += f"{FILLER * lead} old mill"
    dialogue = Dialogue(turns, relations=[Relation("Zed", "Old Mill")])
    builder = pair_builder(RELATION_TASK, dialogue, max_tokens=max_tokens)
    (graph,) = builder.build(dialogue)
    texts = dict(zip(graph.node_turn.tolist(), text_of_nodes(builder, graph), strict=True))
    assert len(graph.tokens) == max_tokens
    assert graph.shortened
    assert "zed" in texts[first]
    assert "old mill" in texts[second]


@pytest.mark.parametrize("context", ["full", "past"])
def test_a_long_dialogue_keeps_the_target_turn_and_its_neighbours(context):
    dialogue = Dialogue([Turn(f"turn{n} {FILLER}", "AB"[n % 2]) for n in range(40)])
    builder = pair_builder(TURN_TASKS, dialogue, context=context)
    for target, graph in enumerate(builder.build(dialogue)):
        kept = graph.node_turn[1:-2].tolist()
        assert len(graph.tokens) <= 512
        assert kept == list(range(kept[0], kept[-1] + 1))
        assert f"turn{target} and" in text_of_nodes(builder, graph)[1 + kept.index(target)]
        assert (kept[-1] == target) == (context == "past" or target == 39)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=9), st.integers(1, 99), st.data())
def test_an_excerpt_fills_its_budget_in_order(lengths, budget, data):
    turn = data.draw(st.integers(0, len(lengths) - 1))
    token = data.draw(st.integers(0, lengths[turn] - 1))
    excerpt = choose_excerpt(lengths, budget, {turn: [(token, token + 1)]})
    assert sum(map(len, excerpt.values())) == min(budget, sum(lengths))
    assert token in excerpt[turn]
    assert list(excerpt) == sorted(excerpt)
    assert all(len(kept) and np.all(np.diff(kept) > 0) for kept in excerpt.values())


def test_mentions_prefer_whole_words_and_fall_back_to_plurals():
    dialogue = Dialogue([Turn("Also, two cats.", "Al"), Turn("Bob, a bobcat!", "Cy")])
    assert [(m.turn, m.start) for m in find_mentions(dialogue, "bob")] == [(1, 0)]
    assert [m.turn for m in find_mentions(dialogue, "cat")] == [0, 1]
    assert find_mentions(dialogue, "Al") == []


def test_words_in_any_script():
    split = WordTokenizer().split
    assert split("I’m at #Home, <url>!") == ["i'm", "at", "#home", ",", "<url>", "!"]
    assert split("我很好ok नमस्ते 🙂") == ["我", "很", "好", "ok", "नमस्ते", "🙂"]


@given(st.text())
def test_fitted_words_are_all_known_and_match_their_offsets(text):
    tokenizer = WordTokenizer()
    tokenizer.fit([text])
    (ids,) = tokenizer.encode([text])
    assert WordTokenizer.UNKNOWN not in ids
    assert len(ids) == len(tokenizer.offsets(text))
