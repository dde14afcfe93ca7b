"""The LightningDataModule for the user's own dialogues."""

from typing import Any, Literal

from datamodules.base import DialogueDataModule
from datamodules.corpus import Corpus
from datamodules.readers import read_corpus
from graphs.schema import Schema


class CustomDataModule(DialogueDataModule):
    """Your own dialogues: JSON Lines, JSON, chat logs, CSV, TSV or XLSX.

    Args:
        path: One file, or a folder or archive with a file for each split.
        labels: The columns or keys to predict, as in `[act,sentiment]`. By default, all that
            the data is labelled for.
        columns: Your names for `dialogue_id`, `speaker`, `text`, `turn` or `split`, as in
            `{text: Body, dialogue_id: Ticket}`.
        encoding: Of text files that are not Unicode, as in `cp1252`.
        split_seed: Chooses the dialogues for val and test when the data gives no split.
        default_split: Put all dialogues that have no split here, instead of drawing one.

    Attributes:
        trained_on: A finished model's schema, to read the labels in its spelling.
    """

    def __init__(
        self,
        path: str | None = None,
        *,
        labels: list[str] | None = None,
        columns: dict[str, str] | None = None,
        encoding: str | None = None,
        split_seed: int = 0,
        default_split: Literal["train", "val", "test"] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(path=path, **kwargs)
        self.labels = labels
        self.columns = columns
        self.encoding = encoding
        self.split_seed = split_seed
        self.default_split = default_split
        self.trained_on: Schema | None = None

    def read(self) -> Corpus:
        return read_corpus(
            "custom",
            self.path,
            labels=self.labels,
            columns=self.columns,
            encoding=self.encoding,
            split_seed=self.split_seed,
            default_split=self.default_split,
            schema=self.trained_on,
        )
