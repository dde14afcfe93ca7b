"""Each published format, on miniature files with invented content."""

import json
import pickle
import zipfile

import pytest

from datamodules.readers import read_corpus
from datamodules.readers.multiwoz_labels import SLOTS, clean_state, slot_name
from graphs.dialogue import Relation, Turn
from graphs.errors import TurngraphError


@pytest.fixture
def read(tmp_path):
    def write_and_read(corpus, files, **options):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if not isinstance(content, str | bytes):
                content = json.dumps(content)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_corpus(corpus, tmp_path, **{"as_released": True} | options)

    return write_and_read


def test_mastodon_holds_out_a_seeded_val(read):
    files = {"datatrainJoint.txt": "".join(f"0 +_I post {n} \n1 *_Q why ? \n" for n in range(30))}
    first, same, other = (
        read("mastodon", files, as_released=False, split_seed=s) for s in (0, 0, 1)
    )
    assert first.splits == same.splits != other.splits
    assert [len(first.splits[split]) for split in ("train", "val")] == [27, 3]
    assert "held out" in first.notes[-1]
    assert first.splits["val"][0].turns[1] == Turn(
        "why ?", labels={"sentiment": "neutral", "act": "yes_no_question"}
    )


def test_meld_keeps_ids_and_repairs_control_characters(read):
    table = (
        "Utterance,Speaker,Emotion,Sentiment,Dialogue_ID,Utterance_ID\n"
        "I\x92m fine,Ann,joy,positive,59,0\n"
        "Well\x85 no,Ann and Bo,anger,negative,59,4\n"
        "Hm,Bo,,,61,2\n"
    )
    first, second = read("meld", {"dev_sent_emo.csv": table}).splits["val"]
    assert (first.id, second.id) == ("59", "61")
    assert [turn.text for turn in first.turns] == ["I’m fine", "Well… no"]
    assert first.turns[1].voices == ["Ann", "Bo"]
    assert second.turns[0].labels == {}


def test_an_unknown_label_names_its_row(read):
    table = "Utterance,Speaker,Emotion,Dialogue_ID\nHi,Ann,joi,1\n"
    with pytest.raises(TurngraphError, match=r"row 2: Unknown emotion 'joi'. Did you mean 'joy'"):
        read("meld", {"dev_sent_emo.csv": table})


def test_dialogre_from_its_repository(read):
    lines = ["Speaker 1, Speaker 2: Morning, chief!", "Speaker 3:Get to work: now."]
    pairs = [
        {"x": "Speaker 1", "y": "Speaker 3", "rid": [5, 9], "t": ["chief", ""], "x_type": "PER"},
        {"x": "Speaker 2", "y": "work", "rid": [37], "t": [""]},
    ]
    files = {
        "data/dev.json": [[["Speaker 1: v1"], []]],
        "data_v2/en/data/dev.json": [[lines, pairs]],
    }
    (dialogue,) = read("dialogre", files).splits["val"]
    assert dialogue.voices() == [["Speaker 1", "Speaker 2"], ["Speaker 3"]]
    assert dialogue.turns[1].text == "Get to work: now."
    assert dialogue.relations == [
        Relation(
            "Speaker 1",
            "Speaker 3",
            ["per:boss", "per:friends"],
            "PER",
            triggers={"per:boss": "chief"},
        ),
        Relation("Speaker 2", "work", []),
    ]


def dailydialog_files(last_turns, last_labels, line=7852):
    last = " ".join(f"t{n} __eou__" for n in range(last_turns))
    return {
        "train/dialogues_train.txt": "Hi . __eou__\n" * (line - 1) + last,
        "train/dialogues_act_train.txt": "1 \n" * (line - 1) + "2 " * last_labels,
        "train/dialogues_emotion_train.txt": "0 \n" * (line - 1) + "4 " * last_labels,
    }


def test_dailydialog_mends_only_its_known_line(read):
    turns = read("dailydialog", dailydialog_files(12, 11)).splits["train"][-1].turns
    assert len(turns) == 11
    assert turns[4] == Turn("t4 t5", labels={"emotion": "happiness", "act": "question"})
    assert len(read("dailydialog", dailydialog_files(11, 11)).splits["train"][-1].turns) == 11
    with pytest.raises(TurngraphError, match="line 3: has 11 labels for 12 turns"):
        read("dailydialog", dailydialog_files(12, 11, line=3))


def test_emorynlp_csv_is_named_as_not_comparable(read):
    table = (
        "Utterance,Speaker,Emotion,Scene_ID,Season,Episode\n"
        'Hi,"[\'Ann\', ""Bo O\'Neil""]",Joyful,1,1,2\n'
        "Bye,['Ann'],Sad,1,1,3\n"
    )
    corpus = read("emorynlp", {"emorynlp_test_final.csv": table})
    assert [scene.id for scene in corpus.splits["test"]] == ["s01_e02_c01", "s01_e03_c01"]
    assert corpus.splits["test"][0].turns[0].voices == ["Ann", "Bo O'Neil"]
    assert "not comparable" in corpus.notes[0]


def test_iemocap_joins_on_ids_and_keeps_context(read):
    files = {
        "Session5/dialog/transcriptions/Ses05F_demo.txt": (
            "Ses05F_demo_M000 [001.0-002.0]: Guess what.\r\nF :Mm.\r\n"
            "Ses05F_demo_F000 [003.0-004.0]: What?\r\n"
        ),
        "Session5/dialog/EmoEvaluation/Ses05F_demo.txt": (
            "[3.0 - 4.0]\tSes05F_demo_F000\txxx\t[1, 1, 1]\nC-E1:\tSad;\t()\n\n"
            "[1.0 - 2.0]\tSes05F_demo_M000\texc\t[1, 1, 1]\n"
        ),
    }
    turns = read("iemocap", files).splits["test"][0].turns
    assert [(turn.speaker, turn.labels) for turn in turns] == [
        ("M", {"emotion": "excited"}),
        ("F", {}),
        ("F", {}),
    ]


def test_cosmic_pickle_has_test_before_val(read):
    names = ["a", "b", "c"]
    columns = [dict.fromkeys(names, cell) for cell in (["F"], [1], ["Oh."])]
    corpus = read("iemocap", {"iemocap.pkl": pickle.dumps([*columns, ["a"], ["b"], ["c"]])})
    assert [corpus.splits[split][0].id for split in ("train", "val", "test")] == ["a", "c", "b"]
    assert corpus.splits["val"][0].turns == [Turn("Oh.", "F", labels={"emotion": "sad"})]


def test_a_pickle_runs_no_code(read, capsys):
    class Speaks:
        def __reduce__(self):
            return print, ("it ran",)

    with pytest.raises(TurngraphError, match=r"builtins\.print"):
        read("iemocap", {"iemocap.pkl": pickle.dumps(Speaks())})
    assert not capsys.readouterr().out


def test_multiwoz_archive_puts_the_state_on_the_user_turn(tmp_path):
    hotel = {
        "semi": {"area": "not mentioned", "type": "guesthouse", "name": "Zorblax Inn"},
        "book": {"booked": [{"name": "x"}], "stay": "two"},
    }
    log = [{"text": "A room", "metadata": {}}, {"text": "Sure", "metadata": {"hotel": hotel}}]
    record = {"goal": {"hotel": {"info": {}}, "taxi": {}, "message": ["x"]}, "log": log}
    with zipfile.ZipFile(tmp_path / "MULTIWOZ2.4.zip", "w") as archive:
        archive.writestr("w/data.json", json.dumps({f"{name}.json": record for name in "ABC"}))
        archive.writestr("w/valListFile.json", "B.json\n")
        archive.writestr("w/testListFile.json", "C.json\n")
    corpus = read_corpus("multiwoz", tmp_path / "MULTIWOZ2.4.zip")
    (dialogue,) = corpus.splits["val"]
    state = {"hotel-type": "guest house", "hotel-name": "zorblax inn", "hotel-book stay": "2"}
    assert dialogue.turns == [Turn("A room", "user", state=state), Turn("Sure", "system")]
    assert (dialogue.id, dialogue.extra) == ("B.json", {"domains": ["hotel"]})
    assert corpus.edition.startswith("2.4")


def test_star_labels_become_words_that_can_be_copied(read):
    values = dict.fromkeys(SLOTS, "none")
    values |= {"hotel-type": "false", "hotel-parking": "true", "hotel-area": "do not care"}
    header = ["# Dialogue ID", "Turn Index", "Last Turn", "System Response", "User Utterance"]
    rows = [[*header, *values, ""], ["A.json", "0", "True", "", "a room", *values.values()]]
    corpus = read("multiwoz", {"dev.tsv": "\n".join(map("\t".join, rows))})
    assert corpus.splits["val"][0].turns[0].state == {
        "hotel-area": "dontcare",
        "hotel-parking": "yes",
        "hotel-type": "guest house",
    }


def test_every_spelling_of_a_slot_is_one_slot():
    assert len(SLOTS) == 30
    assert slot_name("hotel-semi-area") == slot_name("hotel-area") == "hotel-area"
    assert {slot_name(f"train-{name}") for name in ("leave at", "semi-leaveAt")} == {
        "train-leaveat"
    }
    assert {slot_name(f"hotel-{name}") for name in ("bookday", "book-day")} == {"hotel-book day"}


@pytest.mark.parametrize(
    ("slot", "raw", "value"),
    [
        ("hotel-area", "don't care", "dontcare"),
        ("hotel-area", "Tuesday", "none"),
        ("hotel-internet", "free", "yes"),
        ("hotel-internet", "y", "yes"),
        ("hotel-stars", "four-star", "4"),
        ("hotel-pricerange", "cheap|moderate", "cheap|moderate"),
    ],
)
def test_values_are_repaired(slot, raw, value):
    assert clean_state([(slot, raw)]) == {slot: value}


def document(**changes):
    vertices = [
        [{"name": "Ann Lee", "sent_id": 0, "pos": [0, 2], "type": "PER"}],
        [{"name": "Peru", "sent_id": 1, "pos": [2, 3], "type": "LOC"}],
    ]
    sentences = [["Ann", "Lee", "sings"], ["In", " ", "Peru", "."]]
    return {"title": "Ann", "sents": sentences, "vertexSet": vertices} | changes


def test_docred_gives_character_offsets_and_one_record_a_pair(read):
    facts = [
        {"h": 0, "t": 1, "r": "P27", "evidence": [1]},
        {"h": 0, "t": 1, "r": "P19", "evidence": []},
    ]
    corpus = read("docred", {"dev.json": [document(labels=facts)], "test.json": [document()]})
    (dialogue,) = corpus.splits["val"]
    mentions = [entity.mentions[0] for entity in dialogue.entities]
    assert [dialogue.turns[m.turn].text[m.start : m.end] for m in mentions] == ["Ann Lee", "Peru"]
    (pair,) = dialogue.relations
    assert pair.labels == ["P27", "P19"]
    assert pair.evidence == {"P27": [1]}
    assert corpus.notes == ["test has no labels: it is predicted, not scored."]


@pytest.mark.parametrize(
    ("corpus", "files", "message"),
    [
        ("dialogre", {"notes.txt": "x"}, "does not hold DialogRE"),
        ("dialogre", {"dev.json": '[[["Speaker 1: Hi"'}, "complete"),
        ("dialogre", {"dev.json": [document()]}, "not in this corpus's format"),
        ("dialogre", {"dev.json": []}, "no dialogues"),
        ("mastodon", {"datatestJoint.txt": "0 +_I hi\noops\n"}, "line 2: expected"),
        ("multiwoz", {"data.json": {}}, "valListFile"),
        ("docred", {"dev.json": [document(sents=[["Ann"]])]}, "outside its sentence"),
        ("iemocap", {"iemocap.pkl": b"not a pickle"}, "is not COSMIC's"),
        ("medl", {}, "Did you mean 'meld'"),
    ],
)
def test_bad_files_are_explained(read, corpus, files, message):
    with pytest.raises(TurngraphError, match=message):
        read(corpus, files)
