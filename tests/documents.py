"""Seeded nonsense in DocRED's file format, and noisy answers to it."""

import json
import random
from itertools import permutations

import torch

from datamodules.readers import read_corpus

NAMES = ["Ada", "ada", "Brill", "Cobb Hall", "Dunmow", "Esk", "Fen Mill", "Gray", "Hythe"]
FILLERS = ["near", "of", "founded", "left", "the", ","]
RELATIONS = {"P1": "lies in", "P22": "founded", "P300": "rivals"}


def document(title, entities, rng):
    sentences = [[rng.choice(FILLERS)] for _ in range(rng.randint(1, 5))]
    vertices = [[] for _ in range(entities)]
    for mentions in vertices:
        for name in rng.sample(NAMES, rng.randint(1, 2)):
            number = rng.randrange(len(sentences))
            span = [len(sentences[number]), len(sentences[number]) + len(name.split())]
            sentences[number] += [*name.split(), rng.choice(FILLERS)]
            mentions.append({"name": name, "sent_id": number, "pos": span, "type": name[0]})
    labels = [
        {
            "h": h,
            "t": t,
            "r": r,
            "evidence": [n for n in range(len(sentences)) if rng.random() < 0.4],
        }
        for h, t in permutations(range(entities), 2)
        for r in RELATIONS
        if rng.random() < 0.15
    ]
    return {"title": title, "sents": sentences, "vertexSet": vertices, "labels": labels}


def documents(sizes, seed):
    rng = random.Random(seed)
    return [document(f"Text {seed}.{number}", size, rng) for number, size in enumerate(sizes)]


def written(folder, **files):
    """Writes each keyword as a JSON file, and reads the folder as DocRED."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return read_corpus("docred", folder, as_released=True)


def noisy_answers(dialogues, labels, seed):
    """Logits [pairs, relations] that lean towards the truth, and random evidence [pairs, turns]."""
    rng, longest = random.Random(seed), max(len(each.turns) for each in dialogues)
    logits, supports = [], []
    for dialogue in dialogues:
        gold = {
            (each.subject_entity, each.object_entity): each.labels for each in dialogue.relations
        }
        for pair in permutations(range(len(dialogue.entities)), 2):
            logits.append([rng.gauss(0 if r in gold.get(pair, []) else -3, 2) for r in labels])
            supports.append(
                [n < len(dialogue.turns) and rng.random() < 0.5 for n in range(longest)]
            )
    return torch.tensor(logits), torch.tensor(supports)
