"""Writing a file or folder so that it appears whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def written_whole(destination: Path) -> Iterator[Path]:
    """Yields a path to write to, which then replaces `destination`."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    # A rename is atomic only within one file system, so the draft lies beside its destination.
    workspace = Path(tempfile.mkdtemp(prefix=f".{destination.name}.", dir=destination.parent))
    draft = workspace / destination.name
    try:
        yield draft
        for path in draft.rglob("*") if draft.is_dir() else [draft]:
            if path.is_file():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
        if draft.is_dir() and destination.is_dir():
            destination.rename(workspace / f"{destination.name}.old")
        draft.replace(destination)
    finally:
        shutil.rmtree(workspace)
