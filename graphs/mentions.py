"""Where a dialogue names the argument of a relation."""

import re

from graphs.dialogue import Dialogue, Entity, Mention


def find_mentions(dialogue: Dialogue, name: str, entity: int | None = None) -> list[Mention]:
    """The mentions of `name` in the turns' text, or those listed for entity number `entity`.

    Letter case is ignored. Whole words win; failing those, any substring counts, which finds
    plurals and names in scripts without spaces.
    """
    if entity is not None and dialogue.entities[entity].mentions:
        return dialogue.entities[entity].mentions
    if not (name := name.strip()):
        return []
    pattern = re.compile(re.escape(name), re.IGNORECASE)
    found, whole_words = [], []
    for position, turn in enumerate(dialogue.turns):
        for match in pattern.finditer(turn.text):
            start, end = match.span()
            found.append(Mention(position, start, end))
            if (
                not turn.text[start - 1 : start].isalnum()
                and not turn.text[end : end + 1].isalnum()
            ):
                whole_words.append(found[-1])
    # A speaker called "Al" is present in any case, and "also" does not name him.
    return whole_words if whole_words or turns_spoken_by(dialogue, name) else found


def entities_and_pairs(
    dialogue: Dialogue, only_present: bool = False
) -> tuple[list[Entity], list[tuple[int, int]]]:
    """The listed entities, then any other arguments; and each relation's two positions among them.

    With `only_present`, a listed entity that has no mention and is no argument is left out: in
    the start of a dialogue it would give away what is named later.
    """
    entities = list(dialogue.entities)
    by_name: dict[str, int] = {}
    for number, entity in enumerate(entities):
        by_name.setdefault(_folded(entity.name), number)

    def position(name: str, entity: int | None) -> int:
        if entity is None and _folded(name) not in by_name:
            by_name[_folded(name)] = len(entities)
            entities.append(Entity(name))
        return by_name[_folded(name)] if entity is None else entity

    pairs = [
        (position(pair.subject, pair.subject_entity), position(pair.object, pair.object_entity))
        for pair in dialogue.relations or []
    ]
    if not only_present:
        return entities, pairs
    arguments = {number for pair in pairs for number in pair}
    kept = [n for n, entity in enumerate(entities) if entity.mentions or n in arguments]
    moved = {old: new for new, old in enumerate(kept)}
    return [entities[n] for n in kept], [(moved[head], moved[tail]) for head, tail in pairs]


def turns_spoken_by(dialogue: Dialogue, name: str) -> list[int]:
    return [
        position
        for position, voices in enumerate(dialogue.voices())
        if any(same_name(voice, name) for voice in voices)
    ]


def same_name(first: str, second: str) -> bool:
    return _folded(first) == _folded(second)


def _folded(name: str) -> str:
    return name.strip().casefold()
