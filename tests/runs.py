"""Starting runs and reading their folders."""

import json
import socket
import subprocess
import sys
from pathlib import Path

from safetensors.torch import load_file

ROOT = Path(__file__).parents[1]
TRAIN_PY = str(ROOT / "train.py")
SMALL_COGAT = (
    *("fit", "--config=cogat/sample", "--model.hidden_size=16", "--model.embedding_size=16"),
    *("--data.batch_size=32", "--trainer.max_epochs=2", "--trainer.accelerator=cpu"),
)


def metrics_of(run):
    return json.loads((Path(run) / "metrics.json").read_bytes())


def predictions_of(run):
    return list(map(json.loads, (Path(run) / "predictions/test.jsonl").read_bytes().splitlines()))


def weights_of(run):
    return load_file(Path(run) / "model/model.safetensors")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start(*arguments, script=TRAIN_PY, **options):
    """The command in a process of its own."""
    line = [sys.executable, script, *map(str, arguments)]
    return subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, output[-4000:]
    return output
