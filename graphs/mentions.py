"""Where a dialogue names the argument of a relation."""

import re

from graphs.dialogue import Dialogue, Mention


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


def turns_spoken_by(dialogue: Dialogue, name: str) -> list[int]:
    return [
        position
        for position, voices in enumerate(dialogue.voices())
        if any(same_name(voice, name) for voice in voices)
    ]


def same_name(first: str, second: str) -> bool:
    return first.strip().casefold() == second.strip().casefold()
