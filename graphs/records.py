"""Turns and dialogues from the keys and values that users write, in JSON or in a table."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from graphs.dialogue import Dialogue, Entity, Relation, Turn
from graphs.errors import unknown_name
from graphs.spelling import as_typed, folded, plain_name

# The names that are understood for each role, best first.
COLUMNS = {
    "dialogue_id": (
        "dialogue_id", "dialog_id", "conversation_id", "conv_id", "chat_id", "thread_id",
        "session_id", "dialogue", "dialog", "conversation",
    ),
    "speaker": ("speaker", "role", "author", "sender", "from", "speaker_id", "speaker_name"),
    "text": ("text", "content", "utterance", "message", "sentence", "transcript", "value"),
    "split": ("split",),
    "turn": ("turn", "turn_id", "turn_index", "turn_number", "utterance_id"),
}  # fmt: skip
KEYS = {
    "turns": ("turns", "messages", "utterances", "conversations"),
    "id": ("id",),
    **{key: (key,) for key in ("speakers", "state", "entities", "relations", "extra")},
    "labels": ("labels",),
}

Fields = dict[str, Any]


class BadRecord(Exception):
    """What is wrong with a record. Whoever knows its file and line adds them."""


class Layout:
    """Finds the keys that play each role, whatever their letter case and spacing.

    Args:
        columns: Role to the user's own name for it, as in `{"text": "Body"}`.
        for_prediction: `split` is a column like any other, and a dialogue may have no text.
    """

    def __init__(
        self, columns: Mapping[str, str] | None = None, for_prediction: bool = False
    ) -> None:
        self.for_prediction = for_prediction
        self.names = COLUMNS | KEYS
        self.mapped = dict(columns or {})
        for role, name in self.mapped.items():
            if role not in COLUMNS:
                raise unknown_name("key of `columns`", role, COLUMNS)
            self.names[role] = (name,)
        self._found: dict[tuple[str, ...], dict[str, str]] = {}

    def keys(self, fields: Fields) -> dict[str, str]:
        """Role to key. Records mostly share their keys, so the answer is kept."""
        keys = tuple(fields)
        if keys not in self._found:
            spelled = {plain_name(key): key for key in keys}
            self._found[keys] = {
                role: spelled[name]
                for role, names in self.names.items()
                for name in map(plain_name, reversed(names))
                if name in spelled
            }
        return self._found[keys]

    def take(self, fields: Fields, role: str, shape: type | tuple[type, ...] = object) -> Any:
        """Remove and return the value in `role`, if there is one of that `shape`."""
        key = self.keys(fields).get(role)
        return fields.pop(key) if key is not None and isinstance(fields[key], shape) else None

    def is_dialogue(self, value: object) -> bool:
        return isinstance(value, dict) and "turns" in self.keys(value)

    def is_turn(self, value: object) -> bool:
        keys = self.keys(value) if isinstance(value, dict) else {}
        return "text" in keys and "turns" not in keys


def scalar(value: object, what: str) -> str:
    if isinstance(value, (list, dict)):
        raise BadRecord(f"{what} must be one string or number, not a list or an object.")
    return as_typed(value)


def to_turn(value: object, layout: Layout) -> Turn:
    """A turn from its fields, its text alone, or a pair of speaker and text."""
    match value:
        case str():
            return Turn(value)
        case [str() as speaker, str() as text]:
            return Turn(text, speaker)
        case dict() if layout.is_turn(value):
            return _turn_from_fields(dict(value), layout.keys(value))
        case list() | tuple() | int() | float() | None:
            raise BadRecord("expected a text, a pair of speaker and text, or an object.")
    raise BadRecord(
        f"a turn needs a `{layout.names['text'][0]}`. If it has another name, set `columns` to "
        "{text: NAME}."
    )


def _turn_from_fields(fields: Fields, keys: dict[str, str]) -> Turn:
    turn = Turn(_text(fields.pop(keys["text"])))
    for role, key in keys.items():
        match role, fields.get(key):
            case "speaker", name:
                turn.speaker = scalar(name, "speaker")
            case "speakers", list() as names:
                turn.speakers = [scalar(name, "a speaker") for name in names]
            case "labels", dict() as labels:
                for task, label in labels.items():
                    if label := scalar(label, "a label").strip():
                        turn.labels[task] = label
            case "state", dict() as state:
                turn.state = _flat_state(state)
            case "state", str() as cell if cell.lstrip().startswith("{"):
                turn.state = _state_in_cell(cell)
            case "extra", dict() as extra:
                turn.extra |= extra
            case _:
                continue
        fields.pop(key, None)
    turn.extra |= fields
    return turn


def _text(content: object) -> str:
    """Chat APIs may give a message as parts, of which some are text."""
    if not isinstance(content, list):
        return scalar(content, "text")
    parts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n".join(scalar(part, "text") for part in parts if part)


def _state_in_cell(cell: str) -> dict[str, str]:
    try:
        return _flat_state(json.loads(cell))
    except ValueError as error:
        raise BadRecord('a state in a cell must be JSON: {"hotel-area": "east"}.') from error


def _flat_state(state: Fields, prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for slot, value in state.items():
        if isinstance(value, dict):
            flat |= _flat_state(value, f"{prefix}{slot}-")
        elif value := scalar(value, f"the value of '{slot}'").strip():
            flat[prefix + slot] = value
    return flat


def to_dialogue(record: Fields, layout: Layout) -> Dialogue:
    fields = dict(record)
    turns = layout.take(fields, "turns", (list, tuple))
    if not turns:
        raise BadRecord("`turns` must be a list with at least one turn.")
    dialogue = Dialogue([])
    for number, turn in enumerate(turns, 1):
        try:
            dialogue.turns.append(to_turn(turn, layout))
        except BadRecord as error:
            raise BadRecord(f"in turn {number}, {error}") from error
    mapped_or_absent = "dialogue_id" in layout.mapped or "id" not in layout.keys(fields)
    dialogue.id = scalar(layout.take(fields, "dialogue_id" if mapped_or_absent else "id"), "id")
    dialogue.entities = _convert(layout.take(fields, "entities") or [], list[Entity], "entities")
    if (relations := layout.take(fields, "relations")) is not None:
        records = _convert(relations, list[Fields], "relations")
        dialogue.relations = [_relation(record) for record in records]
    dialogue.extra = (layout.take(fields, "extra", dict) or {}) | fields
    _check_positions(dialogue)
    return dialogue


def spell_speakers_one_way(turns: list[Turn]) -> None:
    spellings: dict[str, str] = {}
    for turn in turns:
        turn.speaker = spellings.setdefault(folded(turn.speaker), turn.speaker.strip())


RELATION_KEYS = {plain_name(key): key for key in Relation.__struct_fields__} | dict.fromkeys(
    ("label", "relation", "relations"), "labels"
)


def _relation(record: Fields) -> Relation:
    known = {RELATION_KEYS.get(plain_name(key), key): value for key, value in record.items()}
    fields = {key: value for key, value in known.items() if value is not None}
    for argument in {"subject", "object"} & fields.keys():
        fields[argument] = scalar(fields[argument], argument)
    if (labels := fields.get("labels")) is not None:
        listed = labels if isinstance(labels, list) else [labels]
        fields["labels"] = [name for one in listed if (name := scalar(one, "a relation").strip())]
    relation: Relation = _convert(fields, Relation, "a relation")
    relation.extra |= {key: known[key] for key in known if key not in Relation.__struct_fields__}
    return relation


def _convert(value: object, shape: Any, what: str) -> Any:
    try:
        return msgspec.convert(value, shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadRecord(f"in {what}: {error}.") from error


def _check_positions(dialogue: Dialogue) -> None:
    turns, entities = dialogue.turns, dialogue.entities
    for entity in entities:
        for mention in entity.mentions:
            length = len(turns[mention.turn].text) if 0 <= mention.turn < len(turns) else -1
            if not 0 <= mention.start <= mention.end <= length:
                raise BadRecord(
                    f"a mention of '{entity.name}' lies outside its turn. Turns and characters "
                    "count from 0."
                )
    for relation in dialogue.relations or ():
        for position in (relation.subject_entity, relation.object_entity):
            if position is not None and not 0 <= position < len(entities):
                raise BadRecord(f"a relation names entity {position}, which `entities` lacks.")
