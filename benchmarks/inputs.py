"""What the benchmarks run on."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from graphs.dialogue import Dialogue

EDITIONS = {
    "dailydialog": "official",
    "dialogre": "v2-en",
    "docred": "official",
    "emorynlp": "dialogxl-json",
    "iemocap": "dialogxl-json",
    "mastodon": "cogat-json",
    "meld": "csv",
    "multiwoz": "2.1-star-tsv",
}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def recipe_options(recipe: str, data: Path) -> list[str]:
    """The corpus lies in DATA/CORPUS/EDITION."""
    corpus = recipe.partition("/")[2].removesuffix("-paper")
    return [f"--config={recipe}", f"--data.path={data / corpus / EDITIONS[corpus]}"]


def write_copies(dialogues: Sequence[Dialogue], copies: int, path: Path) -> None:
    with path.open("wb") as file:
        for copy in range(copies):
            renamed = (msgspec.structs.replace(each, id=f"{copy}-{each.id}") for each in dialogues)
            file.write(msgspec.json.Encoder().encode_lines(renamed))
