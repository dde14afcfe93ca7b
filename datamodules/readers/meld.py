"""MELD (Poria et al., ACL 2019): an emotion and a sentiment for each utterance of Friends."""

from pathlib import Path

from ftfy.fixes import fix_c1_controls

from datamodules.archives import find_files
from datamodules.corpus import Corpus
from datamodules.files import File
from datamodules.readers.labels import Codebook
from datamodules.readers.tables import read_table
from datamodules.splits import ANY_SPLIT, by_split
from graphs.dialogue import Dialogue, Turn
from graphs.schema import Schema, Task

EMOTION = Task(
    "emotion",
    "turn",
    ("neutral", "anger", "disgust", "fear", "joy", "sadness", "surprise"),
    "weighted_f1",
    neutral="neutral",
)
SENTIMENT = Task("sentiment", "turn", ("negative", "neutral", "positive"), "weighted_f1", "neutral")


def read(path: Path) -> Corpus:
    found = find_files(path, rf"{ANY_SPLIT}_sent_emo\.csv", "MELD (train_sent_emo.csv)")
    splits = {split: _read_split(file) for split, file in by_split(found).items()}
    return Corpus("meld", Schema((EMOTION, SENTIMENT)), splits, "official")


def _read_split(file: File) -> list[Dialogue]:
    table = read_table(file, ["Utterance"])
    read_columns = list(map(table.column, ("Dialogue_ID", "Speaker", "Utterance")))
    books = {
        column: Codebook(task) for task in (EMOTION, SENTIMENT) if (column := table.find(task.name))
    }
    dialogues: dict[str, Dialogue] = {}
    for row in table.rows:
        dialogue_id, speaker, text = (_repaired(row.cells.pop(name)) for name in read_columns)
        # `Joey/Drake` is one actor in a role, and `All` names nobody: both stay one speaker.
        names = speaker.split(" and ")
        turn = Turn(text, speaker, names if len(names) > 1 else [], extra=row.cells)
        for column, book in books.items():
            turn.labels |= book.read(row.cells.pop(column), file, row.place)
        dialogues.setdefault(dialogue_id, Dialogue([], dialogue_id)).turns.append(turn)
    return list(dialogues.values())


def _repaired(cell: str) -> str:
    """Older copies hold cp1252 punctuation as control characters, and no-break spaces."""
    return fix_c1_controls(cell).replace("\N{NO-BREAK SPACE}", " ")
