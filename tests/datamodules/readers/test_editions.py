"""The real corpora against counts made independently of these readers."""

import gzip
import json
from collections import Counter
from functools import cache

import pytest

from datamodules.readers import read_corpus
from datamodules.writer import write_corpus
from graphs.errors import TurngraphError

# Dialogues, then turns, for train, val and test.
COUNTS = {
    "dialogre/v1": ((1073, 358, 357), (14024, 4685, 4420)),
    "dialogre/v2-en": ((1073, 358, 357), (14024, 4685, 4420)),
    "dialogre/v2-cn": ((1073, 358, 357), (14021, 4683, 4419)),
    "meld/csv": ((1038, 114, 280), (9989, 1109, 2610)),
    "meld/csv-mojibake": ((1038, 114, 280), (9989, 1109, 2610)),
    "emorynlp/official-json": ((0, 99, 85), (0, 1344, 1328)),
    "emorynlp/dialogxl-json": ((713, 99, 85), (9934, 1344, 1328)),
    "emorynlp/meld-csv": ((659, 89, 79), (7551, 954, 984)),
    # 10,039 evaluated utterances, 48 with an id and no evaluation, and 152 asides.
    "iemocap/official-text": ((120, 0, 31), (8042, 0, 2197)),
    "iemocap/dialogxl-json": ((100, 20, 31), (6490, 1401, 2196)),
    "iemocap/cosmic-pkl": ((108, 12, 31), (5163, 647, 1623)),
    "dailydialog/official": ((11118, 1000, 1000), (87170, 8069, 7740)),
    "dailydialog/cogat-json": ((0, 1000, 1000), (0, 8069, 7740)),
    "mastodon/original": ((268, 0, 267), (1063, 0, 1142)),
    "mastodon/cogat-json": ((243, 26, 267), (967, 108, 1142)),
    # Editions that store exchanges have no reply after the last user turn.
    "multiwoz/2.1-star-tsv": (
        (7904, 1000, 999),
        (2 * 54984 - 7904, 2 * 7371 - 1000, 2 * 7368 - 999),
    ),
    "multiwoz/2.4-icdst-sample": ((0, 100, 0), (0, 2 * 731 - 100, 0)),
    "multiwoz/2.1-convlab2": ((0, 999, 1000), (0, 14730, 14744)),
    "multiwoz/2.0-convlab": ((0, 999, 1000), (0, 14730, 14744)),
    "multiwoz/2.1-partial": ((333, 999, 1000), (3034, 14730, 14744)),
    "multiwoz/2.2-sample": ((5, 0, 0), (46, 0, 0)),
    "multiwoz/2.2-truncated": ((17, 2, 2), (34, 4, 4)),
    "docred/official": ((3053, 0, 1000), (24256, 0, 7944)),
    "docred/re-docred": ((0, 500, 500), (0, 4110, 3966)),
    "docred/dev-subset-revisit": ((0, 96, 0), (0, 737, 0)),
    "docred/dev-subset-hwe": ((0, 699, 0), (0, 5688, 0)),
}


@pytest.fixture(scope="module")
def edition(shared):
    return cache(
        lambda name: read_corpus(name.split("/")[0], shared / "data" / name, as_released=True)
    )


def per_split(corpus, count):
    return tuple(
        sum(map(count, corpus.splits.get(split, []))) for split in ("train", "val", "test")
    )


def turns_of(corpus, *splits):
    return [
        turn for split in splits for dialogue in corpus.splits[split] for turn in dialogue.turns
    ]


@pytest.mark.parametrize("name", COUNTS)
def test_counts_and_round_trip(edition, name, tmp_path):
    corpus = edition(name)
    assert per_split(corpus, lambda dialogue: 1) == COUNTS[name][0]
    assert per_split(corpus, lambda dialogue: len(dialogue.turns)) == COUNTS[name][1]

    write_corpus(corpus, tmp_path)
    again = read_corpus("custom", tmp_path, as_released=True)
    assert (again.schema, again.edition) == (corpus.schema, corpus.edition)
    assert again.splits == corpus.splits


@pytest.mark.parametrize(
    ("name", "task", "expected"),
    [
        ("meld/csv", "emotion", {"neutral": 1256, "joy": 402, "fear": 50}),
        ("emorynlp/official-json", "emotion", {"neutral": 349, "mad": 113, "sad": 98}),
        ("dailydialog/official", "emotion", {"neutral": 6321, "disgust": 47, "surprise": 116}),
        ("dailydialog/official", "act", {"inform": 3534, "directive": 1278, "commissive": 718}),
        ("mastodon/original", "sentiment", {"neutral": 479, "negative": 372, "positive": 291}),
        ("mastodon/cogat-json", "act", {"statement": 591, "acknowledgement": 3}),
    ],
)
def test_labels_of_the_test_split(edition, name, task, expected):
    counts = Counter(turn.labels[task] for turn in turns_of(edition(name), "test"))
    assert {label: counts[label] for label in expected} == expected


def test_dialogre_pairs_and_labels(edition):
    corpus = edition("dialogre/v2-en")
    assert per_split(corpus, lambda dialogue: len(dialogue.relations)) == (5997, 1914, 1862)
    labels = per_split(
        corpus, lambda dialogue: sum(len(pair.labels) for pair in dialogue.relations)
    )
    assert labels == (6290 - 1298, 1992 - 395, 1921 - 391)
    assert not corpus.notes
    assert "not comparable" in edition("dialogre/v1").notes[0]


def test_dialogre_keeps_the_source_lines_and_relation_names(edition, shared):
    source = json.loads((shared / "data/dialogre/v2-en/dev.json").read_bytes())
    for (lines, pairs), dialogue in zip(
        source, edition("dialogre/v2-en").splits["val"], strict=True
    ):
        assert [turn.line.replace(": ", ":", 1) for turn in dialogue.turns] == [
            ":".join(part.removeprefix(" ") for part in line.split(":", 1)) for line in lines
        ]
        assert [pair.labels or ["unanswerable"] for pair in dialogue.relations] == [
            pair["r"] for pair in pairs
        ]


def test_both_meld_editions_read_the_same(edition):
    assert edition("meld/csv").splits == edition("meld/csv-mojibake").splits


def test_iemocap_joins_labels_to_transcripts(edition):
    turns = turns_of(edition("iemocap/official-text"), "train", "test")
    assert sum(bool(turn.labels) or "other_emotion" in turn.extra for turn in turns) == 10039
    assert Counter(turn.labels["emotion"] for turn in turns if turn.labels) == {
        "frustrated": 1849, "neutral": 1708, "angry": 1103, "sad": 1084, "excited": 1041,
        "happy": 595,
    }  # fmt: skip
    dialogxl = edition("iemocap/dialogxl-json")
    labelled = per_split(
        dialogxl, lambda dialogue: sum(bool(turn.labels) for turn in dialogue.turns)
    )
    assert labelled == (4778, 980, 1622)


def test_multiwoz_states_equal_those_of_trade(edition, shared):
    with gzip.open(shared / "golden/multiwoz/dev_states.json.gz") as golden:
        expected = json.load(golden)
    assert expected == {
        dialogue.id: [turn.state for turn in dialogue.turns if turn.speaker == "user"]
        for dialogue in edition("multiwoz/2.1-convlab2").splits["val"]
    }


def test_docred_facts_and_mentions(edition):
    corpus = edition("docred/official")
    assert per_split(corpus, lambda document: len(document.entities)) == (59493, 0, 19539)
    train = corpus.splits["train"]
    assert sum(len(pair.labels) for document in train for pair in document.relations) == 38180
    assert all(document.relations is None for document in corpus.splits["test"])
    spelled_alike = [
        document.turns[mention.turn].text[mention.start : mention.end].replace(" ", "")
        == mention.name.replace(" ", "")
        for document in train
        for entity in document.entities
        for mention in entity.mentions
    ]
    assert sum(spelled_alike) / len(spelled_alike) > 0.99


def test_a_folder_of_several_editions_is_not_guessed(shared):
    with pytest.raises(TurngraphError, match=r"several editions.*csv-mojibake"):
        read_corpus("meld", shared / "data/meld")
