"""The ranges of numeric settings, checked before anything is built."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from graphs.errors import TurngraphError


class Range(NamedTuple):
    holds: Callable[[float], bool]
    wording: str


def at_least(low: int) -> Range:
    return Range(lambda value: value >= low, f"{low} or more")


POSITIVE = Range(lambda value: value > 0, "above 0")
SHARE = Range(lambda value: 0 <= value <= 1, "from 0 to 1")
# By how a setting's name ends, so that a subclass's rates and sizes are covered too.
RANGES_BY_ENDING = {
    "dropout": SHARE,
    "warmup": SHARE,
    "class_balance": SHARE,
    "learning_rate": at_least(0),
    "weight_decay": at_least(0),
    "embedding_size": at_least(1),
    "heads": at_least(1),
    "max_tokens": at_least(16),
    "speaker_reach": at_least(0),
    "turn_window": at_least(0),
}


def require(settings: Mapping[str, Any], allowed: Range, *names: str) -> None:
    for name in names:
        if isinstance(value := settings[name], int | float) and not allowed.holds(value):
            raise TurngraphError(f"--model.{name} must be {allowed.wording}, not {value}.")


def check_settings(settings: Mapping[str, Any]) -> None:
    """Those that methods share."""
    for ending, allowed in RANGES_BY_ENDING.items():
        require(settings, allowed, *(name for name in settings if name.endswith(ending)))
    if (width := settings["hidden_size"]) < 2 or width % 2:
        raise TurngraphError(f"--model.hidden_size must be even and above 0, not {width}.")
