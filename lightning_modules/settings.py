"""The ranges of the settings that methods share, checked before anything is built."""

import math
from collections.abc import Mapping
from typing import Any

from graphs.errors import TurngraphError

# By how a setting's name ends, so that a subclass's rates and sizes are covered too.
RANGES = {
    "dropout": (0, 1),
    "warmup": (0, 1),
    "learning_rate": (0, math.inf),
    "weight_decay": (0, math.inf),
    "embedding_size": (1, math.inf),
    "heads": (1, math.inf),
    "max_tokens": (16, math.inf),
    "speaker_reach": (0, math.inf),
    "turn_window": (0, math.inf),
}


def check_settings(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        for ending, (low, high) in RANGES.items():
            if (
                name.endswith(ending)
                and isinstance(value, int | float)
                and not low <= value <= high
            ):
                wanted = f"{low} or more" if high == math.inf else f"from {low} to {high}"
                raise TurngraphError(f"--model.{name} must be {wanted}, not {value}.")
    if (width := settings["hidden_size"]) < 2 or width % 2:
        raise TurngraphError(f"--model.hidden_size must be even and above 0, not {width}.")
