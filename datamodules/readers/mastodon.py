"""Mastodon (Cerisara et al., COLING 2018): a sentiment and a dialogue act for each post."""

import re
from pathlib import Path

from datamodules.archives import find_files
from datamodules.corpus import Corpus
from datamodules.files import File
from datamodules.readers.labels import Codebook
from datamodules.readers.turn_lists import read_cogat
from datamodules.splits import ANY_SPLIT, by_split, split_in_name
from graphs.dialogue import Dialogue, Turn
from graphs.schema import Schema, Task

SENTIMENT_CODES = {"-": "negative", "*": "neutral", "+": "positive"}
ACT_CODES = {
    "A": "agreement",
    "D": "disagreement",
    "E": "offer",
    "F": "acknowledgement",
    "H": "greeting",
    "I": "statement",
    "J": "exclamation",
    "M": "sympathy",
    "O": "open_question",
    "Q": "yes_no_question",
    "R": "request",
    "S": "suggestion",
    "T": "thanking",
    "V": "performative",
    "W": "answer",
}
SENTIMENT = Task(
    "sentiment", "turn", tuple(SENTIMENT_CODES.values()), "macro_f1_without_neutral", "neutral"
)
ACT = Task("act", "turn", tuple(ACT_CODES.values()), "weighted_pr_f1")
SENTIMENTS, ACTS = Codebook(SENTIMENT, SENTIMENT_CODES), Codebook(ACT, ACT_CODES)
POST = re.compile(r"(\d+) (\S)_(\S)(?: (.*))?")


def read(path: Path) -> Corpus:
    found = find_files(
        path,
        rf"data{ANY_SPLIT}Joint\.txt|{ANY_SPLIT}\.json",
        "Mastodon (datatrainJoint.txt, or Co-GAT's train.json)",
    )
    files = by_split(found, lambda name: split_in_name(re.sub("data|joint", " ", name.lower())))
    corpus = Corpus("mastodon", Schema((SENTIMENT, ACT)), {}, "Co-GAT")
    for split, file in files.items():
        if file.suffix == ".json":
            corpus.splits[split] = read_cogat(file, split, SENTIMENTS, ACTS)
        else:
            corpus.splits[split] = _read_posts(file, split)
            corpus.edition = "original"
    if corpus.edition == "original":
        corpus.notes.append(
            "Published scores use Co-GAT's edition, which has its own val split and about 70 "
            "other posts: scores on the original files are close but not strictly comparable."
        )
    return corpus


def _read_posts(file: File, split: str) -> list[Dialogue]:
    dialogues: list[Dialogue] = []
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        place = f"line {number}"
        post = POST.fullmatch(line.strip())
        if not post:
            raise file.error("expected `POSITION SENTIMENT_ACT TEXT`, as in `0 +_I hello`.", place)
        position, sentiment, act, text = post.groups("")
        if position == "0" or not dialogues:
            dialogues.append(Dialogue([], f"{split}-{len(dialogues)}"))
        labels = SENTIMENTS.read(sentiment, file, place) | ACTS.read(act, file, place)
        dialogues[-1].turns.append(Turn(text, labels=labels))
    return dialogues
