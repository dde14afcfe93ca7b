"""What a corpus holds: counts, label shares, lengths and dialogues that occur more than once."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from datamodules.readers.custom_tasks import labels_of
from graphs.dialogue import Dialogue
from graphs.schema import Schema, Task


def counts(dialogues: Sequence[Dialogue], schema: Schema) -> dict[str, int]:
    turns = [turn for dialogue in dialogues for turn in dialogue.turns]
    found = {"dialogues": len(dialogues), "turns": len(turns)}
    for task in schema.tasks:
        if task.kind == "relation":
            found["entities"] = sum(len(dialogue.entities) for dialogue in dialogues)
            found["listed pairs"] = sum(len(dialogue.relations or ()) for dialogue in dialogues)
            found["relation labels"] = label_counts(dialogues, task).total()
        elif task.kind == "state":
            found["turns with a state"] = sum(turn.state is not None for turn in turns)
        else:
            found[f"turns with {task.name}"] = label_counts(dialogues, task).total()
    return found


def label_counts(dialogues: Sequence[Dialogue], task: Task) -> Counter[str]:
    return Counter(labels_of(task, dialogues))


def lengths(dialogues: Sequence[Dialogue]) -> dict[str, tuple[float, int]]:
    """The median and the largest of each length."""
    texts = [turn.text for dialogue in dialogues for turn in dialogue.turns]
    measured = {
        "turns a dialogue": [len(dialogue.turns) for dialogue in dialogues],
        "speakers a dialogue": [
            len({name for names in dialogue.voices() for name in names}) for dialogue in dialogues
        ],
        "words a turn": [len(text.split()) for text in texts],
        "characters a turn": [len(text) for text in texts],
    }
    return {
        name: (median(values or [0]), max(values, default=0)) for name, values in measured.items()
    }


def wording(dialogue: Dialogue) -> tuple[str, ...]:
    return tuple(turn.text for turn in dialogue.turns)


def repeats(splits: dict[str, list[Dialogue]]) -> dict[tuple[str, str], int]:
    """How many dialogues of a split occur word for word in an earlier split, or earlier in it."""
    texts = {split: list(map(wording, dialogues)) for split, dialogues in splits.items()}
    seen: dict[str, set[tuple[str, ...]]] = {}
    found = {}
    for split, own in texts.items():
        for earlier, known in seen.items():
            found[split, earlier] = sum(text in known for text in own)
        seen[split] = set(own)
        found[split, split] = len(own) - len(seen[split])
    return found
