import copy
import dataclasses
import os

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from graphs.dialogue import Dialogue, Turn
from graphs.errors import TurngraphError
from graphs.feature_graph import knowledge_graph_rules
from graphs.graph import UNLABELLED
from lightning_modules import CKCL
from lightning_modules.backbones import Backbone, Cosmic, Turns
from lightning_modules.contrastive import GlobalBatch, contrastive_loss
from lightning_modules.losses import combine
from tests.ckcl_samples import SMALL_CKCL, slow_contrastive, slow_cosmic, write_atomic
from tests.samples import CHATS, TURN_TASKS
from turngraph import checks

MOOD = TURN_TASKS.select(["mood"])
RELEASED = {
    "context_mask": "attention",
    "reference": "training",
    "attention": "matching",
    "contrast": "output",
    "final_attention": True,
    "normalise_layers": True,
    "recurrent_dropout": 0.1,
    "class_weights": "balanced",
    "weighted_classification": True,
}


@pytest.fixture(scope="module")
def make(tiny_encoder, tmp_path_factory):
    sources = {
        "knowledge": write_atomic(tmp_path_factory.mktemp("atomic")),
        "retriever": tiny_encoder("bert"),
    }

    def model(schema=MOOD, encoder="bigru", method=CKCL, **options):
        torch.manual_seed(0)
        new = method(schema, encoder=tiny_encoder(encoder), **SMALL_CKCL, **sources, **options)
        return checks.prepared(new, CHATS)

    return model


@pytest.mark.parametrize(
    "options",
    [
        {"schema": TURN_TASKS},
        {**RELEASED, "encoder": "roberta", "context": "past"},
        {"backbone": "graph"},
        {"backbone": "graph", "context": "past", "knowledge_control": "shuffled"},
    ],
    ids=["cosmic", "released-past", "graph", "graph-past-shuffled"],
)
def test_method_passes_every_check(make, options, device):
    checks.check_method(make(**options).to(device), CHATS)


class Shrink(torch.nn.Module):
    """Stands in for dropout, so that both implementations must apply it in the same places."""

    def forward(self, x):
        return 0.8 * x


def random_turns(dialogues, device):
    numbered = [[sorted(set(each)).index(who) for who in each] for each in dialogues]
    rows = sum(map(len, numbered))
    turns = Turns(
        text=torch.randn(rows, 5, dtype=torch.double, device=device),
        knowledge=torch.randn(rows, 5, 3, dtype=torch.double, device=device),
        speaker=torch.tensor([who for each in numbered for who in each], device=device),
        attends=torch.ones(rows, dtype=torch.double, device=device),
        edge_index=torch.zeros(2, 0, dtype=torch.long, device=device),
        edge_type=torch.zeros(0, dtype=torch.long, device=device),
        turn_count=torch.tensor([len(each) for each in numbered]),
        speaker_count=torch.tensor([len(set(each)) for each in numbered]),
    )
    return turns, numbered


def assert_same_value_and_gradients(fast, slow, inputs):
    torch.testing.assert_close(fast, slow)
    probe = torch.randn_like(slow)
    # The fast side must reach every input, or DDP would refuse it.
    ours = torch.autograd.grad(fast, inputs, probe)
    theirs = torch.autograd.grad(slow, inputs, probe, materialize_grads=True)
    torch.testing.assert_close(ours, theirs)


def test_cosmic_equals_the_slow_recurrence(device):
    @settings(max_examples=20)
    @given(
        st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=6), min_size=1, max_size=3),
        st.sampled_from(["simple", "matching"]),
        st.tuples(*[st.booleans()] * 4),
    )
    def check(dialogues, attention, switches):
        final, residual, both_ways, masked = switches
        model = Cosmic(5, 3, 6, 4, 7, attention, final, residual, 0, 0, both_ways, "attention")
        model.to(device, torch.double).recurrent_dropout = Shrink()
        turns, speakers = random_turns(dialogues, device)
        counts = turns.turn_count.tolist()
        each = zip(turns.text.split(counts), turns.knowledge.split(counts), speakers, strict=True)
        slow = torch.cat([slow_cosmic(model, *dialogue, attend=not masked) for dialogue in each])
        turns = dataclasses.replace(turns, knowledge=model.project_knowledge(turns.knowledge))
        fast = model(model.mask_context(turns) if masked else turns)
        assert_same_value_and_gradients(fast, slow, list(model.parameters()))

    check()


@given(st.lists(st.integers(-2, 2), min_size=1, max_size=9), st.booleans())
def test_contrastive_loss_equals_the_slow_sum(labels, weighted):
    vectors = torch.randn(len(labels), 4, dtype=torch.double, requires_grad=True)
    weights = torch.tensor([0.3, 2, 8], dtype=torch.double) if weighted else None
    pool = GlobalBatch(len(labels), vectors.device)
    loss = contrastive_loss(vectors, torch.tensor(labels), weights, 0.07, pool)
    fast = loss.total / loss.count.clamp(min=1)
    assert_same_value_and_gradients(fast, slow_contrastive(vectors, labels, weights), [vectors])


def apart(dialogues):
    return [Dialogue([turn]) for dialogue in dialogues for turn in dialogue.turns]


def sensitive(model):
    """Weights large enough for each mask to change some predictions and not others."""
    torch.manual_seed(3)
    for parameter in [*model.backbone.parameters(), *model.heads.parameters()]:
        torch.nn.init.normal_(parameter, std=0.5 if parameter.ndim > 1 else 0.05)
    return model


@pytest.mark.parametrize("backbone", ["cosmic", "graph"])
def test_the_true_mask_reads_each_turn_alone(make, backbone):
    model = make(backbone=backbone)
    turns = model.turns(checks.batch_of(model, CHATS))
    alone = model(checks.batch_of(model, apart(CHATS))).features["hidden"]
    torch.testing.assert_close(model.backbone(model.backbone.mask_context(turns)), alone)
    assert not torch.allclose(model.backbone(turns), alone, atol=1e-3)


@pytest.mark.parametrize("reference", ["clean", "training"])
def test_a_training_step_equals_the_three_pass_recipe(make, reference):
    weights = {"bad": 2.0, "flat": 0.5}
    options = {"class_weights": weights, "weighted_classification": True, "residual": False}
    model = sensitive(make(reference=reference, dropout=0.5, **options))
    batch, no_knowledge = checks.batch_of(model, CHATS), checks.batch_of(model, CHATS)
    no_knowledge.knowledge.zero_()
    clean, *masked = (
        model(each).logits["mood"].argmax(1)
        for each in (batch, checks.batch_of(model, apart(CHATS)), no_knowledge)
    )
    output = model.train()(batch)
    terms = model.losses(batch, output)
    assert model.backbone.training

    logits, hidden, gold = output.logits["mood"], output.features["hidden"], batch.y[:, 0]
    predicted = clean if reference == "clean" else logits.argmax(1)
    z_context, z_knowledge = ((each == predicted).long().tolist() for each in masked)
    assert set(z_context) == set(z_knowledge) == {0, 1}
    w = torch.tensor([2.0, 0.5, 1.0])
    expected = (
        F.cross_entropy(logits, gold, w)
        + 0.2 * slow_contrastive(logits.log_softmax(1), gold.tolist(), w)
        + 0.1 * slow_contrastive(hidden, z_context)
        + 0.3 * slow_contrastive(hidden, z_knowledge)
    )
    torch.testing.assert_close(combine(terms, average=True, filler=False)[0], expected)
    assert terms["context_independent"].total == sum(z_context)
    assert terms["knowledge_independent"].total == sum(z_knowledge)


@pytest.mark.parametrize("options", [{}, RELEASED, {"backbone": "graph"}])
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_one_class_or_one_turn_is_finite_under_bf16(make, options, turns, device):
    model = make(**options).to(device).train()
    batch = checks.batch_of(model, [Dialogue([Turn("Red.", labels={"mood": "flat"})] * turns)])
    with torch.autocast(device.type, torch.bfloat16):
        loss, _ = combine(model.losses(batch, model(batch)), average=True, filler=False)
    loss.backward()
    assert loss.isfinite()
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.requires_grad)


def gradients_of(model, dialogues, filler=False):
    batch = checks.batch_of(model, dialogues)
    if filler:
        batch.y.fill_(UNLABELLED)
        batch.filler = True
    loss, _ = combine(model.losses(batch, model(batch)), average=True, filler=filler)
    trained = [each for each in model.parameters() if each.requires_grad]
    return torch.cat([each.flatten() for each in torch.autograd.grad(loss, trained)])


def one_of_two_ranks(rank, model, expected, meeting):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
    uneven = gradients_of(model, [CHATS[:1], CHATS[1:]][rank])
    with_filler = gradients_of(model, [CHATS, CHATS[2:3]][rank], filler=rank == 1)
    for gradients in (uneven, with_filler):
        dist.all_reduce(gradients)
        torch.testing.assert_close(gradients / 2, expected, atol=1e-4, rtol=1e-3)
    dist.destroy_process_group()


def test_two_ranks_get_the_gradient_of_the_global_batch(make, tmp_path):
    model = sensitive(make(residual=False))
    arguments = (model, gradients_of(copy.deepcopy(model), CHATS), tmp_path / "meeting")
    torch.multiprocessing.start_processes(one_of_two_ranks, arguments, 2, start_method="fork")


def test_a_users_backbone_gets_both_masks(make):
    class Mixer(Backbone):
        def __init__(self, text_size, knowledge_size):
            super().__init__()
            self.linear = torch.nn.Linear(text_size + knowledge_size, 16)

        def forward(self, turns):
            return self.linear(torch.cat([turns.text, turns.knowledge.mean(1)], dim=1))

    class OnMixer(CKCL):
        def make_backbone(self):
            return Mixer(self.encoder.width, self.knowledge.width)

    model = sensitive(make(method=OnMixer))
    batch = checks.batch_of(model, CHATS)
    z = model.pseudo_labels(batch, model(batch), ["context", "knowledge"])
    assert z["context"].all()
    assert not z["knowledge"].all()


def test_knowledge_reaches_the_next_turn_of_whom_it_is_about():
    dialogue = Dialogue([Turn("", who) for who in "AABA"])
    rules = knowledge_graph_rules(reach=2)
    assert rules["xReact"](dialogue)[:, 1].tolist() == [False, True, False, True]
    assert rules["oReact"](dialogue)[:, 0].tolist() == [True, False, True, False]


def test_balanced_weights_come_from_train(make):
    weights = make(class_weights="balanced").readouts["mood"].class_weights
    torch.testing.assert_close(weights, 11 / (3 * torch.tensor([3.0, 6, 2])))


@pytest.mark.parametrize("encoder", ["bert", "xlnet"])
def test_text_is_the_summary_by_each_last_layer(make, encoder):
    model = make(encoder=encoder, normalise_layers=True)
    batch = checks.batch_of(model, [replace(CHATS[0], turns=CHATS[0].turns[:3])])
    stock = copy.deepcopy(model.encoder.model)
    if encoder == "bert":
        stock.set_attn_implementation("eager")
    for ids, text in zip(batch.tokens.split(batch.token_count.tolist()), batch.text, strict=True):
        inputs = {"input_ids": ids[None], "token_type_ids": 0 * ids[None]}
        layers = torch.cat(stock(**inputs, output_hidden_states=True).hidden_states[1:])
        torch.testing.assert_close(text, layers[:, 0 if encoder == "bert" else -1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weights": {"flatt": 2}}, "Did you mean 'flat'"),
        ({"temperature": 0}, "above 0"),
        ({"backbone": "graph", "context_mask": "attention"}, "Only COSMIC"),
        ({"l2": 1e-4, "schedule": "linear"}, "constant rate"),
    ],
)
def test_bad_settings_are_refused(make, options, message):
    with pytest.raises(TurngraphError, match=message):
        make(**options)
