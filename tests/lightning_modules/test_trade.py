import random
from contextlib import nullcontext

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from graphs.dialogue import Dialogue, Turn
from graphs.errors import TurngraphError
from graphs.state_graph import DONTCARE, NONE, POINTER
from lightning_modules import TRADE
from lightning_modules.layers.packing import Packing
from lightning_modules.layers.pointer_generator import Attention, Histories
from lightning_modules.layers.recurrent import PackedRNN
from lightning_modules.losses import combine
from lightning_modules.retention import project
from tests.states import BOOKINGS, SLOTS, STATE_TASK, TINY, booking
from turngraph import checks

STRANGER = booking("new", ("Book the Zorblax Inn.", {"hotel-name": "zorblax inn"}, "Done."))


def tiny(dialogues=BOOKINGS, **settings):
    torch.manual_seed(0)
    return checks.prepared(TRADE(STATE_TASK, **{**TINY, **settings}), dialogues)


def loss_of(model, batch):
    return combine(model.losses(batch, model(batch)), average=True, filler=False)[0]


@pytest.mark.parametrize(
    ("encoder", "settings"),
    [
        ("bigru", {"teacher_forcing": 0.5, "context": "past"}),
        ("bilstm", {"slot_messages": True, "hidden_size": 16}),
        ("bert", {"gated_values": False, "gate_sees_slot": True}),
    ],
)
def test_trade_passes_every_check(encoder, settings, tiny_encoder, device):
    settings = {**TINY, "encoder": tiny_encoder(encoder), "dropout": 0.0, **settings}
    model = TRADE(STATE_TASK, word_dropout=0.0, embedding_scale=1.0, **settings)
    if model.messages is not None:
        torch.nn.init.normal_(model.messages.linear.weight, std=0.05)
    checks.check_method(model.to(device), BOOKINGS)


def test_slot_messages_start_as_the_papers_model():
    plain, linked = tiny(), tiny(slot_messages=True)
    linked.load_state_dict(plain.state_dict(), strict=False)
    logits = [model(checks.batch_of(model, BOOKINGS)).logits["state"] for model in (plain, linked)]
    assert torch.equal(*logits)


def paper_loss(model, dialogues, teacher_forcing):
    """One slot and word at a time, with a probability for every word of the vocabulary."""
    table, rnn = model.encoder.embedding.weight, model.encoder.rnn.layers[0]
    gate_losses, value_losses = [], []
    for graph in (graph.to(model.device) for d in dialogues for graph in model.builder.build(d)):
        states, finals = rnn(table[graph.tokens.long()])
        history = sum(states.chunk(2, 1))
        for slot, value in enumerate(graph.value_words.split(graph.value_count.tolist())):
            state = finals.sum(0)
            fed = model.domains(model.slot_domain[slot]) + model.names(model.slot_name[slot])
            for step, word in enumerate(value):
                state = model.generator.cell(fed, state)
                weights = (history @ state).softmax(0)
                context = weights @ history
                switch = model.generator.switch(torch.cat([state, context, fed])).sigmoid()
                generated = torch.cat([(table @ state).softmax(0), table.new_zeros(9)])
                whole = (switch * generated).index_add(0, graph.words, (1 - switch) * weights)
                value_losses.append(-whole[word].log())
                if not step:
                    gate_losses.append(-model.gate(context).log_softmax(0)[graph.y[0, slot]])
                if not teacher_forcing:
                    word = (
                        whole.detach()
                        .index_fill(0, word.new_tensor([0, 1, len(table) - 1]), 0)
                        .argmax()
                    )
                fed = table[word if word < len(table) else 0]
    return torch.stack(gate_losses).mean() + torch.stack(value_losses).mean()


@pytest.mark.parametrize("teacher_forcing", [1.0, 0.0])
def test_loss_equals_the_full_vocabulary_formula(teacher_forcing, device, monkeypatch):
    monkeypatch.setattr("lightning_modules.layers.pointer_generator.ROWS_AT_ONCE", 5)
    model = tiny(teacher_forcing=teacher_forcing, dropout=0.0, word_dropout=0.0).to(device).train()
    model.encoder.unknown_rate.zero_()
    dialogues, weights = [*BOOKINGS, STRANGER], list(model.parameters())
    fast = loss_of(model, checks.batch_of(model, dialogues))
    slow = paper_loss(model, dialogues, teacher_forcing)
    torch.testing.assert_close(fast, slow)
    gradients = [torch.autograd.grad(loss, weights) for loss in (fast, slow)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


@given(st.lists(st.integers(1, 90), min_size=1, max_size=5), st.data())
def test_attention_equals_a_softmax_over_each_querys_own_words(sizes, data):
    owner = torch.tensor(data.draw(st.lists(st.integers(0, len(sizes) - 1), min_size=1)))
    vectors, words = torch.randn(sum(sizes), 4), torch.arange(sum(sizes)) % 7
    queries, totals = torch.randn(len(owner), 4), torch.zeros(len(owner), 7)
    histories = Histories(vectors, words, Packing(sizes, vectors.device), 0)
    attention = Attention(queries, owner.numpy(), histories)
    attention.add_weights(totals, torch.ones(len(owner)))

    edges = owner[:, None] == torch.repeat_interleave(torch.tensor(sizes))
    weights = (queries @ vectors.T).masked_fill(~edges, -torch.inf).softmax(1)
    torch.testing.assert_close(attention.context, weights @ vectors)
    torch.testing.assert_close(totals, torch.zeros_like(totals).index_add(1, words, weights))
    torch.testing.assert_close(
        attention.log_weight_on(owner).exp(), totals[range(len(owner)), owner]
    )


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.booleans())
def test_gru_equals_torch_on_any_lengths(sizes, bidirectional):
    rnn = PackedRNN(3, 4, bidirectional, cell="gru").double()
    x = torch.randn(sum(sizes), 3, dtype=torch.double, requires_grad=True)
    outputs = (
        rnn(x, Packing(sizes, x.device)),
        torch.cat([rnn.layers[0](p)[0] for p in x.split(sizes)]),
    )
    torch.testing.assert_close(*outputs)
    gradients = (torch.autograd.grad(y.sin().sum(), [x, *rnn.parameters()]) for y in outputs)
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("encoder", ["bigru", "roberta"])
def test_bf16_follows_full_precision(encoder, tiny_encoder, device):
    model = tiny(encoder=tiny_encoder(encoder), slot_messages=True, gate_sees_slot=True).to(device)
    batch = checks.batch_of(model, BOOKINGS)
    with torch.autocast(device.type, torch.bfloat16):
        half = loss_of(model, batch)
        assert len(model.predict(BOOKINGS)) == len(BOOKINGS)
        training = loss_of(model.train(), batch)
    training.backward()
    torch.testing.assert_close(half, loss_of(model.eval(), batch), atol=0.05, rtol=0.02)
    assert all(each.grad.isfinite().all() for each in model.parameters())


@pytest.mark.parametrize("teacher_forcing", [1.0, 0.0])
def test_a_training_step_never_reads_from_the_device(teacher_forcing, monkeypatch):
    """Tensors on the meta device hold no values, so reading one raises."""
    model = tiny(teacher_forcing=teacher_forcing, slot_messages=True).train()
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    model.encoder.rnn.forward = lambda x, packing: x.repeat(1, 2)
    assert loss_of(model.to("meta"), checks.batch_of(model, BOOKINGS)).is_meta


def test_a_word_never_seen_is_copied():
    random.seed(0)
    names = ["".join(random.choices("bdgkmaeiou", k=7)) for _ in range(40)]
    train = [booking(n, (f"Book the {n} inn.", {"hotel-name": f"{n} inn"}, "Done.")) for n in names]
    model = tiny(train, embedding_scale=1.0)
    batch, optimizer = checks.batch_of(model, train), torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(60):
        optimizer.zero_grad()
        loss_of(model.train(), batch).backward()
        optimizer.step()
    (answer,) = model.predict([[("user", "Book the zorblax inn."), ("system", "Done.")]])
    assert answer["turns"][0]["predicted"] == {"hotel-name": "zorblax inn"}
    assert "predicted" not in answer["turns"][1]


class CountsElements(TorchFunctionMode):
    total = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result._base is None:
            self.total += result.numel()
        return result


def test_one_long_history_does_not_pad_the_others():
    model = tiny(max_tokens=1024)
    short, long = (Dialogue([Turn("cab " * n, "user", state={})]) for n in (10, 600))

    def elements(dialogues):
        batch = checks.batch_of(model, dialogues)
        with CountsElements() as counter:
            loss_of(model, batch)
        return counter.total

    assert elements([short] * 31 + [long]) < 1.1 * (elements([short] * 31) + elements([long]))


def scores_of(model, gold, predicted):
    """Each answer goes through the readout in the form that the decoder gives."""
    batch = checks.batch_of(model, [Dialogue([Turn("zoo swan", "user", state=s)]) for s in gold])
    builder, readout = model.builder, model.readouts["state"]
    gates = torch.full(batch.y.shape, NONE)
    values = torch.full((*gates.shape, 3), builder.end)
    for turn, state in enumerate(predicted):
        for slot, value in state.items():
            gates[turn, SLOTS.index(slot)] = DONTCARE if value == "dontcare" else POINTER
            ids = [builder.vocabulary.ids[word] for word in value.split()]
            values[turn, SLOTS.index(slot), : len(ids)] = torch.tensor(ids)
    readout.reset()
    readout.update(readout.with_values({"gates": gates}, values, batch), batch)
    return readout.scores(calibrate=False)


VALUES = st.sampled_from(["zoo", "swan", "old mill", "old mill inn", "dontcare", "none"])
ANSWERS = st.dictionaries(st.sampled_from(SLOTS), VALUES, max_size=3)
GOLD = st.dictionaries(
    st.sampled_from([*SLOTS, "hospital-department", "bus-day"]), VALUES, max_size=3
)


@given(st.lists(st.tuples(GOLD, ANSWERS), min_size=1, max_size=5))
def test_scores_equal_those_of_sets(pairs):
    expected = []
    for gold, answer in pairs:
        said = {entry for entry in answer.items() if entry[1] != "none"}
        clean = {(s, v) for s, v in gold.items() if v != "none" and s != "hospital-department"}
        slots = {*SLOTS, *dict(clean)}
        expected.append(
            {
                "joint_accuracy": said == clean,
                "legacy_joint_accuracy": said == set(gold.items()),
                "empty_joint_accuracy": not clean,
                "slot_accuracy": 1 - len(dict(said ^ clean)) / len(slots),
                "joint_f1": 2 * len(said & clean) / (len(said) + len(clean)) if said | clean else 1,
            }
        )
    scores = scores_of(tiny(), *zip(*pairs, strict=True))
    for name in expected[0]:
        assert scores[name] == pytest.approx(sum(turn[name] for turn in expected) / len(pairs))


def test_missing_a_dontcare_is_wrong_in_its_own_domain_only():
    gold = [{"hotel-day": "dontcare", "taxi-to": "zoo"}, {"taxi-to": "swan"}]
    scores = scores_of(tiny(), gold, [{"taxi-to": "zoo"}, {"taxi-to": "swan"}])
    assert (scores["joint_accuracy"], scores["gate_accuracy"]) == pytest.approx((0.5, 0.9))
    assert (scores["domain/hotel/joint_accuracy"], scores["domain/taxi/joint_accuracy"]) == (0, 1)


def test_gem_removes_only_the_conflicting_part_of_a_gradient():
    old = torch.tensor([2.0, 0.0])
    assert project(torch.tensor([-1.0, 3.0]), old).tolist() == [0, 3]
    assert project(torch.tensor([1.0, 3.0]), old).tolist() == [1, 3]
    assert project(torch.tensor([1.0, 3.0]), old * 0).tolist() == [1, 3]


@pytest.mark.parametrize(
    "settings",
    [{"word_dropout": 2}, {"history_turns": 0}, {"halve_on_plateau": True, "warmup": 0.1}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(TurngraphError, match=next(iter(settings))):
        TRADE(STATE_TASK, **settings)
