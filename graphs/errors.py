"""The error that a user can act on: the command prints it as one line, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

LONGEST_LIST_OF_NAMES = 12


class TurngraphError(Exception):
    """Bad input or settings. The message names the cause and the remedy."""


def unknown_name(what: str, name: str, valid: Iterable[str]) -> TurngraphError:
    """An error for a name that is not among `valid`, pointing at the nearest one."""
    names = {candidate.casefold(): candidate for candidate in valid}
    message = f"Unknown {what} '{name}'."
    if nearest := get_close_matches(name.casefold(), names, n=1, cutoff=0.4):
        message += f" Did you mean '{names[nearest[0]]}'?"
    if 1 < len(names) <= LONGEST_LIST_OF_NAMES or (len(names) == 1 and not nearest):
        message += f" Choose from: {', '.join(names.values())}."
    return TurngraphError(message)
