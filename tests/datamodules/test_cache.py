import importlib

import pytest
from msgspec.structs import replace

from datamodules.cache import cached_fit, cached_graphs
from graphs.edges import same_speaker
from graphs.state_graph import StateGraphBuilder
from graphs.tokenizers import WordTokenizer
from graphs.turn_graph import TurnGraphBuilder
from tests.samples import CHATS, TURN_TASKS
from tests.states import BOOKINGS, STATE_TASK


@pytest.fixture
def entries_after(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNGRAPH_CACHE", str(tmp_path))

    def build(chats=CHATS, rule=None, vocabulary=CHATS, **options):
        rules = {"speaker": rule or same_speaker(1)}
        builder = TurnGraphBuilder(TURN_TASKS, WordTokenizer(), rules, **options)
        builder.fit(vocabulary)
        assert len(cached_graphs(chats, builder.build)) == len(chats)
        return len(list(tmp_path.rglob("*.safetensors")))

    return build


def test_the_key_covers_content_settings_rules_and_vocabulary(entries_after):
    assert entries_after() == entries_after() == 1
    assert entries_after([replace(CHATS[0], turns=CHATS[0].turns[:2]), *CHATS[1:]]) == 2
    assert entries_after(max_tokens=4) == 3
    assert entries_after(context="past") == 4
    assert entries_after(rule=same_speaker(2)) == 5
    assert entries_after(vocabulary=CHATS[:1]) == 6


def test_editing_a_users_rule_rebuilds_its_graphs(entries_after, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for entries, answer in enumerate(["True", "False"], start=1):
        (tmp_path / "my_rule.py").write_text(f"ANSWER = {answer}\ndef rule(_): return ANSWER\n")
        importlib.invalidate_caches()
        module = importlib.reload(importlib.import_module("my_rule"))
        assert entries_after(rule=module.rule) == entries


def test_a_slow_fit_is_done_once_and_gives_the_same_builder(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNGRAPH_CACHE", str(tmp_path))
    direct, first, second = (
        StateGraphBuilder(schema=STATE_TASK, tokenizer=WordTokenizer()) for _ in range(3)
    )
    direct.fit(BOOKINGS)
    cached_fit(first, BOOKINGS)
    monkeypatch.setattr("graphs.state_graph.split_words", None)
    cached_fit(second, BOOKINGS)
    assert (second.tokenizer.ids, second.fitted) == (direct.tokenizer.ids, direct.fitted)
