"""EmoryNLP (Zahiri and Choi, 2018): one of seven emotions for each utterance of Friends."""

import re
from pathlib import Path

import msgspec

from datamodules.archives import find_files
from datamodules.corpus import Corpus
from datamodules.files import File
from datamodules.readers.labels import Codebook
from datamodules.readers.tables import read_table
from datamodules.readers.turn_lists import read_dialogxl
from datamodules.splits import ANY_SPLIT, by_split
from graphs.dialogue import Dialogue, Turn
from graphs.schema import Schema, Task

EMOTION = Task(
    "emotion",
    "turn",
    ("neutral", "joyful", "mad", "peaceful", "powerful", "sad", "scared"),
    "weighted_f1",
    neutral="neutral",
)
EMOTIONS = Codebook(EMOTION)
FILES = rf"emotion-detection-{ANY_SPLIT}\.json|{ANY_SPLIT}_data\.json|emorynlp_\w+_final\.csv"
QUOTED_NAME = re.compile(r"""(['"])(.*?)\1(?=,|\])""")


class Utterance(msgspec.Struct):
    utterance_id: str
    speakers: list[str]
    transcript: str
    emotion: str | None = None


class Scene(msgspec.Struct):
    scene_id: str
    utterances: list[Utterance]


class Episode(msgspec.Struct):
    scenes: list[Scene]


class Season(msgspec.Struct):
    episodes: list[Episode]


def read(path: Path) -> Corpus:
    found = find_files(path, FILES, "EmoryNLP (emotion-detection-trn.json or train_data.json)")
    corpus = Corpus("emorynlp", Schema((EMOTION,)), {})
    for split, file in by_split(found).items():
        if file.suffix == ".csv":
            corpus.edition, corpus.splits[split] = "CSV", _read_csv(file)
        elif "_data" in file.path.name:
            corpus.edition, corpus.splits[split] = "DialogXL", read_dialogxl(file, split, EMOTIONS)
        else:
            corpus.edition, corpus.splits[split] = "official", _read_season(file)
    if corpus.edition == "CSV":
        corpus.notes.append(
            "The CSV edition of EmoryNLP lacks a quarter of the utterances, dropped from inside "
            "scenes: its scores are not comparable with those on the official release."
        )
    return corpus


def _turn(text: str, names: list[str], labels: dict[str, str], extra: dict[str, str]) -> Turn:
    return Turn(text, ", ".join(names), names if len(names) > 1 else [], labels, extra=extra)


def _read_season(file: File) -> list[Dialogue]:
    def turn(said: Utterance) -> Turn:
        labels = EMOTIONS.read(said.emotion, file, said.utterance_id)
        return _turn(said.transcript, said.speakers, labels, {"utterance_id": said.utterance_id})

    return [
        Dialogue([turn(utterance) for utterance in scene.utterances], scene.scene_id)
        for episode in file.json(Season).episodes
        for scene in episode.scenes
    ]


def _read_csv(file: File) -> list[Dialogue]:
    table = read_table(file, ["Utterance"])
    names = ("Season", "Episode", "Scene_ID", "Speaker", "Utterance", "Emotion")
    columns = [table.column(name) for name in names]
    scenes: dict[str, Dialogue] = {}
    for row in table.rows:
        season, episode, scene, speakers, text, emotion = map(row.cells.pop, columns)
        scene_id = f"s{season:0>2}_e{episode:0>2}_c{scene:0>2}"
        # The cell is a Python list: ['Ann', "Bo O'Neil"].
        voices = [name for _, name in QUOTED_NAME.findall(speakers)] or [speakers]
        turn = _turn(text, voices, EMOTIONS.read(emotion, file, row.place), row.cells)
        scenes.setdefault(scene_id, Dialogue([], scene_id)).turns.append(turn)
    return list(scenes.values())
