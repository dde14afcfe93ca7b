"""DocRED's scores, threshold and submission file."""

import pytest
import torch

from graphs.predictions import annotate
from lightning_modules import GEDA
from tests.documents import RELATIONS, documents, noisy_answers, written
from tests.samples import SMALL
from turngraph import checks

# What code/evaluation.py of thunlp/DocRED printed for the submission of `noisy_run`.
OFFICIAL = {
    "docred_f1": 0.5345794392523365,
    "evidence_f1": 0.2293333333333333,
    "ign_f1": 0.46303291958985426,
}


def scored(model, dialogues, logits, supports=None, calibrate=True):
    """The scores, and the submission file at the threshold that they were taken at."""
    batch, readout = checks.batch_of(model, dialogues), model.readouts["relation"]
    evidence = {} if supports is None else {"evidence": supports.to(model.device)}
    logits = logits.to(model.device)
    readout.reset()
    readout.update(readout.decode(logits) | evidence, batch)
    scores = readout.scores(calibrate)
    predictions = model._predictions(batch, {"relation": readout.decode(logits) | evidence})
    return scores, readout.exports(annotate(dialogues, predictions, model.schema))["result.json"]


def noisy_run(folder, device="cpu"):
    dev = documents([5, 0, 7, 1, 2, 6, 4, 8] * 3, seed=2)
    corpus = written(folder, train_annotated=documents([4, 3, 4], 1), dev=dev, rel_info=RELATIONS)
    model = checks.prepared(GEDA(corpus.schema, **SMALL).to(device), corpus.splits["train"])
    val = corpus.splits["val"]
    return dev, model, val, noisy_answers(val, corpus.schema["relation"].labels, seed=3)


def test_scores_equal_the_official_scorers(tmp_path, device):
    _, model, val, answers = noisy_run(tmp_path, device)
    scores, _ = scored(model, val, *answers)
    assert {name: scores[name] for name in OFFICIAL} == pytest.approx(OFFICIAL, abs=1e-12)


def test_submission_holds_the_facts_that_were_scored(tmp_path):
    dev, model, val, answers = noisy_run(tmp_path)
    scores, submission = scored(model, val, *answers)
    predicted = {(each["title"], each["h_idx"], each["t_idx"], each["r"]) for each in submission}
    gold = {(each["title"], f["h"], f["t"], f["r"]) for each in dev for f in each["labels"]}
    vertices = {each["title"]: each["vertexSet"] for each in dev}

    def is_intra(title, head, tail, _):
        sentences = ({m["sent_id"] for m in vertices[title][entity]} for entity in (head, tail))
        return bool(set.intersection(*sentences))

    for name, kinds in {"docred_f1": (0, 1), "intra_f1": (1,), "inter_f1": (0,)}.items():
        ours, theirs = ({f for f in facts if is_intra(*f) in kinds} for facts in (predicted, gold))
        assert scores[name] == pytest.approx(2 * len(ours & theirs) / (len(ours) + len(theirs)))


def test_threshold_is_the_best_on_val_and_is_kept_for_test(tmp_path):
    _, model, val, (logits, _) = noisy_run(tmp_path)
    best, _ = scored(model, val, logits)
    assert scored(model, val, logits - 1, calibrate=False)[0]["threshold"] == best["threshold"]
    for other in (0.1, 0.3, 0.5, 0.9):
        model.readouts["relation"].threshold.fill_(other)
        assert scored(model, val, logits, calibrate=False)[0]["docred_f1"] <= best["docred_f1"]


def two_towns(*relations):
    vertices = [[{"name": name, "sent_id": 0, "pos": [n, n + 1]}] for n, name in enumerate("AB")]
    labels = [{"h": 0, "t": 1, "r": relation, "evidence": []} for relation in relations]
    return [{"title": "Towns", "sents": [["A", "B"]], "vertexSet": vertices, "labels": labels}]


@pytest.mark.parametrize(
    ("logits", "f1", "ign_f1"), [([-9, 9], 2 / 3, 2 / 3), ([9, -9], 2 / 3, 0), ([-9, -9], 0, 0)]
)
def test_ign_f1_takes_seen_facts_from_precision_only(logits, f1, ign_f1, tmp_path):
    corpus = written(tmp_path, train=two_towns("P1"), dev=two_towns("P1", "P2"))
    model = checks.prepared(GEDA(corpus.schema, **SMALL), corpus.splits["train"])
    scores, _ = scored(model, corpus.splits["val"], torch.tensor([logits, [-9, -9]]))
    assert (scores["docred_f1"], scores["ign_f1"]) == pytest.approx((f1, ign_f1))


def test_relations_match_by_id_and_unknown_ones_are_missed(tmp_path):
    named = written(tmp_path / "named", train=two_towns("P1"), rel_info={"P1": "lies in"})
    bare = written(tmp_path / "bare", dev=two_towns("P1", "P2"))
    assert named.schema["relation"].labels == ("P1 lies in",)
    assert bare.schema["relation"].labels == ("P1", "P2")
    model = checks.prepared(GEDA(named.schema, **SMALL), named.splits["train"])
    scores, submission = scored(model, bare.splits["val"], torch.tensor([[9], [-9]]))
    assert (scores["precision"], scores["recall"]) == (1, 0.5)
    assert submission == [{"title": "Towns", "h_idx": 0, "t_idx": 1, "r": "P1", "evidence": []}]
