import csv
import io
import json
import tempfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datamodules.corpus import Corpus
from datamodules.readers import read_corpus
from datamodules.readers.custom import stream_dialogues
from datamodules.writer import write_corpus
from graphs import limits
from graphs.dialogue import Dialogue, Relation, Turn
from graphs.errors import TurngraphError
from graphs.schema import Schema, Task

HEADER = ["dialogue_id", "speaker", "text", "act"]
ROWS = [
    ["007", "Ann", 'Café, "please"; now', "ask"],
    ["007", "Bo", "NA", ""],
    ["1e3", "Zoë", "你好\x85again", "greet"],
]
EXPECTED = [
    Dialogue([Turn(ROWS[0][2], "Ann", labels={"act": "ask"}), Turn("NA", "Bo")], "007"),
    Dialogue([Turn(ROWS[2][2], "Zoë", labels={"act": "greet"})], "1e3"),
]


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(*sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


def read_whole(path, **options):
    return read_corpus("custom", path, default_split="test", **options).splits["test"]


CLEAN = table([HEADER, *ROWS])
RECORDS = [dialogue.to_dict() for dialogue in EXPECTED]
CHATS = [
    {
        "conversation_id": dialogue.id,
        "messages": [{"role": t.speaker, "content": t.text, **t.labels} for t in dialogue.turns],
    }
    for dialogue in EXPECTED
]
FORMS = {
    "clean.csv": CLEAN,
    "excel.csv": CLEAN.encode("utf-8-sig"),
    "unicode.txt": table([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "semicolons.CSV": "sep=;\n" + table([HEADER, *ROWS], delimiter=";"),
    "unquoted.tsv": "\n".join(map("\t".join, [HEADER, *ROWS])),
    "titled.csv": table([["Transcript"], [], HEADER, ROWS[0], [""] * 4, *ROWS[1:]]),
    "names.csv": table([["Conversation ID", " Role", "UTTERANCE", "Act "], *ROWS]),
    "trailing.csv": table([HEADER, *([*row, ""] for row in ROWS)]),
    "index.csv": table([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]),
    "interleaved.csv": table([HEADER, ROWS[0], ROWS[2], ROWS[1]]),
    "joined.csv": table([HEADER, *ROWS[:2], HEADER, ROWS[2], ["Total", "", "", ""]]),
    "merged.xlsx": workbook(
        [["Read me"]], [["Chats"], HEADER, ROWS[0], [None, "Bo", "NA"], ROWS[2]]
    ),
    "dialogues.jsonl": json_lines(RECORDS),
    "indented.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"dialogues": RECORDS}),
    "chats.jsonl": json_lines(CHATS),
    "rows.jsonl": json_lines(
        dict(zip(HEADER, [*row[:3], row[3] or float("nan")], strict=True)) for row in ROWS
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_dialogues(write, name):
    assert read_whole(write(name, FORMS[name])) == EXPECTED


def test_other_column_names_and_encodings_are_options(write):
    path = write("a.csv", "Ticket,Body,Mood\n1,Café,good\n".encode("cp1252"))
    with pytest.raises(TurngraphError, match="Save it as UTF-8"):
        read_whole(path)
    columns = {"dialogue_id": "ticket", "text": "Body"}
    assert read_whole(path, columns=columns, labels=["mood"], encoding="cp1252") == [
        Dialogue([Turn("Café", labels={"mood": "good"})], "1")
    ]


def test_spreadsheet_numbers_read_as_typed_and_turn_numbers_give_the_order(write):
    rows = [["dialogue_id", "turn", "text", "label"], [7, 10, 42, 1.0], [7.0, 9, "first", 0]]
    (dialogue,) = read_whole(write("a.xlsx", workbook(rows)))
    assert dialogue.id == "7"
    assert [(t.text, t.labels["label"]) for t in dialogue.turns] == [("first", "0"), ("42", "1")]


def test_label_columns_are_told_from_bookkeeping(write):
    rows = [[n // 2, "hi", "ab"[n % 2], f"9:0{n % 3}", f"remark {n}", "web"] for n in range(60)]
    path = write("a.csv", table([["id", "text", "Topic", "StartTime", "why", "channel"], *rows]))
    corpus = read_corpus("custom", path)
    assert corpus.schema == Schema((Task("topic", "turn", ("a", "b"), "weighted_f1"),))
    assert set(corpus.splits["val"][0].turns[0].extra) == {"StartTime", "why", "channel"}


def test_labels_are_spelled_one_way_and_unseen_ones_reported(write, tmp_path):
    header = "dialogue_id,text,mood\n"
    write("chats_train.csv", header + "1,a,Neutral\n1,b, neutral \n2,c,Neutral\n2,d,angry\n")
    write("chats_dev.csv", header + "1,e,NEUTRAL\n1,f,bored\n")
    write("test.csv", "dialogue_id,text\n1,g\n")
    corpus = read_corpus("custom", tmp_path)
    assert corpus.schema["mood"].labels == ("angry", "Neutral")
    assert corpus.schema["mood"].neutral == "Neutral"
    assert [turn.labels["mood"] for turn in corpus.splits["val"][0].turns] == ["Neutral", "bored"]
    assert "scored as missed: 'bored' (1)" in corpus.notes[-2]
    assert "test has no labels" in corpus.notes[-1]


def test_a_speaker_is_one_person_however_typed(write):
    path = write("a.jsonl", json_lines([{"turns": [["Ann", "a"], ["Bo", "b"], [" ANN ", "c"]]}]))
    assert next(stream_dialogues(path)).voices() == [["Ann"], ["Bo"], ["Ann"]]


def test_a_drawn_split_is_seeded_and_scores_only_labelled_dialogues(write):
    rows = [[n, "A", "hi", "ask" if n < 20 else ""] for n in range(60) for _ in range(2)]
    path = write("a.csv", table([HEADER, *rows]))
    first, same, other = (read_corpus("custom", path, split_seed=seed).splits for seed in (0, 0, 1))
    assert first == same != other
    ids = {split: [int(dialogue.id) for dialogue in part] for split, part in first.items()}
    assert sorted(ids["train"] + ids["val"] + ids["test"]) == list(range(60))
    assert len(ids["val"]) == len(ids["test"]) == 2
    assert max(ids["val"] + ids["test"]) < 20


def test_a_split_column_is_followed(write):
    rows = [[n, "hi", "ask", name] for n, name in enumerate(["Train", "train", "DEV", "test "])]
    corpus = read_corpus(
        "custom", write("a.csv", table([["dialogue_id", "text", "act", "split"], *rows]))
    )
    ids = {split: [dialogue.id for dialogue in part] for split, part in corpus.splits.items()}
    assert ids == {"train": ["0", "1"], "val": ["2"], "test": ["3"]}


def test_relations_and_states_become_tasks(write):
    record = {
        "turns": [{"text": "Four stars", "state": {"hotel": {"stars": 4, "area": None}}}],
        "relations": [{"subject": "Ann", "object": "Bo", "label": "boss", "source": "HR"}],
    }
    corpus = read_corpus("custom", write("a.jsonl", json_lines([record] * 3)))
    assert corpus.schema.tasks == (
        Task("relation", "relation", ("boss",), "f1"),
        Task("state", "state", ("hotel-stars",), "joint_accuracy"),
    )
    (dialogue,) = corpus.splits["val"]
    assert dialogue.turns[0].state == {"hotel-stars": "4"}
    assert dialogue.relations == [Relation("Ann", "Bo", ["boss"], extra={"source": "HR"})]


def test_streaming_needs_no_labels_and_reads_no_further_than_asked(write):
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url"}]
    chat = {"messages": [{"role": "user", "content": parts, "at": 5, "Act": "ASK"}], "shop": "A"}
    path = write("a.jsonl", json_lines([chat]) + "broken\n")
    assert next(stream_dialogues(path)) == Dialogue(
        [Turn("Look", "user", extra={"at": 5, "Act": "ASK"})], "1", extra={"shop": "A"}
    )
    schema = Schema((Task("act", "turn", ("ask",), "weighted_f1"),))
    assert next(stream_dialogues(path, schema=schema)).turns[0].labels == {"act": "ask"}


TOP = "dialogue_id,text,act\n"
TURN = {"text": "Hi", "labels": {"act": "ask"}}
BAD_FILES = [
    ("a.csv", TOP + "1,Hi,ask\n1,Hi, there,ask\n", r"a\.csv, row 3: has 4 fields"),
    ("a.csv", TOP + "1,Hi,ask\n1,Hi, there,\n", "row 3: has 4 fields"),
    ("a.csv", TOP + '1,"two\nlines",ask\n1,ask\n', "row 4: has 2 fields"),
    ("a.csv", TOP + '1,"Hi,ask\n2,Bye,ask\n', "row 2: a quote is left open"),
    ("a.csv", TOP + "1,a,ask\n1,b,ask\n,c,ask\n", "row 4: has no dialogue id"),
    ("a.csv", TOP + "1,,ask\n1,,ask\n", "dialogue '1' has no text"),
    ("a.csv", TOP + "1,Hi,ask\n", "two labelled dialogues"),
    ("a.csv", TOP, "no dialogues"),
    ("a.csv", "", "no header"),
    ("a.csv", "id,text,act\n1,a,ask\n2,b,ask\n", "no `dialogue_id`"),
    ("a.csv", "dialogue_id,text,act,Act\n1,a,b,c\n", "two columns are named"),
    ("a.csv", "dialogue_id,text\n1,a\n", "no labels"),
    ("a.csv", "dialogue_id,text,split\n1,a,train\n1,b,test\n", "in both train and test"),
    ("a.csv", "dialogue_id,text,split\n1,a,tarin\n", "row 2: .*Did you mean 'train'"),
    ("a.xlsx", "not a workbook", "XLSX"),
    ("a.xlsx", workbook([HEADER, *ROWS], [HEADER, *ROWS]), "several sheets"),
    ("a.pdf", "x", "save it as one of"),
    ("a.jsonl", json_lines([{"turns": [TURN]}]) + '{"turns": [\n', "line 2: is not valid JSON"),
    ("a.jsonl", '{"turns": ["a"]\n{"turns": ["b"]}\n', "line 1: is not valid JSON"),
    ("a.jsonl", json_lines([{"turns": [TURN, {"txt": "x"}]}]), "line 1: in turn 2, a turn needs"),
    ("a.jsonl", json_lines([{"turns": []}]), "at least one turn"),
    ("a.jsonl", json_lines([{"turns": [TURN | {"labels": {"act": ["a"]}}]}]), "not a list"),
    ("a.jsonl", json_lines([{"turns": [TURN], "relations": [{"subject": "A"}]}]), "`object`"),
    ("a.jsonl", json_lines([{"turns": ["\ud83d"]}]), "half of an escaped character"),
    ("a.jsonl", json_lines([{"title": "x"}]), "expected a dialogue"),
    ("a.json", "[" * 100_000, "nested too deeply"),
    ("a.csv", TOP + f"1,{'x' * (limits.MAX_TURN_CHARACTERS + 1)},a\n", "row 2: turn 1 .* limit"),
    ("a.csv", TOP + "1,x,a\n" * (limits.MAX_TURNS + 1), "5,001 turns and the limit"),
]


@pytest.mark.parametrize(
    ("name", "content", "message"), BAD_FILES, ids=[bad[2] for bad in BAD_FILES]
)
def test_bad_files_get_one_line_that_names_the_cause(write, name, content, message):
    with pytest.raises(TurngraphError, match=message) as raised:
        read_corpus("custom", write(name, content))
    assert name in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_mistyped_label_column_names_the_nearest(write):
    with pytest.raises(TurngraphError, match="Did you mean 'act'"):
        read_corpus("custom", write("a.csv", CLEAN), labels=["acts"])


def test_numbered_files_add_up_but_rivals_are_refused(write, tmp_path):
    write("train_1.csv", CLEAN)
    write("train_2.csv", CLEAN)
    assert read_corpus("custom", tmp_path, as_released=True).splits == {"train": EXPECTED * 2}
    write("train_old.csv", CLEAN)
    with pytest.raises(TurngraphError, match="may be the same data"):
        read_corpus("custom", tmp_path)


def test_a_thousand_turns_are_within_the_limits(write):
    assert len(read_whole(write("a.csv", TOP + "1,x,a\n" * 1000))[0].turns) == 1000


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=12)


@given(st.lists(TEXTS, max_size=5), st.sampled_from(",;\t|"))
def test_any_text_survives_a_table(texts, separator):
    rows = [["dialogue_id", "text"], *(["1", text] for text in ["start", *texts])]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.csv")
        path.write_bytes(table(rows, delimiter=separator).encode())
        (dialogue,) = stream_dialogues(path)
    assert [turn.text for turn in dialogue.turns] == ["start", *texts]


@given(
    st.lists(
        st.builds(
            Turn,
            text=TEXTS,
            speaker=st.sampled_from(["", "Ann", "Bo"]),
            labels=st.sampled_from([{}, {"act": "ask"}]),
            state=st.sampled_from([None, {}, {"area": "east"}]),
            extra=st.dictionaries(TEXTS, st.none() | st.integers() | TEXTS, max_size=2),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_any_dialogue_survives_conversion(turns):
    schema = Schema((Task("act", "turn", ("tell", "ask"), "macro_f1"),))
    corpus = Corpus("mine", schema, {"test": [Dialogue(turns, "d")]})
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(corpus, Path(folder))
        again = read_corpus("custom", folder)
    assert (again.schema, again.splits) == (schema, corpus.splits)


KEYS = st.sampled_from(["turns", "text", "labels", "state", "relations", "entities", "id", "split"])
JSON = st.recursive(
    st.none() | st.integers() | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)
)


@given(st.dictionaries(KEYS, JSON), st.dictionaries(KEYS, JSON))
def test_any_json_is_read_or_explained(dialogue, turn):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.json")
        path.write_text(json.dumps({"turns": [{"text": "Hi"} | turn]} | dialogue))
        try:
            assert read_corpus("custom", path, as_released=True).splits
        except TurngraphError as error:
            assert str(error).startswith((str(path), "Dialogue"))
