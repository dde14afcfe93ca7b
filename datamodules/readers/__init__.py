"""Readers turn files into `Dialogue` records. They know nothing of models and import no torch.

Each published corpus is a module with `read(path) -> Corpus`, imported only when asked for.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from datamodules.corpus import SPLITS, Corpus
from datamodules.releases import LICENCES
from datamodules.splits import with_val
from graphs.errors import TurngraphError, unknown_name
from graphs.limits import check_limits

CORPORA = {
    "dailydialog": "Emotions and dialogue acts in written everyday conversations.",
    "dialogre": "Relations between the people and things named in scenes of Friends.",
    "docred": "Relations between the entities of Wikipedia articles; also Re-DocRED.",
    "emorynlp": "Seven emotions in scenes of Friends.",
    "iemocap": "Six emotions in transcripts of acted two-person scenes.",
    "mastodon": "Sentiment and dialogue acts in threads of posts.",
    "meld": "Emotions and sentiment in scenes of Friends.",
    "multiwoz": "Dialogue states in conversations about hotels, restaurants, trains and more.",
    "sample": "A small bundled set of chats with acts and sentiment.",
    "custom": "Your own JSON Lines, JSON, chat logs, CSV, TSV or XLSX.",
}
SAMPLE_FOLDER = Path(__file__).parents[1] / "sample"


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Records hold no cycles, and searching a million new objects for some doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def read_corpus(
    name: str,
    path: str | Path | None = None,
    *,
    edition: str | None = None,
    split_seed: int = 0,
    as_released: bool = False,
    **options: Any,
) -> Corpus:
    """Read a corpus from `path`, or from its publisher by way of the cache.

    Args:
        name: One of `CORPORA`.
        path: A file, folder or archive as downloaded.
        edition: Which release to download when there is no path.
        split_seed: Chooses the dialogues held out when the data has no val split.
        as_released: Keep the splits as they are, with no val held out.
        options: For `custom`: see `datamodules.readers.custom.read`.
    """
    if name not in CORPORA:
        raise unknown_name("corpus", name, CORPORA)
    place = _locate(name, path, edition)
    if name in LICENCES:
        corpus = _read_published(name, place, **options)
        if not as_released:
            corpus.splits = with_val(corpus.splits, corpus.notes, split_seed, corpus.is_labelled)
    else:
        from datamodules.readers import custom

        corpus = custom.read(place, split_seed=split_seed, as_released=as_released, **options)
        if place == SAMPLE_FOLDER:
            corpus.name, corpus.licence = "sample", "MIT"
            corpus.notes.append("The sample is model-written and model-labelled: no benchmark.")
    if not as_released and "train" in corpus.splits and "val" not in corpus.splits:
        raise TurngraphError(f"{place} needs two labelled dialogues or more, for train and val.")
    unlabelled = [
        f"{split} has no labels: it is predicted, not scored."
        for split, dialogues in corpus.splits.items()
        if corpus.schema.tasks and not any(map(corpus.is_labelled, dialogues))
    ]
    corpus.notes = list(dict.fromkeys(corpus.notes + unlabelled))
    return corpus


def _locate(name: str, path: str | Path | None, edition: str | None) -> Path:
    if path:
        return Path(path).expanduser()
    if name == "sample":
        return SAMPLE_FOLDER
    if name == "custom":
        raise TurngraphError("Give your file or folder of dialogues as --data.path.")
    from datamodules.download import download

    return download(name, edition)


def _read_published(name: str, path: Path) -> Corpus:
    corpus: Corpus = import_module(f"{__name__}.{name}").read(path)
    corpus.licence = LICENCES[name]
    corpus.splits = {split: corpus.splits[split] for split in SPLITS if corpus.splits.get(split)}
    if not corpus.splits:
        raise TurngraphError(f"{path} holds no dialogues of {name}. Give the whole download.")
    for split, dialogues in corpus.splits.items():
        for dialogue in dialogues:
            check_limits(dialogue, f"{path}, {split} dialogue '{dialogue.id}'")
    return corpus
