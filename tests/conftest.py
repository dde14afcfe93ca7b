import functools
import os
from collections import namedtuple
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", GLOO_SOCKET_IFNAME="lo")
# Test models are too small for threads to help, and the tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

Finished = namedtuple("Finished", "status out err")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["TURNGRAPH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the real corpora (`data/`) and official outputs (`golden/`)."""
    if not os.environ.get("TURNGRAPH_TEST_DATA"):
        pytest.skip("TURNGRAPH_TEST_DATA is not set")
    return Path(os.environ["TURNGRAPH_TEST_DATA"])


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """Gives the folder of a tiny random model of an architecture, or a word encoder's name."""
    from tests.samples import make_tiny_encoder

    @functools.cache
    def folder(name):
        if name in ("bilstm", "bigru"):
            return name
        return make_tiny_encoder(name, tmp_path_factory.mktemp(name))

    return folder


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    torch.manual_seed(0)
    # TF32 would blur the comparisons with reference implementations.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield torch.device(request.param)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the real command in this process, from an empty folder; gives status and output."""
    from turngraph.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Finished(status, *capsys.readouterr())

    return run
