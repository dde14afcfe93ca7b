"""From a corpus's files to its graphs: cold, cached, and at ten times DailyDialog's size.

    python -m benchmarks.data DATA

Times are the processor time of all threads. They leave out making the model.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from benchmarks.inputs import MINILM, recipe_options, write_copies
from datamodules.readers import read_corpus
from turngraph.config import ConfigReader, instantiate

RECIPES = (
    *("cogat/mastodon", "cogat/dailydialog-paper", "cogat/iemocap"),
    *("tucore_gcn/meld", "tucore_gcn/emorynlp", "tucore_gcn/dialogre"),
    *("geda/docred", "trade/multiwoz"),
)
WORD_ENCODED = ("cogat/dailydialog-paper", "trade/multiwoz")


def seconds_to_graphs(arguments: list[str]) -> float:
    reader = ConfigReader()
    reader.add_training()
    config = reader.read(arguments)
    start = time.process_time()
    data = instantiate(config["data"])
    schema = data.schema
    reading = time.process_time() - start
    model = instantiate(config["model"], schema)
    start = time.process_time()
    data.use(model.builder)
    data.setup("fit")
    data.train_dataloader(), data.val_dataloader(), data.test_dataloader()
    return reading + time.process_time() - start


def in_new_process(work: Callable, *arguments: Any) -> Any:
    """So that nothing is remembered from an earlier measurement."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def cold_and_cached(arguments: list[str]) -> str:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TURNGRAPH_CACHE"] = cache
        cold, cached = (in_new_process(seconds_to_graphs, arguments) for _ in range(2))
        size = sum(file.stat().st_size for file in Path(cache, "graphs").iterdir())
    return f"{cold:.1f} s | {cached:.1f} s | {size / 1e6:.0f} MB"


def time_and_memory(path: Path) -> tuple[float, float]:
    os.environ["TURNGRAPH_CACHE"] = str(path.with_suffix(".cache"))
    # The present size, as a new process inherits its parent's peak.
    before = psutil.Process().memory_info().rss / 2**20
    arguments = ["--config=cogat/custom", "--model.encoder=bilstm", f"--data.path={path}"]
    seconds = seconds_to_graphs(arguments)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10 - before


def growth(dailydialog: Path) -> None:
    train = read_corpus("dailydialog", dailydialog).splits["train"]
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "chats.jsonl")
            write_copies(train, copies, path)
            seconds, megabytes = in_new_process(time_and_memory, path)
        print(f"{copies} x DailyDialog as a dialogue file: {seconds:.1f} s, {megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=[*RECIPES, "growth"])
    options = parser.parse_args()
    print("| Recipe | Cold | Cached | Cache |\n|---|---|---|---|")
    for recipe in filter(options.only.__contains__, RECIPES):
        arguments = recipe_options(recipe, options.data)
        arguments += [] if recipe in WORD_ENCODED else [f"--model.encoder={MINILM}"]
        print(f"| {recipe} | {cold_and_cached(arguments)} |", flush=True)
    if "growth" in options.only:
        growth(options.data / "dailydialog" / "official")


if __name__ == "__main__":
    main()
