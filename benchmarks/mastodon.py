"""Mastodon with enough turns in val to time inference on."""

from msgspec.structs import replace

from datamodules import Corpus
from datamodules.corpora import MastodonDataModule


class LongVal(MastodonDataModule):
    """Val's 108 turns take 30 ms, a fifth of it to log their scores. Test has ten times as many."""

    def read(self) -> Corpus:
        corpus = super().read()
        return replace(corpus, splits={**corpus.splits, "val": corpus.splits["test"]})
