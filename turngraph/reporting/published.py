"""The papers' own test scores, and the runs that they can stand beside."""

from typing import NamedTuple

from datamodules.corpus import UNSEEN_TEST
from turngraph.run_folder import RunRecord


class Published(NamedTuple):
    """`verified` is false for a figure that has not been checked against its paper."""

    percent: float
    encoder: str
    verified: bool = True

    def __str__(self) -> str:
        return f"{self.percent:.1f} {self.encoder}{'' if self.verified else ' [U]'}"


# By model, corpus, task and metric.
PUBLISHED = {
    "CoGAT mastodon sentiment macro_f1_without_neutral": Published(48.1, "BiLSTM", False),
    "CoGAT mastodon act weighted_pr_f1": Published(60.5, "BiLSTM", False),
    "CoGAT dailydialog emotion macro_f1": Published(51.0, "BiLSTM", False),
    "CoGAT dailydialog act macro_f1": Published(79.4, "BiLSTM", False),
    "TucoreGCN dialogre relation f1": Published(65.5, "BERT-base"),
    "TucoreGCN dialogre relation f1c": Published(60.2, "BERT-base"),
    "TucoreGCN meld emotion weighted_f1": Published(62.47, "BERT-base"),
    "TucoreGCN emorynlp emotion weighted_f1": Published(36.01, "BERT-base"),
    "TucoreGCN dailydialog emotion micro_f1_without_neutral": Published(58.34, "BERT-base"),
    "CKCL iemocap emotion weighted_f1": Published(67.16, "RoBERTa-large", False),
    "CKCL meld emotion weighted_f1": Published(66.21, "RoBERTa-large", False),
    "CKCL emorynlp emotion weighted_f1": Published(40.23, "RoBERTa-large", False),
    "CKCL dailydialog emotion micro_f1_without_neutral": Published(60.96, "RoBERTa-large", False),
}
# Where the editions of a corpus differ, the ones that the figures were measured on.
EDITIONS = {
    "CoGAT mastodon": ("Co-GAT",),
    "TucoreGCN dialogre": ("v2",),
    "TucoreGCN emorynlp": ("official", "DialogXL"),
    "CKCL emorynlp": ("CSV",),
    "CKCL iemocap": ("COSMIC",),
}


def published_for(record: RunRecord, task: str, metric: str) -> Published | None:
    """Only for the papers' own setting: their edition, with later turns in view."""
    pairing = f"{record.identity['model']} {record.corpus}"
    same_edition = record.edition in EDITIONS.get(pairing, (record.edition,))
    whole_test = UNSEEN_TEST not in record.edition
    if same_edition and whole_test and record.identity["model.context"] == "full":
        return PUBLISHED.get(f"{pairing} {task} {metric}")
    return None
