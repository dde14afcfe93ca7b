import json
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import turngraph
from lightning_modules.base import DialogueModule
from lightning_modules.frozen import FrozenReaders
from tests.ckcl_samples import SMALL_CKCL, write_atomic
from tests.samples import CHATS, write_dialogues
from turngraph.checks import batch_of


@pytest.fixture
def options(tmp_path, tiny_encoder):
    for split in ("train", "val", "test"):
        write_dialogues(tmp_path / f"chats/{split}.jsonl", CHATS)
    model = {
        **SMALL_CKCL,
        "encoder": "bigru",
        "knowledge": write_atomic(tmp_path / "atomic"),
        "retriever": tiny_encoder("bert"),
        "encoder_epochs": 2,
        "encoder_batch_size": 2,
        "recurrent_dropout": 0.2,
    }
    return [
        *("--config=ckcl/custom", f"--data.path={tmp_path / 'chats'}", "--data.batch_size=3"),
        *("--trainer.max_epochs=2", "--trainer.accelerator=cpu"),
        *(f"--model.{name}={value}" for name, value in model.items()),
    ]


def weights(run):
    return load_file(Path(run, "model/model.safetensors"))


def encoder_weights(run):
    return {name: each for name, each in weights(run).items() if name.startswith("encoder.")}


def test_one_command_goes_from_text_to_a_model_that_stands_alone(command, options, tmp_path):
    assert command("prepare", *options).status == 0
    assert command("fit", *options, "--run_dir", "run").status == 0
    torch.testing.assert_close(encoder_weights("run"), encoder_weights("run/encoder"))
    checkpoint = torch.load("run/checkpoints/last.ckpt")
    assert not any(name.startswith("encoder.") for name in checkpoint["state_dict"])
    logged = next(Path("run/logs").rglob("metrics.csv")).read_text()
    for name in ("mood_scl", "context_cl", "knowledge_cl", "context_independent"):
        assert f"train/loss/{name}" in logged

    lines = Path("run/predictions/test.jsonl").read_text().splitlines()
    shutil.move("run/model", "moved")
    for folder in ("run", "atomic"):
        shutil.rmtree(folder)
    model = turngraph.load("moved")
    train = model.turns(batch_of(model, CHATS))
    assert train.text.mean(0).abs().max() < 1e-4
    assert train.text.std(0, correction=0).tolist() == pytest.approx([1] * 16, abs=1e-3)
    answers = model.predict(CHATS)
    for ours, theirs in zip(answers, map(json.loads, lines), strict=True):
        for turn, expected in zip(ours["turns"], theirs["turns"], strict=True):
            close = pytest.approx(expected["probabilities"]["mood"], abs=1e-3)
            assert turn["probabilities"]["mood"] == close


def test_the_same_command_resumes_in_either_stage(command, options, monkeypatch):
    assert command("fit", *options, "--run_dir", "whole").status == 0
    training_step, steps = DialogueModule.training_step, []

    def interrupted(self, *arguments):
        steps.append(type(self).__name__)
        if len(steps) in (3, 5):
            os.kill(os.getpid(), signal.SIGTERM)
        return training_step(self, *arguments)

    monkeypatch.setattr(DialogueModule, "training_step", interrupted)
    assert command("fit", *options).status == 143
    (stopped,) = Path("runs").glob("**/encoder/model")
    refused = command("fit", *options, "--model.encoder", stopped.parent)
    assert "has not finished" in refused.err
    assert [command("fit", *options).status for _ in range(2)] == [143, 0]
    assert steps == ["Baseline"] * 4 + ["CKCL"] * 4
    torch.testing.assert_close(weights(stopped.parents[1]), weights("whole"), atol=0, rtol=0)


def test_a_finished_run_stands_in_and_its_vectors_are_cached(command, options, monkeypatch):
    assert command("fit", *options, "--run_dir", "first").status == 0
    monkeypatch.delattr(FrozenReaders, "text")
    monkeypatch.delattr(FrozenReaders, "knowledge")
    other = ["--model.encoder=first/encoder", "--model.context_weight=0", "--seed_everything=1"]
    assert command("fit", *options, *other, "--run_dir", "second").status == 0
    assert not Path("second/encoder").exists()
    torch.testing.assert_close(encoder_weights("second"), encoder_weights("first"))


def test_a_checkpoint_refuses_another_encoder(command, options):
    base = ["--config=baseline/custom", options[1], "--model.encoder=bigru", "--run_dir=base"]
    second = [*options, "--model.encoder=base", "--run_dir=run"]
    results = []
    for seed in (1, 2):
        shutil.rmtree("base", ignore_errors=True)
        command("fit", *base, "--trainer.max_epochs=1", "--seed_everything", seed)
        results.append(command("fit", *second))
    assert results[0].status == 0
    assert "weights have changed" in results[1].err
