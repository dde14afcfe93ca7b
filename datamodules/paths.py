"""Where downloads and graphs are kept, and what to say about a path that does not exist."""

import os
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import platformdirs

from graphs.errors import TurngraphError


def cache_root() -> Path:
    """`$TURNGRAPH_CACHE`, or else the user's cache folder."""
    chosen = os.environ.get("TURNGRAPH_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("turngraph")


def missing_path(path: Path) -> TurngraphError:
    """An error that names the existing path nearest to `path`."""
    nearest = Path()
    for part in path.parts:
        if not os.path.exists(nearest / part):  # noqa: PTH110 (Path.exists raises on odd names)
            names = {}
            with suppress(OSError):
                names = {child.name.casefold(): child.name for child in nearest.iterdir()}
            close = get_close_matches(part.casefold(), names, n=1)
            if not close:
                return TurngraphError(
                    f"{path} does not exist. The nearest path that does is {nearest.absolute()}."
                )
            part = names[close[0]]
        nearest /= part
    return TurngraphError(f"{path} does not exist. Did you mean {nearest}?")
