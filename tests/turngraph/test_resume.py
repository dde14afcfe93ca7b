"""However a run is stopped, the same command ends with the weights of an unbroken one."""

import errno
import os
import signal

import pytest
import pytorch_lightning as pl
import torch

from tests.every_method import DATA, tiny_fit
from tests.runs import ROOT, SMALL_COGAT, finish, metrics_of, start, weights_of
from turngraph.run_folder import RunFolder

THIS_MODULE = "tests.turngraph.test_resume"
# Eight batches an epoch, so that an accumulation of three leaves a short last step.
OPTIONS = (*SMALL_COGAT, "--trainer.accumulate_grad_batches=3", "--trainer.max_epochs=3")


class SendSignal(pl.Callback):
    def __init__(self, name: str, epoch: int, batch: int, rank: int = 0):
        self.number, self.place = signal.Signals[name], (epoch, batch, rank)

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        if (trainer.current_epoch, batch_idx, trainer.global_rank) == self.place:
            os.kill(os.getpid(), self.number)


class KillDuringThirdSave(pl.Callback):
    def on_train_start(self, trainer, pl_module):
        saves, save = iter(range(9)), torch.save

        def fatal_save(checkpoint, file):
            if next(saves) == 2:
                file.write(b"half a checkpoint")
                file.flush()
                os.kill(os.getpid(), signal.SIGKILL)
            save(checkpoint, file)

        torch.save = fatal_save


def callback(name, /, **arguments):
    return (
        f"--trainer.callbacks={[{'class_path': f'{THIS_MODULE}.{name}', 'init_args': arguments}]}"
    )


def assert_same_run(first, second):
    last = [torch.load(RunFolder(run).checkpoint)["state_dict"] for run in (first, second)]
    torch.testing.assert_close(*last, atol=0, rtol=0)
    torch.testing.assert_close(weights_of(first), weights_of(second), atol=0, rtol=0)
    assert metrics_of(first)["test/score"] == metrics_of(second)["test/score"]


@pytest.fixture
def unbroken(command, tmp_path):
    assert command(*OPTIONS, "--run_dir=unbroken").status == 0
    return tmp_path / "unbroken"


def test_a_run_stopped_again_and_again_ends_the_same(unbroken, command, tmp_path):
    stops = [
        ("SIGTERM", 0, 1),
        ("SIGUSR1", 0, 7),
        ("SIGINT", 1, 0),
        ("SIGTERM", 1, 5),
        ("SIGUSR2", 2, 7),
    ]
    for name, epoch, batch in stops:
        stop = callback("SendSignal", name=name, epoch=epoch, batch=batch)
        status, out, _ = command(*OPTIONS, "--run_dir=run", stop)
        assert (status, "Stopped at step" in out) == (128 + signal.Signals[name], True)
        assert not (tmp_path / "run/metrics.json").exists()
    assert command(*OPTIONS, "--run_dir=run").status == 0
    assert_same_run(tmp_path / "run", unbroken)


@pytest.mark.parametrize("method", DATA)
def test_every_method_resumes_exactly_and_can_start_another_run(
    method, command, tmp_path, tiny_encoder
):
    fit = [*tiny_fit(method, "bert", tmp_path, tiny_encoder), "--trainer.max_epochs=2"]
    stop = callback("SendSignal", name="SIGTERM", epoch=1, batch=0)
    assert command(*fit, "--run_dir=run", stop).status == 128 + signal.SIGTERM
    assert command(*fit, "--run_dir=run").status == command(*fit, "--run_dir=unbroken").status == 0
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")

    still = ("--model.learning_rate=0", "--model.encoder_learning_rate=0", "--seed_everything=1")
    assert command(*fit, *still, "--init_from=run", "--run_dir=next").status == 0
    torch.testing.assert_close(weights_of(tmp_path / "next"), weights_of(tmp_path / "run"))


def test_a_kill_in_the_middle_of_a_save_loses_nothing(unbroken, command, tmp_path):
    options = (*OPTIONS, "--run_dir", tmp_path / "run", "--checkpoint_minutes=0")
    finish(start(*options, callback("KillDuringThirdSave"), cwd=ROOT), -signal.SIGKILL)
    assert "Resuming" in command(*options).out
    assert_same_run(tmp_path / "run", unbroken)
    assert [file.name for file in (tmp_path / "run/checkpoints").iterdir()] == ["last.ckpt"]


def test_a_signal_to_one_rank_stops_both_and_they_resume(tmp_path):
    def run(name, *more, status=0):
        two = ("--config=hardware/cpu-ddp", "--data.batch_size=8", "--trainer.max_epochs=1")
        options = (*SMALL_COGAT, *two, "--run_dir", tmp_path / name, *more)
        return finish(start(*options, cwd=ROOT), status)

    stop = callback("SendSignal", name="SIGTERM", epoch=0, batch=3, rank=1)
    assert "Stopped at step 10" in run("run", stop, status=128 + signal.SIGTERM)
    run("run")
    run("unbroken")
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def test_a_full_disk_stops_the_run_and_keeps_the_checkpoint(unbroken, command, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = RunFolder(unbroken).checkpoint.read_bytes()
    monkeypatch.setattr(torch, "save", lambda checkpoint, file: no_space(file))
    status, _, err = command(*OPTIONS, "--run_dir", unbroken, "--trainer.max_epochs=4")
    assert (status, "No space left" in err) == (2, True)
    assert RunFolder(unbroken).checkpoint.read_bytes() == before


class PoisonGradient(pl.Callback):
    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        if trainer.global_step == 4:
            pl_module.classifiers[0].weight.grad.fill_(torch.nan)


@pytest.mark.parametrize("minutes", [0, 5])
def test_divergence_stops_the_run_before_it_is_saved(minutes, command, tmp_path):
    options = ("--run_dir=run", f"--checkpoint_minutes={minutes}", callback("PoisonGradient"))
    status, _, err = command(*OPTIONS, *options)
    assert (status, "Lower the learning rate" in err) == (2, True)
    checkpoint = RunFolder(tmp_path / "run").checkpoint
    assert checkpoint.exists() == (minutes == 0)
    if checkpoint.exists():
        assert all(each.isfinite().all() for each in torch.load(checkpoint)["state_dict"].values())


def test_two_jobs_cannot_write_one_folder(command, tmp_path):
    with RunFolder(tmp_path / "run").claimed():
        assert "Another job is writing" in command(*OPTIONS, "--run_dir=run").err
