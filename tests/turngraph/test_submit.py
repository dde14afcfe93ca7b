"""The script that `submit` writes, run by bash against stand-ins for Slurm's commands."""

import os
import subprocess

import pytest
import wandb
import yaml

from graphs.errors import TurngraphError
from turngraph.tracking import check_login

DRY = ("submit", "--config=cogat/sample", "--dry_run")


@pytest.mark.parametrize(("status", "requeued"), [(0, False), (1, False), (138, True)])
def test_each_array_task_runs_its_seed_and_requeues_only_on_the_signal(
    status, requeued, command, tmp_path
):
    folder = tmp_path / "a b;$(touch hacked)'"
    job = ("--nodes=2", "--gpus=4", "--seeds", 11, 2000, "--slurm.setup=[export READY=yes]")
    assert command(*DRY, *job, "--slurm.account=lab a", "--run_dir", folder).status == 0
    (script,), (config,) = folder.glob("*.sbatch"), folder.glob("*.yaml")
    for directive in ("--array=0-1", "--nodes=2", "--ntasks-per-node=4", '--account="lab a"'):
        assert f"#SBATCH {directive}\n" in script.read_text()
    trainer = yaml.safe_load(config.read_bytes())["trainer"]
    assert (trainer["devices"], trainer["num_nodes"]) == (4, 2)

    for name, body in {
        "srun": f'printf "%s\\n" $READY "$@"; exit {status}',
        "scontrol": "echo $@",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    env = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "SLURM_ARRAY_JOB_ID": "9",
        "SLURM_ARRAY_TASK_ID": "1",
    }
    done = subprocess.run(["bash", script], env=env, capture_output=True, text=True)
    words = done.stdout.splitlines()
    assert (done.returncode, words[0], "requeue 9_1" in words) == (status, "yes", requeued)
    given = words[words.index("--config") :][:6]
    assert given[1::2] == [str(config), "2000", str(folder / "seed-2000")]
    assert not (tmp_path / "hacked").exists()


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--data.path=nowhere", "does not exist"),
        ("--model.layers=1", "2 or more"),
        ("--slurm.partition=a\nrm -rf b", "on one line"),
        ("--slurm.partitoin=a", "--slurm.partition"),
    ],
)
def test_nothing_is_written_for_a_job_that_would_fail(option, complaint, command, tmp_path):
    status, _, err = command(*DRY, option)
    assert (status, complaint in err, list(tmp_path.iterdir())) == (2, True, [])


def test_an_online_job_needs_a_wandb_key(monkeypatch, tmp_path):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr(wandb, "init", None)
    check_login({"project": "trial", "offline": True})
    with pytest.raises(TurngraphError, match="wandb login"):
        check_login({"project": "trial", "offline": False})
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    check_login({"project": "trial", "offline": False})
