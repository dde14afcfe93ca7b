import numpy as np
import pytest
from hypothesis import given

from graphs.controls import shuffled
from graphs.dialogue import Dialogue, Turn
from graphs.edges import edge_list, same_speaker, window
from graphs.errors import TurngraphError
from lightning_modules import Baseline, CoGAT
from tests import samples
from tests.samples import TURN_TASKS
from tests.trained import CASES, untrained
from turngraph import checks

GRAPH_METHODS = [case for case in CASES if case != "baseline"]


def edges_of(model, dialogues):
    batch = checks.batch_of(model, dialogues)
    return set(zip(batch.edge_type.tolist(), *batch.edge_index.tolist(), strict=True))


@pytest.mark.parametrize("case", GRAPH_METHODS)
def test_one_option_controls_every_graph(case, tmp_path, tiny_encoder):
    def edges(control):
        model, dialogues = untrained(case, tmp_path, tiny_encoder, edges=control)
        batch = checks.batch_of(model, dialogues)
        sum(term.total for term in model.losses(batch, model(batch)).values()).backward()
        # DDP needs a gradient for each parameter, whatever edges are left.
        assert all(each.grad is not None for each in model.parameters() if each.requires_grad)
        return edges_of(model, dialogues)

    kinds = untrained(case, tmp_path, tiny_encoder)[0].builder.edge_kinds
    whole, mixed = edges("all"), edges("shuffled")
    assert edges("none") == set()
    assert whole > edges(f"without_{kinds[0]}") == {edge for edge in whole if edge[0] != 0}
    assert whole != mixed == edges("shuffled")
    assert sorted((k, to) for k, _, to in mixed) == sorted((k, to) for k, _, to in whole)


@pytest.mark.parametrize("case", ["cogat", "ckcl", "tucore-turns"])
def test_shuffled_edges_keep_past_context_causal(case, tmp_path, tiny_encoder):
    model, _ = untrained(case, tmp_path, tiny_encoder, edges="shuffled", context="past")
    long = Dialogue([turn for chat in samples.CHATS for turn in chat.turns])
    checks.past_context_is_causal(model, [long])


@given(samples.dialogues)
def test_a_causal_shuffle_of_a_prefix_is_a_prefix_of_the_shuffle(dialogue):
    links = np.tril(np.stack([same_speaker(1)(dialogue), window(1, 1)(dialogue)]))
    whole = shuffled(links, dialogue, [len(dialogue.turns)], causal=True)
    assert (whole == np.tril(whole)).all() and (whole.sum(2) == links.sum(2)).all()
    for n in range(1, len(dialogue.turns)):
        start = shuffled(links[:, :n, :n], Dialogue(dialogue.turns[:n]), [n], causal=True)
        assert (start == whole[:, :n, :n]).all()


def test_a_shuffle_keeps_sorts_of_node_apart():
    links = np.zeros((1, 12, 12), dtype=bool)
    links[0, :, 0] = True
    mixed = shuffled(links, Dialogue([Turn("Hi")]), [4, 8], causal=False)
    assert mixed[..., 1:4].any() and not mixed[..., 4:].any()


def test_a_control_that_cannot_apply_is_refused(tmp_path, tiny_encoder):
    with pytest.raises(TurngraphError, match="Did you mean 'without_speaker'"):
        CoGAT(TURN_TASKS, edges="without_speakers")
    with pytest.raises(TurngraphError, match="has no edges"):
        Baseline(TURN_TASKS, edges="none")


def test_the_checks_catch_a_builder_that_ignores_the_control(tmp_path, tiny_encoder, monkeypatch):
    model, dialogues = untrained("cogat", tmp_path, tiny_encoder)
    monkeypatch.setattr(model.builder, "controlled_edges", lambda _, links: edge_list(links))
    with pytest.raises(AssertionError, match="controlled_edges"):
        checks.edge_controls_apply(model, dialogues)
