"""Writing a model's answers back into the dialogues that they are about."""

from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import Any, NamedTuple

from msgspec.structs import replace

from graphs.dialogue import Dialogue, Entity, Relation
from graphs.errors import TurngraphError
from graphs.mentions import entities_and_pairs, same_name
from graphs.schema import Schema

# Their ordered pairs number about ten thousand, and a method may encode the text for each.
MOST_PAIRED_NAMES = 100


class Prediction(NamedTuple):
    """The answer for one task on turn or pair number `item` of a dialogue.

    `fields` holds `predicted`, and whatever stands beside it, such as `probabilities`. Where all
    pairs are judged, `item` is head × entities + tail, and an unrelated pair has no fields.
    """

    dialogue: int
    item: int
    task: str
    fields: dict[str, Any]


def with_pairs(dialogue: Dialogue, schema: Schema) -> Dialogue:
    """For relations, a dialogue that lists no pairs asks about all its entities and speakers."""
    task = schema.tasks[0]
    if task.kind != "relation" or dialogue.relations:
        return dialogue
    # A document's sentences have no speakers, and so none is made up.
    spoken = [turn.voices for turn in dialogue.turns] if task.all_pairs else dialogue.voices()
    entities = list(dialogue.entities)
    for name in dict.fromkeys(voice for voices in spoken for voice in voices):
        if not any(same_name(name, entity.name) for entity in entities):
            entities.append(Entity(name))
    if task.all_pairs:
        return replace(dialogue, entities=entities)
    if len(entities) > MOST_PAIRED_NAMES:
        raise TurngraphError(
            f"Dialogue '{dialogue.id}' has {len(entities)} speakers and entities, and at most "
            f"{MOST_PAIRED_NAMES} are paired unasked. List the pairs you want under `relations`."
        )
    pairs = [
        Relation(head.name, tail.name, subject_entity=first, object_entity=second)
        for (first, head), (second, tail) in permutations(enumerate(entities), 2)
    ]
    return replace(dialogue, entities=entities, relations=pairs)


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
