"""Start-up time, the latency of one dialogue, and bulk prediction beside the test loop.

python -m benchmarks.predict RUN [--dialogues 2000]

RUN is a model that labels turns, such as that of `turngraph fit --config cogat/sample`.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice

import pytorch_lightning as pl
import torch
from msgspec.structs import replace

import turngraph
from datamodules import Corpus, DialogueDataModule, SampleDataModule
from graphs.dialogue import Dialogue
from graphs.schema import Schema
from turngraph.scoring import score_test_split
from turngraph.trainer import precision_for, quieten_lightning


class Given(DialogueDataModule):
    def __init__(self, schema: Schema, dialogues: list[Dialogue]) -> None:
        super().__init__()
        self.given = Corpus("given", schema, {"test": dialogues})

    def read(self) -> Corpus:
        return self.given


def median_seconds(repeats: int, *jobs: Callable[[], object]) -> list[float]:
    """The jobs take turns, after a round that warms them up."""
    rounds = []
    for _ in range(repeats + 1):
        rounds.append([])
        for job in jobs:
            start = time.perf_counter()
            job()
            rounds[-1].append(time.perf_counter() - start)
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--dialogues", type=int, default=2000)
    options = parser.parse_args()
    quieten_lightning()

    for words in (["--help"], ["list"], ["predict", "--help"]):
        line = [sys.executable, "-m", "turngraph", *words]
        (seconds,) = median_seconds(
            5, lambda line=line: subprocess.run(line, check=True, capture_output=True)
        )
        print(f"turngraph {' '.join(words)}: {seconds:.2f} s")

    model, sample = turngraph.load(options.run), SampleDataModule().dialogues("train")
    ten_turns = [(turn.speaker, turn.text) for each in sample[:10] for turn in each.turns][:10]
    (seconds,) = median_seconds(100, lambda: model.predict([ten_turns]))
    print(f"One ten-turn dialogue, {torch.get_num_threads()} CPU thread(s): {1e3 * seconds:.1f} ms")

    repeated = islice(cycle(sample), options.dialogues)
    dialogues = [replace(each, id=str(number)) for number, each in enumerate(repeated)]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    cached = Given(model.schema, dialogues)

    def test_loop(data: DialogueDataModule) -> None:
        precision = precision_for(model, device)
        trainer = pl.Trainer(
            accelerator=device,
            devices=1,
            precision=precision,
            logger=False,
            enable_progress_bar=False,
            enable_checkpointing=False,
        )
        score_test_split(trainer, model, data)

    def test_loop_from_text() -> None:
        with tempfile.TemporaryDirectory() as empty:
            os.environ["TURNGRAPH_CACHE"] = empty
            test_loop(Given(model.schema, dialogues))

    with tempfile.TemporaryDirectory() as cache:
        os.environ["TURNGRAPH_CACHE"] = cache
        predicting, *testing = median_seconds(
            3,
            lambda: model.to(device).predict(dialogues),
            lambda: test_loop(cached),
            test_loop_from_text,
        )
    turns = sum(len(each.turns) for each in dialogues)
    print(f"predict, from text, on {device}: {turns / predicting:,.0f} turns/s")
    for name, seconds in zip(("graphs already built", "from text"), testing, strict=True):
        ratio = seconds / predicting
        print(f"test loop, {name}: {turns / seconds:,.0f} turns/s; predict is {ratio:.2f}x that")


if __name__ == "__main__":
    main()
