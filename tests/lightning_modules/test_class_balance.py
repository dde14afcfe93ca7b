"""`class_balance`, against the optimum that logit adjustment has in theory."""

from statistics import geometric_mean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Data

from graphs.schema import Task
from lightning_modules.readouts.turn import OneVersusRestReadout, TurnReadout
from lightning_modules.readouts.weighted import WeightedTurnReadout
from tests.runs import predictions_of
from tests.samples import chat, write_dialogues


def task_of(counts):
    return Task("t", "turn", tuple(map(str, range(len(counts)))), "accuracy")


def weighted(task, column):
    return WeightedTurnReadout(task, column, "equal", in_loss=True)


@pytest.mark.parametrize("make", [TurnReadout, weighted])
@given(counts=st.lists(st.integers(1, 40), min_size=2, max_size=6), strength=st.floats(0, 1))
def test_the_loss_is_least_at_flattened_frequencies(make, counts, strength):
    readout = make(task_of(counts), 0)
    readout.balance(counts, strength)
    gold = torch.repeat_interleave(torch.tensor(counts))
    best = ((1 - strength) * torch.tensor(counts).log()).requires_grad_()
    readout.loss(best.expand(len(gold), -1), Data(y=gold[:, None])).total.backward()
    assert best.grad.abs().max() < 1e-3


@given(counts=st.lists(st.integers(1, 40), min_size=2, max_size=6), strength=st.floats(0, 1))
def test_one_versus_rest_learns_odds_that_discount_frequent_classes(counts, strength):
    readout = OneVersusRestReadout(task_of(counts), 0)
    readout.balance(counts, strength)
    gold = torch.repeat_interleave(torch.tensor(counts))
    odds = [n / (sum(counts) - n) / (n / geometric_mean(counts)) ** strength for n in counts]
    best = torch.tensor(odds).log().requires_grad_()
    readout.loss(best.expand(len(gold), -1), Data(y=gold[:, None])).total.backward()
    assert best.grad.abs().max() < 1e-3


@pytest.mark.parametrize(("strength", "rare_share"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_turns_that_all_look_alike_get_those_frequencies(command, tmp_path, strength, rare_share):
    turns = [("Ann", "Hm.", "tell", "flat")] * 9 + [("Ann", "Hm.", "ask", "bad")]
    for split in ("train", "val", "test"):
        write_dialogues(tmp_path / "data" / f"{split}.jsonl", [chat(split, *turns)])
    options = {
        "model": "baseline",
        "data": "custom",
        "data.path": "data",
        "model.hidden_size": 8,
        "model.dropout": 0,
        "model.learning_rate": 0.03,
        "model.schedule": "linear",
        "model.class_balance": strength,
        "trainer.max_epochs": 60,
        "trainer.check_val_every_n_epoch": 60,
        "run_dir": "run",
    }
    assert command("fit", *(f"--{key}={value}" for key, value in options.items())).status == 0
    (answer,) = predictions_of(tmp_path / "run")
    assert answer["turns"][0]["probabilities"]["act"]["ask"] == pytest.approx(rare_share, abs=0.03)
