"""Dialogue records: what every reader yields and every graph builder takes.

Their JSON form, with defaults left out, is the dialogue file format.
"""

from typing import Any

import msgspec


class Record(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True):
    """A plain value that converts to and from JSON."""

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = msgspec.to_builtins(self)
        return plain


class Turn(Record):
    """One utterance, or one sentence of a document.

    Attributes:
        speaker: As the source writes it; empty where it names nobody.
        speakers: The individual names, only when several people speak at once.
        labels: Task name to label. A turn with no label for a task is context only.
        state: Slot to value, cumulative, on the turns that are tracked.
        extra: Whatever else the source holds, carried through to predictions.
    """

    text: str
    speaker: str = ""
    speakers: list[str] = []
    labels: dict[str, str] = {}
    state: dict[str, str] | None = None
    extra: dict[str, Any] = {}

    @property
    def voices(self) -> list[str]:
        """Everyone who speaks in this turn."""
        return self.speakers or ([self.speaker] if self.speaker else [])

    @property
    def line(self) -> str:
        """The turn as a script would print it."""
        return f"{self.speaker}: {self.text}" if self.speaker else self.text


class Mention(Record):
    """The characters `start` to `end` (half open) of the text of turn number `turn`, from 0."""

    turn: int
    start: int
    end: int
    name: str = ""
    type: str = ""


class Entity(Record):
    name: str
    type: str = ""
    mentions: list[Mention] = []


class Relation(Record):
    """An ordered pair of arguments and the relations that hold between them.

    Attributes:
        labels: Empty when nothing holds; `None` when the pair is unlabelled.
        subject_entity: Position in `Dialogue.entities`, where names alone are ambiguous.
        triggers: Label to the words that reveal it.
        evidence: Label to the numbers of the turns that support it.
    """

    subject: str
    object: str
    labels: list[str] | None = None
    subject_type: str = ""
    object_type: str = ""
    subject_entity: int | None = None
    object_entity: int | None = None
    triggers: dict[str, str] = {}
    evidence: dict[str, list[int]] = {}
    extra: dict[str, Any] = {}


class Dialogue(Record):
    """A conversation, or a document whose turns are sentences.

    Attributes:
        relations: `None` when nobody looked for relations, empty when none were found.
    """

    turns: list[Turn]
    id: str = ""
    entities: list[Entity] = []
    relations: list[Relation] | None = None
    extra: dict[str, Any] = {}

    def voices(self) -> list[list[str]]:
        """Who speaks in each turn. Unnamed turns alternate between two speakers."""
        return [
            turn.voices or [f"Speaker {position % 2 + 1}"]
            for position, turn in enumerate(self.turns)
        ]
