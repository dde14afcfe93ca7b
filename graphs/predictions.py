"""Writing a model's answers back into the dialogues that they are about."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from graphs.dialogue import Dialogue
from graphs.schema import Schema


class Prediction(NamedTuple):
    """The answer for one task on turn or pair number `item` of a dialogue.

    `fields` holds `predicted`, and whatever stands beside it, such as `probabilities`.
    """

    dialogue: int
    item: int
    task: str
    fields: dict[str, Any]


def annotate(
    dialogues: Sequence[Dialogue], predictions: Iterable[Prediction], schema: Schema
) -> list[dict[str, Any]]:
    """The dialogues in file form, in their order, with each answer shaped like its gold key."""
    records = [dialogue.to_dict() for dialogue in dialogues]
    kinds = {task.name: task.kind for task in schema.tasks}
    for dialogue, item, task, fields in predictions:
        if kinds[task] == "turn":
            for key, value in fields.items():
                records[dialogue]["turns"][item].setdefault(key, {})[task] = value
        else:
            holder = "relations" if kinds[task] == "relation" else "turns"
            records[dialogue][holder][item].update(fields)
    return records
