import json
from itertools import permutations

import pytest
import torch
import torch.nn.functional as F
from msgspec.structs import replace
from torch_geometric.nn import GCNConv

import turngraph
from graphs.dialogue import Dialogue, Relation, Turn
from graphs.errors import TurngraphError
from lightning_modules import GEDA
from lightning_modules.layers import packing
from lightning_modules.losses import combine
from tests.documents import RELATIONS, documents, written
from tests.marks import needs_pyg_layers
from tests.samples import RELATION_TASK, SCENES, SMALL, write_dialogues
from turngraph import checks

TINY = {**SMALL, "pair_size": 16}
PAPER = {"residual": False, "entity_embeddings": False, "uniform_evidence": True}
QUICK = [
    *("--model.encoder", "bilstm", "--model.hidden_size", 16, "--model.pair_size", 16),
    *("--trainer.accelerator", "cpu", "--trainer.enable_progress_bar", "false", "--run_dir", "run"),
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return written(tmp_path_factory.mktemp("docred"), train=documents([3, 0, 5, 1, 2], seed=4))


@pytest.mark.parametrize(
    ("all_pairs", "encoder", "settings"),
    [
        (True, "bilstm", {}),
        (True, "bert", {**PAPER, "max_tokens": 32}),
        (False, "roberta", {}),
        (False, "bilstm", {"sentence_to_relation": False}),
        (False, "bilstm", {"graph": False}),
        (True, "bilstm", {"relation_to_sentence": False}),
    ],
)
def test_passes_every_check(all_pairs, encoder, settings, corpus, tiny_encoder, device):
    schema, train = (
        (corpus.schema, corpus.splits["train"]) if all_pairs else (RELATION_TASK, SCENES)
    )
    model = GEDA(schema, encoder=tiny_encoder(encoder), **TINY, **settings)
    checks.check_method(model.to(device), train)


def by_the_equations(model, dialogue):
    """One document's logits and loss terms, with loops and PyG's convolution."""
    batch = checks.batch_of(model, [dialogue])
    k, m, root = len(dialogue.entities), len(dialogue.turns), TINY["pair_size"] ** 0.5
    pairs = list(permutations(range(k), 2))

    def bilinear(layer, entities):
        e, weight = layer.project(entities).tanh(), layer.weight.view(16, 16, 16) / root
        rows = [torch.einsum("i,ijc,j->c", e[a], weight, e[b]) for a, b in pairs]
        return torch.stack(rows) + layer.bias

    h = model.encoder(batch.tokens, packing.Packing(batch.token_count, model.device))
    sentences = h.split(batch.turn_token_count.tolist())
    s = torch.stack([each.amax(0) for each in sentences])

    def mean(mention):
        text, split = dialogue.turns[mention.turn].text, model.encoder.tokenizer.split
        span = slice(len(split(text[: mention.start])), len(split(text[: mention.end])))
        return sentences[mention.turn][span].mean(0)

    e = torch.stack([sum(map(mean, x.mentions)) / len(x.mentions) for x in dialogue.entities])
    t = bilinear(model.pairs, e)
    a = (model.turns_to_pairs.project(s) @ t.T / root).softmax(1)
    gcn = GCNConv(16, 16).to(model.device)
    gcn.lin.weight, gcn.bias = model.convolution.linear.weight, model.convolution.linear.bias
    nodes = gcn(torch.cat([model.entity_input(e), a @ t]), batch.edge_index).relu()
    refined = bilinear(model.refined_pairs, nodes[:k])
    g = (refined @ model.pairs_to_turns.project(nodes[k:]).T / root).softmax(1)
    logits = model.classifier(torch.cat([t, refined, g @ nodes[k:]], 1)) + model.prior

    y, q = torch.zeros_like(logits), torch.ones_like(g)
    for pair in dialogue.relations:
        row = pairs.index((pair.subject_entity, pair.object_entity))
        y[row, [model.task.labels.index(label) for label in pair.labels]] = 1
        if turns := {turn for own in pair.evidence.values() for turn in own}:
            q[row] = torch.tensor([turn in turns for turn in range(m)])
    return logits, {
        "relation": F.binary_cross_entropy_with_logits(logits, y, reduction="sum"),
        "duality": (a - g.T).square().mean(),
        "evidence": F.kl_div(g.log(), q / q.sum(1, keepdim=True), reduction="sum"),
    }


@needs_pyg_layers
@pytest.mark.parametrize("cells_per_block", [0, 2**20])
@torch.no_grad()
def test_a_batch_equals_each_document_by_the_equations(
    cells_per_block, corpus, device, monkeypatch
):
    for kind in packing.CELLS_PER_BLOCK:
        monkeypatch.setitem(packing.CELLS_PER_BLOCK, kind, cells_per_block)
    train = [each for each in corpus.splits["train"] if len(each.entities) > 1]
    model = checks.prepared(GEDA(corpus.schema, **TINY, **PAPER).to(device), train)
    for name, parameter in model.named_parameters():
        if not name.startswith("encoder"):
            parameter.normal_(std=0.5)  # Sharp enough for the attentions to matter.
    batch = checks.batch_of(model, train)
    output = model(batch)
    logits, losses = zip(*(by_the_equations(model, each) for each in train), strict=True)
    torch.testing.assert_close(output.logits["relation"], torch.cat(logits), atol=1e-3, rtol=1e-3)
    totals = {name: float(term.total) for name, term in model.losses(batch, output).items()}
    expected = {name: float(sum(each[name] for each in losses)) for name in losses[0]}
    assert totals == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "settings", [{}, {"graph": False}, {**PAPER, "classify_from": "attention"}]
)
@pytest.mark.parametrize("facts", ["all", "no evidence", "none"])
def test_loss_and_gradients_are_finite_in_bf16(facts, settings, corpus, tiny_encoder, device):
    train = [
        replace(each, relations=[replace(pair, evidence={}) for pair in each.relations])
        if facts == "no evidence"
        else replace(each, relations=each.relations if facts == "all" else [])
        for each in corpus.splits["train"]
    ]
    model = GEDA(corpus.schema, encoder=tiny_encoder("bert"), **TINY, **settings).to(device)
    model = checks.prepared(model, train)
    batch = checks.batch_of(model, train)
    exact, _ = combine(model.losses(batch, model(batch)), average=True, filler=False)
    with torch.autocast(device.type, torch.bfloat16):
        loss, _ = combine(model.losses(batch, model(batch)), average=True, filler=False)
    loss.backward()
    assert loss.item() == pytest.approx(exact.item(), rel=0.05)
    assert all(each.grad.isfinite().all() for each in model.parameters())


def test_a_training_step_reads_no_value_from_the_device(corpus):
    model = checks.prepared(GEDA(corpus.schema, **TINY, **PAPER), corpus.splits["train"])
    batch = checks.batch_of(model, corpus.splits["train"])
    # Tensors on the meta device have no values, so whatever would wait for one raises.
    model.encoder.forward = lambda tokens, *_, **__: model.encoder.embedding(tokens)
    model, batch = model.to("meta"), batch.to("meta")
    loss, _ = combine(model.losses(batch, model(batch)), average=True, filler=False)
    assert loss.is_meta


def test_a_lone_argument_pairs_with_itself():
    model = checks.prepared(GEDA(RELATION_TASK, **TINY), SCENES)
    lone = Dialogue([Turn("Just me.", "Ann")], relations=[Relation("Ann", "Ann")])
    checks.batch_does_not_matter(model, [lone, *SCENES])


@pytest.mark.parametrize(
    "settings",
    [
        {"graph": False, "relation_to_sentence": False},
        {"classify_from": "attention", "relation_to_sentence": False},
        {"pair_size": 0},
    ],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(TurngraphError):
        GEDA(RELATION_TASK, **settings)


def test_docred_run_scores_val_and_answers_an_unlabelled_test_set(command, tmp_path):
    train = documents([4, 0, 3, 1, 5, 2], seed=5)
    test = [{**each, "labels": None} for each in train]
    corpus = written(tmp_path / "data", train=train, dev=train, test=test, rel_info=RELATIONS)
    options = ("--data.path", "data", "--model.learning_rate", 0.03, "--trainer.max_epochs", 25)
    assert command("fit", "--config", "geda/docred", *options, *QUICK).status == 0

    scores = json.loads((tmp_path / "run/metrics.json").read_text())
    assert scores["val/relation/score"] > 0.7
    assert scores["val/relation/ign_f1"] == 0, "every val fact is in train"
    submission = json.loads((tmp_path / "run/predictions/result.json").read_text())
    found = {(each["title"], each["h_idx"], each["t_idx"], each["r"]) for each in submission}
    gold = {(each["title"], f["h"], f["t"], f["r"]) for each in train for f in each["labels"]}
    assert 2 * len(found & gold) / (len(found) + len(gold)) == pytest.approx(scores["val/score"])
    assert all(each["evidence"] for each in submission)

    model = turngraph.load(tmp_path / "run")
    answers = model.predict(corpus.splits["test"])
    assert model.readouts["relation"].exports(answers) == {"result.json": submission}
    assert answers[1]["relations"] == answers[3]["relations"] == []
    assert model.predict([corpus.splits["test"][1]])[0]["relations"] == []


def test_a_model_is_saved_though_val_f1_is_always_zero(command, tmp_path):
    dev = [{**each, "labels": []} for each in documents([3], seed=6)]
    written(tmp_path / "data", train=documents([4, 3], seed=5), dev=dev)
    options = ("--data.path", "data", "--trainer.max_epochs", 2)
    assert command("fit", "--config", "geda/docred-paper", *options, *QUICK).status == 0
    assert json.loads((tmp_path / "run/metrics.json").read_text())["val/score"] == 0
    assert turngraph.load(tmp_path / "run").readouts["relation"].threshold == 0.5


def test_own_relations_come_with_their_turns(command, tmp_path):
    for split in ("train", "val"):
        write_dialogues(tmp_path / f"data/{split}.jsonl", SCENES)
    options = ("--data.path", "data", "--model.learning_rate", 0.03, "--trainer.max_epochs", 30)
    options += ("--trainer.check_val_every_n_epoch", 30)
    assert command("fit", "--config", "geda/custom", *options, *QUICK).status == 0
    (answer,) = turngraph.load(tmp_path / "run").predict(SCENES[:1])
    evidence = [pair["predicted_evidence"] for pair in answer["relations"]]
    assert evidence[:3] == [{"sibling": [0]}, {"works_at": [1]}, {"boss": [2]}]
