"""GEDA against TUCORE-GCN on DialogRE with one encoder, and its memory on a large document.

    python benchmarks/geda.py --data PATH [--encoder NAME_OR_FOLDER] [--dialogues N]

Both methods train on the same dialogues, at their recipes' batch sizes.
"""

import argparse
import resource
import time
from collections.abc import Sequence

import numpy as np
import torch

from datamodules.loaders import TrainingLoader
from datamodules.readers import read_corpus
from graphs.dialogue import Dialogue, Entity, Mention, Relation, Turn
from graphs.schema import Schema, Task
from graphs.store import GraphStore
from lightning_modules.base import DialogueModule
from lightning_modules.geda import GEDA
from lightning_modules.losses import combine
from lightning_modules.optimisation import adamw
from lightning_modules.tucore_gcn import TucoreGCN

BATCH_SIZES = {GEDA: 8, TucoreGCN: 12}
ENTITIES, SENTENCES, RELATIONS = 100, 50, 96


class Training:
    """Epochs of a new model, with batching, transfer and the optimiser's step included."""

    def __init__(
        self, model: DialogueModule, train: Sequence[Dialogue], device: torch.device
    ) -> None:
        model.builder.fit(train)
        model.setup("fit")
        self.model, self.device = model.to(device).train(), device
        self.store = GraphStore.from_graphs(map(model.builder.build, train))
        self.optimizer = adamw(model, 1e-5, 0.01, {})

    def seconds(self, batch_size: int, steps: int | None = None) -> float:
        loader = TrainingLoader(self.store, batch_size, seed=0, current_epoch=lambda: 0)
        bf16 = self.model.encoder.gains_from_bf16(self.device)
        start = self._clock()
        for _, batch in zip(range(steps or len(loader)), loader, strict=False):
            batch = batch.to(self.device)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=bf16):
                loss, _ = combine(self.model.losses(batch, self.model(batch)), True, filler=False)
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
        return self._clock() - start

    def _clock(self) -> float:
        if self.device.type == "cpu":
            return time.process_time()
        torch.cuda.synchronize()
        return time.perf_counter()


def crowded_document() -> Dialogue:
    """Every entity is named twice, in sentences of about 20 tokens."""
    entities = [Entity(f"Town {number}") for number in range(ENTITIES)]
    turns = []
    for turn, named in enumerate(
        np.random.default_rng(0).permutation(2 * ENTITIES).reshape(SENTENCES, -1)
    ):
        text = "The road joins"
        for entity in (entities[number % ENTITIES] for number in named):
            text += f" and then {entity.name}"
            entity.mentions.append(Mention(turn, len(text) - len(entity.name), len(text)))
        turns.append(Turn(text))
    fact = Relation("Town 0", "Town 1", ["P0"], evidence={"P0": [0]})
    return Dialogue(turns, "crowded", entities, [fact])


def peak_gigabytes(encoder: str, device: torch.device) -> float:
    """All that CUDA reserved; on CPU, the whole process. Weights and optimiser are included."""
    labels = tuple(f"P{number}" for number in range(RELATIONS))
    schema = Schema((Task("relation", "relation", labels, "docred_f1", all_pairs=True),))
    training = Training(GEDA(schema, encoder=encoder), [crowded_document()], device)
    for _ in range(2):
        training.seconds(batch_size=1)
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="DialogRE's folder; downloaded if left out.")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--dialogues", type=int, help="A random sample of train; all by default.")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    device = torch.device(options.device)
    torch.manual_seed(0)

    peak = peak_gigabytes(options.encoder, device)
    print(f"Training on a document of {ENTITIES} entities peaks at {peak:.2f} GB on {device}.")

    corpus = read_corpus("dialogre", options.data)
    train = corpus.splits["train"]
    train = [
        train[n] for n in np.random.default_rng(0).permutation(len(train))[: options.dialogues]
    ]
    seconds = {}
    for method, batch_size in BATCH_SIZES.items():
        training = Training(method(corpus.schema, encoder=options.encoder), train, device)
        training.seconds(batch_size, steps=10 if device.type == "cuda" else 1)
        seconds[method] = training.seconds(batch_size)
        tokens = len(training.store.arrays["values/tokens"])
        print(
            f"{method.__name__}: {len(train)} dialogues, {tokens:,} tokens, {seconds[method]:.2f} s"
        )
    print(f"GEDA's epoch is {seconds[TucoreGCN] / seconds[GEDA]:.1f} times as fast.")


if __name__ == "__main__":
    main()
