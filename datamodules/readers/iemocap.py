"""IEMOCAP (Busso et al., 2008), text only: the turns in the six usual classes are labelled."""

import pickle
import re
from pathlib import Path
from typing import NoReturn

import msgspec

from datamodules.archives import find_files
from datamodules.corpus import Corpus
from datamodules.files import File
from datamodules.readers.labels import Codebook
from datamodules.readers.turn_lists import read_dialogxl
from datamodules.splits import ANY_SPLIT, by_split, only_one
from graphs.dialogue import Dialogue, Turn
from graphs.errors import TurngraphError
from graphs.schema import Schema, Task

# In the order of the numbers that COSMIC uses for them.
CODES = {
    "hap": "happy",
    "sad": "sad",
    "neu": "neutral",
    "ang": "angry",
    "exc": "excited",
    "fru": "frustrated",
}
EMOTION = Task("emotion", "turn", tuple(CODES.values()), "weighted_f1", neutral="neutral")
EMOTIONS = Codebook(EMOTION, CODES | {str(code): name for code, name in enumerate(EMOTION.labels)})
FILES = rf"(transcriptions|EmoEvaluation)/Ses\w+\.txt|{ANY_SPLIT}_data\.json|iemocap\.pkl"
TEST_SESSION = "Ses05"
# The speaker is the letter in the id's last part. Lines without an id are asides: `M: Yeah.`
TRANSCRIBED = re.compile(r"(?:(Ses\w+_([FM])\w+) \[.*?\]|([FM])) ?: ?(.*)")
EVALUATED = re.compile(r"^\[.*?\]\s+(Ses\w+)\s+(\w+)", re.MULTILINE)

# Speakers, labels and sentences by dialogue, then the ids of train, test and val.
CosmicPickle = tuple[
    dict[str, list[str]],
    dict[str, list[int]],
    dict[str, list[str]],
    list[str],
    list[str],
    list[str],
]


class PlainUnpickler(pickle.Unpickler):
    """Loads built-in containers only. A pickle runs code by naming a class or function."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain data is loaded")


def read(path: Path) -> Corpus:
    found = find_files(path, FILES, "IEMOCAP (Session1 to 5, train_data.json or iemocap.pkl)")
    corpus = Corpus("iemocap", Schema((EMOTION,)), {})
    forms = {file.suffix: file.path.parent for file in found}
    if len(forms) > 1:
        folders = ", ".join(map(str, forms.values()))
        raise TurngraphError(f"Found several editions, in {folders}. Give the folder of one.")
    if ".txt" in forms:
        corpus.edition, corpus.splits = "official", _read_sessions(found)
    elif ".pkl" in forms:
        corpus.edition, corpus.splits = "COSMIC", _read_pickle(only_one(found))
        corpus.notes.append(
            "COSMIC's IEMOCAP drops the turns outside the six classes, which the other editions "
            "keep as context, and labels 53 more: scores are not strictly comparable."
        )
    else:
        corpus.edition = "DialogXL"
        for split, file in by_split(found).items():
            corpus.splits[split] = read_dialogxl(file, split, EMOTIONS)
    corpus.notes.append(
        "IEMOCAP has no official split. Every edition tests on session 5; their val splits differ."
    )
    return corpus


def _read_sessions(files: list[File]) -> dict[str, list[Dialogue]]:
    transcripts = {
        file.path.stem: file for file in files if file.path.parent.name != "EmoEvaluation"
    }
    codes = {
        utterance: code
        for file in files
        if file.path.parent.name == "EmoEvaluation"
        for utterance, code in EVALUATED.findall(file.text())
    }
    splits: dict[str, list[Dialogue]] = {}
    for name, file in sorted(transcripts.items()):
        split = "test" if name.startswith(TEST_SESSION) else "train"
        splits.setdefault(split, []).append(Dialogue(_read_transcript(file, codes), name))
    return splits


def _read_transcript(file: File, codes: dict[str, str]) -> list[Turn]:
    turns = []
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        said = TRANSCRIBED.fullmatch(line.strip())
        if not said:
            raise file.error("expected `ID [START-END]: TEXT`.", f"line {number}")
        utterance, speaker, aside_speaker, text = said.groups()
        turn = Turn(text, speaker or aside_speaker)
        if utterance:
            turn.extra["utterance_id"] = utterance
        if code := codes.get(utterance):
            if code in CODES:
                turn.labels[EMOTION.name] = CODES[code]
            else:
                turn.extra["other_emotion"] = code
        turns.append(turn)
    return turns


def _read_pickle(file: File) -> dict[str, list[Dialogue]]:
    with file.open() as stream:
        try:
            content = msgspec.convert(PlainUnpickler(stream).load(), CosmicPickle)
        except Exception as error:  # A damaged pickle can raise anything.
            raise file.error(f"is not COSMIC's iemocap.pkl: {error}.") from error
    speakers, codes, texts, train, test, val = content

    def dialogue(name: str) -> Dialogue:
        try:
            rows = list(zip(speakers[name], codes[name], texts[name], strict=True))
        except (KeyError, ValueError) as error:
            raise file.error("its speakers, labels and sentences do not match.", name) from error
        turns = [
            Turn(text, speaker, labels=EMOTIONS.read(str(code), file, name))
            for speaker, code, text in rows
        ]
        return Dialogue(turns, name)

    names = {"train": train, "val": val, "test": test}
    return {split: [dialogue(name) for name in names[split]] for split in names}
