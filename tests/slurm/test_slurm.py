"""`turngraph submit` on a real, private Slurm. `make test-slurm` runs this on loopback alone."""

import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import torch

from tests.runs import ROOT, SMALL_COGAT, metrics_of, weights_of

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.sock,cred_expire=10
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=trial Nodes=ALL Default=YES State=UP
"""
# Holds a rank still in mid-epoch, the first time, until the test has sent its signal.
PAUSE = """
import pathlib, time
import pytorch_lightning as pl

class Pause(pl.Callback):
    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        folder = pathlib.Path(trainer.default_root_dir)
        if trainer.global_step == 3 and trainer.is_global_zero and folder.name == "seed-5":
            (folder / "paused").touch()
            while not (folder / "go").exists():
                time.sleep(0.1)
"""


def output_of(*line):
    return subprocess.run(line, capture_output=True, text=True).stdout


def wait_until(happened, folder, seconds=300):
    deadline = time.monotonic() + seconds
    while not happened():
        assert time.monotonic() < deadline, [log.read_text() for log in folder.glob("*.log")]
        time.sleep(0.5)


@pytest.fixture
def cluster(monkeypatch):
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        pytest.fail("Run this through `make test-slurm`, which gives it a network of its own.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        for part in ("state", "spool"):
            (folder / part).mkdir()
        (folder / "slurm.conf").write_text(CONFIGURATION.format(host="localhost", folder=folder))
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
        subprocess.run(["mungekey", "-c", "-k", folder / "key"], check=True)
        munge = {
            "key-file": "key",
            "socket": "munge.sock",
            "pid-file": "m.pid",
            "seed-file": "seed",
        }
        daemons = []
        with (folder / "daemons.log").open("w") as log:

            def launch(*line):
                daemons.append(subprocess.Popen(line, stdout=log, stderr=log))

            try:
                launch("munged", "-F", *(f"--{key}={folder / file}" for key, file in munge.items()))
                wait_until((folder / "munge.sock").exists, folder, 30)
                launch("slurmctld", "-D")
                launch("slurmd", "-D")
                wait_until(lambda: "idle" in output_of("sinfo", "-h", "-o", "%t"), folder, 60)
                yield
            finally:
                output_of("scancel", "--user=root")
                for daemon in reversed(daemons):
                    daemon.terminate()
                    daemon.wait()


def test_a_signalled_job_is_requeued_and_ends_like_an_unbroken_one(
    cluster, command, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")]))
    (tmp_path / "pause.py").write_text(PAUSE)
    recipe = [*SMALL_COGAT[1:], "--data.batch_size=8", "--trainer.max_epochs=1", "--seeds", 5]
    job = ["--gpus=0", "--slurm.cpu_tasks=2", "--slurm.cpus_per_task=1", "--slurm.partition=trial"]
    folder = tmp_path / "it's a $job"
    watched = ["--trainer.callbacks=[pause.Pause]", "--wandb.project=trial", "--wandb.offline=true"]
    out = command("submit", *recipe, *job, *watched, "--run_dir", folder).out
    job_id, run = out.partition("Queued job ")[2].partition(".")[0], folder / "seed-5"
    assert command("submit", *recipe, *job, "--run_dir=unbroken").status == 0

    wait_until((run / "paused").exists, folder)
    subprocess.run(["scancel", "--signal=USR1", job_id], check=True)
    time.sleep(1)
    (run / "go").touch()
    wait_until(lambda: "PENDING" in output_of("squeue", "-h", "-j", job_id, "-o", "%T"), folder)
    assert not (run / "metrics.json").exists()
    subprocess.run(["scontrol", "update", f"JobId={job_id}", "StartTime=now"], check=True)
    wait_until(lambda: not output_of("squeue", "-h"), folder)

    (log,) = folder.glob("slurm-*.log")
    assert "JobState=COMPLETED" in output_of("scontrol", "show", "job", job_id), log.read_text()
    assert "Stopped at step 10" in log.read_text()
    assert "Resuming" in log.read_text()
    unbroken = tmp_path / "unbroken/seed-5"
    torch.testing.assert_close(weights_of(run), weights_of(unbroken), atol=0, rtol=0)
    assert metrics_of(run)["test/score"] == metrics_of(unbroken)["test/score"]
    first, second = (each.name.rpartition("-")[2] for each in run.glob("wandb/offline-run-*"))
    assert first == second
