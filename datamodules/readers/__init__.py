"""Readers turn files into `Dialogue` records. They know nothing of models and import no torch.

Each published corpus is a module with `read(path) -> Corpus`, imported only when asked for.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from datamodules.corpus import Corpus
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


def read_corpus(
    name: str,
    path: str | Path | None = None,
    *,
    as_released: bool = False,
    split_seed: int = 0,
    edition: str | None = None,
    **options: Any,
) -> Corpus:
    """Read a corpus."""
    if name not in CORPORA:
        raise unknown_name("corpus", name, CORPORA)
    if name == "sample":
        import msgspec
        from graphs.dialogue import Dialogue
        from graphs.schema import Schema, Task

        folder = Path(path or Path(__file__).parents[1] / "sample")
        decoder = msgspec.json.Decoder(Dialogue)
        splits = {
            split: decoder.decode_lines((folder / f"{split}.jsonl").read_bytes())
            for split in ("train", "val", "test")
        }
        tasks = []
        for task in ("act", "sentiment"):
            labels = sorted(
                {
                    turn.labels[task]
                    for dialogue in splits["train"]
                    for turn in dialogue.turns
                    if task in turn.labels
                }
            )
            tasks.append(
                Task(
                    task,
                    "turn",
                    tuple(labels),
                    "weighted_f1",
                    "neutral" if "neutral" in labels else None,
                )
            )
        return Corpus(name, Schema(tuple(tasks)), splits)
    if path is None:
        raise TurngraphError(f"Give the folder or archive of {name} as --data.path.")
    corpus: Corpus = import_module(f"{__name__}.{name}").read(Path(path).expanduser(), **options)
    for split, dialogues in corpus.splits.items():
        for dialogue in dialogues:
            check_limits(dialogue, f"{path}, {split} dialogue {dialogue.id}")
    if not as_released:
        corpus.splits = with_val(corpus.splits, corpus.notes, split_seed, lambda dialogue: True)
    return corpus
