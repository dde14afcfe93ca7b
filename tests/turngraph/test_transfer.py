import json
import logging
from types import SimpleNamespace

import pytest
import torch

import turngraph
from graphs.errors import TurngraphError
from graphs.schema import Schema, Task
from lightning_modules import TRADE, Baseline, CoGAT
from lightning_modules.model_folder import ModelFolder
from lightning_modules.plateau import HalveOnPlateau
from tests.samples import CHATS, SMALL, TURN_TASKS, write_dialogues
from tests.states import BOOKINGS, SLOTS, STATE_TASK, TINY
from turngraph import checks
from turngraph.transfer import model_starting_from

ACT, MOOD = TURN_TASKS.tasks


@pytest.fixture
def continued(tmp_path, caplog, monkeypatch):
    """Saves a model, starts another from it, and gives both models' logits."""
    monkeypatch.setattr(logging.getLogger("turngraph"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("turngraph"), "propagate", True)
    caplog.set_level(logging.INFO, "turngraph")

    def run(source, dialogues, *tasks, method=None, **settings):
        source = checks.prepared(source, dialogues)
        ModelFolder(tmp_path / "model").save(source)
        class_path = f"lightning_modules.{method or type(source).__name__}"
        section = {"class_path": class_path, "init_args": settings}
        model = checks.prepared(
            model_starting_from(tmp_path, section, Schema(tasks)), dialogues[:1]
        )
        return [each(checks.batch_of(each, dialogues)).logits for each in (source, model)]

    return run


def test_reordered_tasks_and_labels_keep_their_meaning(continued, caplog):
    fewer = Task("mood", "turn", ("good", "bad"), "accuracy")
    old, new = continued(CoGAT(TURN_TASKS, **SMALL), CHATS, fewer, ACT, encoder="bigru")
    torch.testing.assert_close(new, old)
    assert "New: nothing" in caplog.text and "encoder is bilstm" in caplog.text


def test_one_task_of_two_takes_its_own_head_and_grows_it(continued, caplog):
    more = Task("mood", "turn", ("angry", "bad", "good"), "accuracy")
    old, new = continued(Baseline(TURN_TASKS, **SMALL), CHATS, more)
    torch.testing.assert_close(new["mood"][:, :3], old["mood"])
    assert new["mood"].size(1) == 4 and "mood's angry" in caplog.text


def test_a_new_task_of_the_same_size_gets_a_new_head(continued, caplog):
    topic = Task("topic", "turn", ("a", "b", "c"), "accuracy")
    old, new = continued(Baseline(TURN_TASKS, **SMALL), CHATS, MOOD, topic)
    torch.testing.assert_close(new["mood"], old["mood"])
    assert not torch.allclose(new["topic"], old["act"])
    assert "the task topic; the weights of heads.0." in caplog.text


@pytest.mark.parametrize("encoder", ["bigru", "bert"])
def test_new_slots_leave_the_old_ones_as_they_were(encoder, tiny_encoder, continued):
    source = TRADE(STATE_TASK, **{**TINY, "encoder": tiny_encoder(encoder)})
    more = Task("state", "state", ("bus-stop", "hotel-area", "taxi-to"), "joint_accuracy")
    old, new = continued(source, BOOKINGS, more)
    assert new["state"].size(1) == len(SLOTS) + 2
    torch.testing.assert_close(new["state"][:, : len(SLOTS)], old["state"])


def test_mismatches_are_refused(continued, tmp_path):
    with pytest.raises(TurngraphError, match="no trained model"):
        model_starting_from(tmp_path, {}, TURN_TASKS)
    with pytest.raises(TurngraphError, match="is a CoGAT, not a Baseline"):
        continued(CoGAT(TURN_TASKS, **SMALL), CHATS, ACT, method="Baseline")
    with pytest.raises(TurngraphError, match=r"had --model\.heads 8"):
        continued(CoGAT(TURN_TASKS, **SMALL), CHATS, ACT, MOOD, heads=2)


def test_rates_halve_after_two_validations_without_a_gain():
    group, plateau, rates = {"lr": 1.0}, HalveOnPlateau(), []
    trainer = SimpleNamespace(state=SimpleNamespace(fn="fit"), sanity_checking=False)
    trainer.optimizers = [SimpleNamespace(param_groups=[group])]
    for score in [0.2, 0.1, 0.3, *[0.3] * 10]:
        plateau.on_validation_end(trainer, SimpleNamespace(scores={"val/score": score}))
        rates.append(group["lr"])
    assert rates[::2] == pytest.approx([1, 1, 0.5, 0.25, 0.125, 0.1, 0.1])


def test_zero_shot_and_few_shot_through_the_command(command, tmp_path):
    for split in ("train", "val", "test"):
        write_dialogues(tmp_path / "data" / f"{split}.jsonl", BOOKINGS)
    fit = [
        "fit",
        "--config=trade/custom",
        "--data.path=data",
        "--trainer.enable_progress_bar=false",
    ]
    fit += [f"--model.{name}={value}" for name, value in TINY.items()]
    fit += ["--model.learning_rate=0.03", "--model.word_dropout=0", "--data.batch_size=1"]

    def train(name, epochs, *options):
        extent = [f"--trainer.{key}={epochs}" for key in ("max_epochs", "check_val_every_n_epoch")]
        finished = command(*fit, f"--run_dir={name}", *extent, *options)
        assert finished.status == 0, finished.err
        assert "other_domains/empty_joint_accuracy" in finished.out
        return json.loads((tmp_path / name / "metrics.json").read_text())

    source = train("source", 30, "--data.exclude_domains=[taxi]")
    assert source["test/state/joint_accuracy"] == 1
    assert command("test", "source", "--data.domains=[taxi]", "--output=zero.json").status == 0
    zero_shot = json.loads((tmp_path / "zero.json").read_text())
    assert zero_shot["test/state/empty_joint_accuracy"] == 0.5
    assert zero_shot["test/score"] == source["test/state/other_domains/joint_accuracy"]

    def old_loss(run):
        model = turngraph.load(run)
        batch = checks.batch_of(model, BOOKINGS[:2])
        batch.y[:, 2:] = -1
        return model.losses(batch, model(batch))["gate"].total

    for way in ("naive", "ewc", "gem"):
        options = ["--init_from=source", "--data.domains=[taxi]", "--model.gem_fraction=1"]
        train(way, 8, *options, f"--model.retention={way}", "--model.ewc_weight=1e6")
    assert max(old_loss("ewc"), old_loss("gem")) < old_loss("naive")
