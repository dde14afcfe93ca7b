"""A corpus in memory: what a reader returns."""

from graphs.dialogue import Dialogue, Record
from graphs.schema import Schema

UNSEEN_TEST = "unseen test"
SPLITS = ("train", "val", "test")


class Corpus(Record):
    """Dialogues by split, with the tasks that they are labelled for.

    Attributes:
        splits: Some or all of `train`, `val` and `test`.
        edition: Which release of the corpus this is.
        notes: What a user must know to judge scores on it; printed with every run.
    """

    name: str
    schema: Schema
    splits: dict[str, list[Dialogue]]
    edition: str = ""
    licence: str = ""
    notes: list[str] = []

    def is_labelled(self, dialogue: Dialogue) -> bool:
        return any(task.is_labelled_in(dialogue) for task in self.schema.tasks)
