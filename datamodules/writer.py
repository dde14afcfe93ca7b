"""Write a corpus as dialogue files, which `custom` reads back unchanged."""

from pathlib import Path

import msgspec

from datamodules.corpus import SPLITS, Corpus
from datamodules.files import File
from graphs.errors import TurngraphError

SCHEMA_FILE = "schema.json"


def write_corpus(corpus: Corpus, folder: Path) -> dict[str, Path]:
    """Write a JSON Lines file for each split, and beside them the tasks, edition and notes.

    An earlier conversion in `folder` is replaced. Returns the file of each split.
    """
    paths = {split: folder / f"{split}.jsonl" for split in SPLITS}
    description = msgspec.structs.replace(corpus, splits={})
    try:
        taken = [path for path in (*paths.values(), folder / SCHEMA_FILE) if path.exists()]
        if taken and not _is_conversion(folder):
            raise TurngraphError(f"{taken[0]} exists and would be lost. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / SCHEMA_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(description)))
        for split, path in paths.items():
            if split in corpus.splits:
                path.write_bytes(msgspec.json.Encoder().encode_lines(corpus.splits[split]))
            else:
                path.unlink(missing_ok=True)
    except OSError as error:
        raise TurngraphError(
            f"Cannot write to {folder} ({error.strerror}). Choose another folder."
        ) from error
    return {split: paths[split] for split in corpus.splits}


def _is_conversion(folder: Path) -> bool:
    try:
        File.on_disk(folder / SCHEMA_FILE).json(Corpus)
    except TurngraphError:
        return False
    return True
