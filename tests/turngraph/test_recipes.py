"""Every recipe takes a step on the start of its real corpus, with a tiny encoder."""

import copy
import functools

import pytest
import yaml
from msgspec.structs import replace

from benchmarks.inputs import EDITIONS
from datamodules.readers import read_corpus
from tests.ckcl_samples import write_atomic
from tests.runs import metrics_of
from turngraph.recipes import recipes

PAIRINGS = [name for name in recipes() if name.partition("/")[2].removesuffix("-paper") in EDITIONS]


@functools.cache
def opening_of(name, shared):
    corpus = read_corpus(name, shared / "data" / name / EDITIONS[name])
    shortest = {
        split: sorted(filter(corpus.is_labelled, part[:50]), key=lambda each: len(each.turns))[:2]
        for split, part in corpus.splits.items()
    }
    return replace(corpus, splits={**shortest, "test": shortest["val"]})


@pytest.mark.parametrize("recipe", PAIRINGS)
def test_recipe_trains_and_scores(recipe, command, shared, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "datamodules.corpora.read_corpus",
        lambda name, *_, **__: copy.deepcopy(opening_of(name, shared)),
    )
    small = [
        "--trainer.max_epochs=1",
        "--trainer.limit_train_batches=1",
        "--trainer.accelerator=cpu",
    ]
    if "/" in yaml.safe_load(recipes()[recipe].read_bytes())["model"]["init_args"]["encoder"]:
        small.append(f"--model.encoder={tiny_encoder('roberta')}")
    if recipe.startswith("ckcl"):
        knowledge = write_atomic(tmp_path / "atomic")
        small += [f"--model.knowledge={knowledge}", f"--model.retriever={tiny_encoder('bert')}"]
        small.append("--model.encoder_epochs=0")
    status, _, err = command("fit", "--config", recipe, "--run_dir=run", *small)
    assert status == 0, err
    scores = metrics_of(tmp_path / "run")
    assert scores["test/score"] == pytest.approx(scores["val/score"])
