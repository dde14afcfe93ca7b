"""Writing a model's answers back into the dialogues that they are about."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from graphs.dialogue import Dialogue
from graphs.mentions import entities_and_pairs
from graphs.schema import Schema


class Prediction(NamedTuple):
    """The answer for one task on turn or pair number `item` of a dialogue.

    `fields` holds `predicted`, and whatever stands beside it, such as `probabilities`. Where all
    pairs are judged, `item` is head × entities + tail, and an unrelated pair has no fields.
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
    all_pairs = {task.name for task in schema.tasks if task.all_pairs}
    related: list[dict[int, dict[str, Any]]] = [{} for _ in dialogues]
    for dialogue, item, task, fields in predictions:
        if task in all_pairs:
            if fields:
                related[dialogue][item] = fields
        elif kinds[task] == "turn":
            for key, value in fields.items():
                records[dialogue]["turns"][item].setdefault(key, {})[task] = value
        else:
            holder = "relations" if kinds[task] == "relation" else "turns"
            records[dialogue][holder][item].update(fields)
    if all_pairs:
        for source, record, answers in zip(dialogues, records, related, strict=True):
            _add_pairs(source, record, answers)
    return records


def _add_pairs(
    dialogue: Dialogue, annotated: dict[str, Any], answers: dict[int, dict[str, Any]]
) -> None:
    """Answers the listed pairs in place, and appends the other pairs that were found related."""
    entities, pairs = entities_and_pairs(dialogue)
    if entities:
        annotated["entities"] = [entity.to_dict() for entity in entities]
    records = annotated.setdefault("relations", [])
    items = [head * len(entities) + tail for head, tail in pairs]
    for item in sorted(answers.keys() - set(items)):
        head, tail = (entities[number].name for number in divmod(item, len(entities)))
        gold: dict[str, Any] = {} if dialogue.relations is None else {"labels": []}
        records.append({"subject": head, "object": tail, **gold})
        items.append(item)
    for record, item in zip(records, items, strict=True):
        record["subject_entity"], record["object_entity"] = divmod(item, len(entities))
        record.update(answers.get(item, {"predicted": []}))
