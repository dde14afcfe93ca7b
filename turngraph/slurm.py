"""The sbatch script of a job: one array task per seed, requeued when its time runs short."""

import re
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from graphs.errors import TurngraphError

SECONDS_FOR_LAST_RANK = 120


@dataclass
class SlurmSettings:
    """What to ask the cluster for.

    Args:
        partition: The partition to queue in.
        account: The account to charge.
        time: The limit of one stretch; the job is requeued until it is done.
        cpus_per_task: The cores for each process.
        cpu_tasks: The processes per node of a job without GPUs.
        memory: Per node, as in 64G.
        signal: What Slurm sends ahead of the time limit.
        warning_seconds: How far ahead; it must cover ten steps, a validation and a checkpoint.
        options: Further sbatch options, as in [--qos=long].
        setup: Shell lines to run first, such as `module load cuda`. They are run as written.
    """

    partition: str | None = None
    account: str | None = None
    time: str = "04:00:00"
    cpus_per_task: int = 4
    cpu_tasks: int = 1
    memory: str | None = None
    signal: Literal["USR1", "USR2"] = "USR1"
    warning_seconds: int = 180
    options: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)


def job_script(
    config: Path, name: str, seeds: list[int], nodes: int, gpus: int, slurm: SlurmSettings
) -> str:
    """The folder that holds `config` gets a run folder and a log for each seed."""
    folder = config.parent
    requests = {
        "job-name": name,
        "array": f"0-{len(seeds) - 1}",
        "nodes": nodes,
        "ntasks-per-node": gpus or slurm.cpu_tasks,
        "gres": f"gpu:{gpus}" if gpus else None,
        "cpus-per-task": slurm.cpus_per_task,
        "mem": slurm.memory,
        "partition": slurm.partition,
        "account": slurm.account,
        "time": slurm.time,
        "signal": f"{slurm.signal}@{slurm.warning_seconds}",
        "output": f"{str(folder).replace('%', '%%')}/slurm-%A_%a.log",
        "open-mode": "append",
    }
    options = [f"--{key}={value}" for key, value in requests.items() if value is not None]
    directives = [_directive(option) for option in [*options, "--requeue", *slurm.options]]
    return "\n".join(
        [
            "#!/bin/bash",
            *directives,
            "",
            *slurm.setup,
            f"cd {shlex.quote(str(Path.cwd()))} || exit",
            f"folder={shlex.quote(str(folder))}",
            f"seeds=({' '.join(map(str, seeds))})",
            "seed=${seeds[$SLURM_ARRAY_TASK_ID]}",
            "",
            f"srun --cpus-per-task={slurm.cpus_per_task} --kill-on-bad-exit=0 "
            f"--wait={SECONDS_FOR_LAST_RANK} \\",
            f'    {shlex.join(_command())} fit --config "$folder/{config.name}" \\',
            '    --seed_everything "$seed" --run_dir "$folder/seed-$seed"',
            "status=$?",
            "",
            "# This status means that the time limit is near. The same command resumes the run.",
            f"if [ $status -eq {128 + signal.Signals[f'SIG{slurm.signal}']} ]; then",
            '    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"',
            "fi",
            "exit $status",
            "",
        ]
    )


def _command() -> list[str]:
    """A checkout need not be installed; -P keeps a user's own `graphs/` from hiding ours."""
    root = Path(__file__).parents[1]
    in_checkout = (root / "pyproject.toml").exists()
    return [
        sys.executable,
        *([str(root / "train.py")] if in_checkout else ["-P", "-m", "turngraph"]),
    ]


def _directive(option: str) -> str:
    """sbatch splits these lines itself, and knows quotes but not all of the shell's rules."""
    name, equals, value = option.partition("=")
    if not re.fullmatch(r"--[\w-]+", name) or re.search(r'[\x00-\x1f"\\]', value):
        raise TurngraphError(
            f"Cannot pass {option!r} to sbatch. Write --name=value, on one line, with no double "
            "quote or backslash."
        )
    return f"#SBATCH {name}{equals}" + (
        value if shlex.quote(value) == value or not equals else f'"{value}"'
    )


def submit(script: Path) -> str:
    """The job's id."""
    try:
        done = subprocess.run(["sbatch", "--parsable", script], capture_output=True, text=True)
    except FileNotFoundError:
        raise TurngraphError(
            f"sbatch is not installed here. Submit {script} on a login node."
        ) from None
    if done.returncode:
        raise TurngraphError(f"sbatch refused {script}: {done.stderr}")
    return done.stdout.strip().partition(";")[0]
