"""A corpus in a format of its own.

turngraph fit --config cogat/sample --data new_corpus.Calls --data.path calls.txt
"""

from pathlib import Path

from datamodules import Corpus, DialogueDataModule
from graphs.dialogue import Dialogue, Turn
from graphs.errors import TurngraphError
from graphs.schema import Schema, Task


class Calls(DialogueDataModule):
    """Each block of the file is a line `id split`, then a line `speaker|act|text` for each turn."""

    def read(self) -> Corpus:
        if not self.path:
            raise TurngraphError("Give the file of calls as --data.path.")
        splits: dict[str, list[Dialogue]] = {}
        for block in Path(self.path).read_text(encoding="utf-8").strip().split("\n\n"):
            heading, *lines = block.splitlines()
            name, split = heading.split()
            fields = (line.split("|", 2) for line in lines)
            turns = [Turn(text, speaker, labels={"act": act}) for speaker, act, text in fields]
            splits.setdefault(split, []).append(Dialogue(turns, name))
        acts = sorted({turn.labels["act"] for call in splits["train"] for turn in call.turns})
        return Corpus("calls", Schema((Task("act", "turn", tuple(acts), "accuracy"),)), splits)
