"""The largest inputs that are accepted. Past these, a file is more likely broken than real."""

from graphs.dialogue import Dialogue
from graphs.errors import TurngraphError

MAX_TURN_CHARACTERS = 100_000
MAX_TURNS = 5_000
MAX_ENTITIES = 500
MAX_FILES = 250_000
MAX_UNPACKED_BYTES = 2 * 2**30  # What is read from one archive.
MAX_ARCHIVE_BYTES = 64 * 2**30  # All that a tar holds: IEMOCAP and MELD come with their video.
MAX_ARCHIVE_DEPTH = 3


def check_limits(dialogue: Dialogue, where: str) -> None:
    """Refuse a dialogue that is empty or too large. `where` says where the user can find it."""
    if not dialogue.turns:
        raise TurngraphError(f"{where}: the dialogue has no turns. Fill it in or delete it.")
    if len(dialogue.turns) > MAX_TURNS:
        raise TurngraphError(
            f"{where}: the dialogue has {len(dialogue.turns):,} turns and the limit is "
            f"{MAX_TURNS:,}. Cut it into shorter dialogues, each with its own id."
        )
    if len(dialogue.entities) > MAX_ENTITIES:
        raise TurngraphError(
            f"{where}: the dialogue has {len(dialogue.entities):,} entities and the limit is "
            f"{MAX_ENTITIES:,}. Cut it into shorter dialogues."
        )
    for number, turn in enumerate(dialogue.turns, 1):
        if len(turn.text) > MAX_TURN_CHARACTERS:
            raise TurngraphError(
                f"{where}: turn {number} has {len(turn.text):,} characters and the limit is "
                f"{MAX_TURN_CHARACTERS:,}. Shorten it or cut it into several turns."
            )
