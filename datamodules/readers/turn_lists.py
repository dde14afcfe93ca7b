"""The JSON that Co-GAT and DialogXL ship: a list of dialogues, each a list of turns."""

import msgspec

from datamodules.files import File
from datamodules.readers.labels import Codebook
from graphs.dialogue import Dialogue, Turn


class CoGatTurn(msgspec.Struct):
    utterance: str
    sentiment: str | None = None
    act: str | None = None


class DialogXlTurn(msgspec.Struct):
    text: str
    speaker: str
    label: str | None = None


def read_cogat(file: File, split: str, sentiments: Codebook, acts: Codebook) -> list[Dialogue]:
    dialogues = []
    for position, records in enumerate(file.json(list[list[CoGatTurn]])):
        place = f"dialogue {position + 1}"
        turns = [
            Turn(
                record.utterance,
                labels=sentiments.read(record.sentiment, file, place)
                | acts.read(record.act, file, place),
            )
            for record in records
        ]
        dialogues.append(Dialogue(turns, f"{split}-{position}"))
    return dialogues


def read_dialogxl(file: File, split: str, emotions: Codebook) -> list[Dialogue]:
    dialogues = []
    for position, records in enumerate(file.json(list[list[DialogXlTurn]])):
        place = f"dialogue {position + 1}"
        turns = [
            Turn(record.text, record.speaker, labels=emotions.read(record.label, file, place))
            for record in records
        ]
        dialogues.append(Dialogue(turns, f"{split}-{position}"))
    return dialogues
