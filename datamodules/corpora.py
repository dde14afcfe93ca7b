"""A LightningDataModule for each published corpus. The formats are in `datamodules.readers`."""

from typing import Any, ClassVar

from datamodules.base import DialogueDataModule
from datamodules.corpus import Corpus
from datamodules.readers import read_corpus


class PublishedDataModule(DialogueDataModule):
    """A corpus read from the files that its authors publish.

    Args:
        path: The folder or archive as downloaded. Without it, the corpus is fetched from its
            publisher into the cache.
        edition: Which release to fetch when there is no path; by default, the usual one.
        split_seed: Chooses the dialogues held out of train when the release has no val split.
    """

    corpus_name: ClassVar[str]

    def __init__(
        self,
        path: str | None = None,
        *,
        edition: str | None = None,
        split_seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(path=path, **kwargs)
        self.edition = edition
        self.split_seed = split_seed

    def read(self) -> Corpus:
        return read_corpus(
            self.corpus_name, self.path, edition=self.edition, split_seed=self.split_seed
        )


class DailyDialogDataModule(PublishedDataModule):
    """DailyDialog: `emotion` and `act` for each turn."""

    corpus_name = "dailydialog"


class DialogREDataModule(PublishedDataModule):
    """DialogRE: `relation` for each listed pair of arguments."""

    corpus_name = "dialogre"


class DocREDDataModule(PublishedDataModule):
    """DocRED and Re-DocRED: `relation` for every pair of entities."""

    corpus_name = "docred"


class EmoryNLPDataModule(PublishedDataModule):
    """EmoryNLP: `emotion` for each turn."""

    corpus_name = "emorynlp"


class IEMOCAPDataModule(PublishedDataModule):
    """IEMOCAP's transcripts: `emotion` for the turns in the six usual classes."""

    corpus_name = "iemocap"


class MastodonDataModule(PublishedDataModule):
    """Mastodon: `sentiment` and `act` for each post."""

    corpus_name = "mastodon"


class MELDDataModule(PublishedDataModule):
    """MELD: `emotion` and `sentiment` for each turn."""

    corpus_name = "meld"


class MultiWOZDataModule(PublishedDataModule):
    """MultiWOZ: the `state` of 30 slots after each user turn."""

    corpus_name = "multiwoz"


class SampleDataModule(PublishedDataModule):
    """The bundled sample: `act` and `sentiment` for each turn."""

    corpus_name = "sample"
