"""DailyDialog (Li et al., IJCNLP 2017): an emotion and a dialogue act for each turn."""

from pathlib import Path

from datamodules.archives import find_files
from datamodules.corpus import Corpus
from datamodules.files import File
from datamodules.readers.labels import Codebook
from datamodules.readers.turn_lists import read_cogat
from datamodules.splits import ANY_SPLIT, by_split
from graphs.dialogue import Dialogue, Turn
from graphs.schema import Schema, Task

EMOTION = Task(
    "emotion",
    "turn",
    ("neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise"),
    "micro_f1_without_neutral",
    neutral="neutral",
)
ACT = Task("act", "turn", ("inform", "question", "directive", "commissive"), "macro_f1")
EMOTIONS = Codebook(EMOTION, {str(code): label for code, label in enumerate(EMOTION.labels)})
ACTS = Codebook(ACT, {str(code): label for code, label in enumerate(ACT.labels, 1)})
END_OF_TURN = "__eou__"
# The release cuts the fifth turn of this line in two: (split, line, turns, labels).
MISALIGNED = ("train", 7852, 12, 11)


def read(path: Path) -> Corpus:
    found = find_files(
        path,
        rf"dialogues_(act_|emotion_)?{ANY_SPLIT}\.txt|{ANY_SPLIT}\.json",
        "DailyDialog (train.zip, dialogues_train.txt, or Co-GAT's train.json)",
    )
    label_files = {
        book: [file for file in found if f"_{book.task.name}_" in file.path.name.lower()]
        for book in (EMOTIONS, ACTS)
    }
    texts = [file for file in found if not any(file in group for group in label_files.values())]
    labels = {book: by_split(files) for book, files in label_files.items()}
    corpus = Corpus("dailydialog", Schema((EMOTION, ACT)), {}, "official")
    for split, file in by_split(texts).items():
        if file.suffix == ".json":
            corpus.splits[split] = read_cogat(file, split, EMOTIONS, ACTS)
            corpus.edition = "Co-GAT, lower-cased"
            continue
        corpus.splits[split] = _read_text(file, split)
        for book, files in labels.items():
            if split in files:
                _add_labels(corpus.splits[split], files[split], split, book)
    corpus.notes.append(
        "As released, 93 test and 69 val dialogues of DailyDialog occur word for word in train."
    )
    return corpus


def _read_text(file: File, split: str) -> list[Dialogue]:
    dialogues = []
    for position, line in enumerate(file.text().rstrip().split("\n")):
        if END_OF_TURN not in line:
            raise file.error(f"expected turns ended by {END_OF_TURN}.", f"line {position + 1}")
        texts = line.strip().removesuffix(END_OF_TURN).split(END_OF_TURN)
        dialogues.append(Dialogue([Turn(text.strip()) for text in texts], f"{split}-{position}"))
    return dialogues


def _add_labels(dialogues: list[Dialogue], file: File, split: str, book: Codebook) -> None:
    lines = file.text().rstrip().split("\n")
    if len(lines) != len(dialogues):
        raise file.error(f"has {len(lines):,} lines for {len(dialogues):,} dialogues.")
    for number, (dialogue, line) in enumerate(zip(dialogues, lines, strict=True), 1):
        turns, codes, place = dialogue.turns, line.split(), f"line {number}"
        if (split, number, len(turns), len(codes)) == MISALIGNED:
            turns[4].text += " " + turns.pop(5).text
        if len(turns) != len(codes):
            raise file.error(f"has {len(codes)} labels for {len(turns)} turns.", place)
        for turn, code in zip(turns, codes, strict=True):
            turn.labels[book.task.name] = book.label(code, file, place)
