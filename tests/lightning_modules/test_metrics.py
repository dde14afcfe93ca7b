import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from datamodules.readers import read_corpus
from graphs.graph import UNLABELLED, UNSEEN_LABEL
from graphs.pair_graph import PairSequenceBuilder
from graphs.prefixes import prefix_graphs
from graphs.store import GraphStore
from graphs.tokenizers import WordTokenizer
from lightning_modules.metrics.relation import RelationScores, decide
from lightning_modules.metrics.turn import TurnScores
from lightning_modules.readouts import RelationReadout

classes = st.integers(0, 3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(classes | st.just(UNSEEN_LABEL), classes), min_size=1))
def test_turn_scores_equal_scikit_learn(rows):
    gold, predicted = map(np.array, zip(*rows, strict=True))
    metric = TurnScores(4, neutral=0)
    metric.update(torch.tensor(predicted), torch.tensor(gold))
    metric.update(torch.tensor([1]), torch.tensor([UNLABELLED]))
    ours = metric.compute()

    def f1(average, **options):
        return sk.f1_score(gold, predicted, average=average, zero_division=0, **options)

    precision = sk.precision_score(gold, predicted, average="weighted", zero_division=0)
    recall = sk.accuracy_score(gold, predicted)
    others = sorted({*gold, *predicted} - {0}) or [1]
    expected = {
        "accuracy": recall,
        "macro_f1": f1("macro"),
        "weighted_f1": f1("weighted"),
        "weighted_pr_f1": 2 * precision * recall / (precision + recall or 1),
        "macro_f1_without_neutral": f1("macro", labels=others),
        "micro_f1_without_neutral": f1("micro", labels=others),
    }
    assert {name: ours[name].item() for name in expected} == pytest.approx(expected)


def test_always_answering_the_commonest_mastodon_act_scores_35_3(shared):
    corpus = read_corpus("mastodon", shared / "data/mastodon/cogat-json")
    task = corpus.schema["act"]
    turns = [turn for dialogue in corpus.splits["test"] for turn in dialogue.turns]
    gold = torch.tensor([task.labels.index(turn.labels["act"]) for turn in turns])
    metric = TurnScores(len(task.labels))
    metric.update(gold.mode().values.expand_as(gold), gold)
    assert metric.compute()[task.metric].item() == pytest.approx(0.353, abs=5e-4)
    assert corpus.schema["sentiment"].metric == "macro_f1_without_neutral"


def test_decoding_falls_back_to_the_first_likeliest_relation():
    probabilities = torch.tensor([[0.9, 0.6, 0.5], [0.1, 0.3, 0.3], [0.2, 0.1, 0.0]])
    assert decide(probabilities, torch.tensor(0.2)).int().tolist() == [
        [1, 1, 0],
        [0, 1, 0],
        [0, 0, 0],
    ]


def test_a_relation_unseen_in_training_counts_as_missed():
    metric = RelationScores()
    y = torch.tensor([[1, 0], [UNLABELLED, UNLABELLED]])
    metric.update(torch.tensor([[0.9, 0.0], [0.9, 0.9]]), y, unseen=torch.tensor([1, 0]))
    scores = metric.compute()
    assert (scores["precision"][0], scores["recall"][0]) == (1, 0.5)


def test_dialogre_scores_and_threshold_equal_the_official_scorer(shared):
    golden = shared / "golden/dialogre"
    expected = json.loads((golden / "expected.json").read_bytes())
    given_logits = json.loads((golden / "predictions.json").read_bytes())
    corpus = read_corpus("dialogre", shared / "data/dialogre/v2-en")
    builder = PairSequenceBuilder(corpus.schema, WordTokenizer())
    readout = RelationReadout(corpus.schema["relation"])

    def count(graphs, rows_of, sparse):
        store = GraphStore.from_graphs(graphs)
        batch = store.batch(np.arange(len(store)))
        logits = np.full((len(sparse), given_logits["num_relations"]), given_logits["fill"])
        for dense, row in zip(logits, sparse, strict=True):
            dense[row[::2]] = row[1::2]
        readout.update(readout.decode(torch.from_numpy(logits)[rows_of(batch)]), batch)

    for split, name in (("val", "dev"), ("test", "test")):
        dialogues = corpus.splits[split]
        sizes = torch.tensor([len(each.turns) for each in dialogues])
        rows = sizes * torch.tensor([len(each.relations) for each in dialogues])

        starts = rows.cumsum(0) - rows

        def prefix_rows(batch, first=starts, sizes=sizes):
            pair = first[batch.dialogue] + batch.item * sizes[batch.dialogue]
            return pair + batch.prefix_turns - 1

        readout.reset()
        count(map(builder.build, dialogues), lambda _: slice(None), given_logits["standard"][name])
        readout.scores(calibrate=split == "val")
        prefixes = (prefix_graphs(builder, each) for each in dialogues)
        count(prefixes, prefix_rows, given_logits["conversational"][name])
        scores = readout.scores(calibrate=False)

        assert scores["threshold"] == expected["best_T2"]
        for kind, keys in {
            "standard": ("precision", "recall", "f1"),
            "conversational": ("precision_c", "recall_c", "f1c"),
        }.items():
            official = list(expected[kind][name].values())
            assert [scores[key] for key in keys] == pytest.approx(official, abs=1e-9)
