import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", GLOO_SOCKET_IFNAME="lo")

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["TURNGRAPH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the real corpora (`data/`) and official outputs (`golden/`)."""
    if not os.environ.get("TURNGRAPH_TEST_DATA"):
        pytest.skip("TURNGRAPH_TEST_DATA is not set")
    return Path(os.environ["TURNGRAPH_TEST_DATA"])
