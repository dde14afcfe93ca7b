"""GEDA's peak memory when it trains on a document of 100 entities.

python -m benchmarks.geda [--encoder NAME_OR_FOLDER]
"""

import argparse

import numpy as np
import torch

from benchmarks.timed_fit import peak_gigabytes
from graphs.dialogue import Dialogue, Entity, Mention, Relation, Turn
from graphs.schema import Schema, Task
from graphs.store import GraphStore
from lightning_modules.geda import GEDA
from lightning_modules.losses import combine

ENTITIES, SENTENCES, RELATIONS = 100, 50, 96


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    labels = tuple(f"P{number}" for number in range(RELATIONS))
    schema = Schema((Task("relation", "relation", labels, "docred_f1", all_pairs=True),))
    model, document = GEDA(schema, encoder=parser.parse_args().encoder), crowded_document()
    model.builder.fit([document])
    model.setup("fit")
    optimizer = model.to(device).configure_optimizers()
    batch = GraphStore.from_graphs([model.builder.build(document)]).batch([0]).to(device)
    for _ in range(2):
        combine(model.losses(batch, model(batch)), average=True, filler=False)[0].backward()
        optimizer.step()
        optimizer.zero_grad()
    print(f"Training on {ENTITIES} entities peaks at {peak_gigabytes(device):.2f} GB on {device}.")


if __name__ == "__main__":
    main()
