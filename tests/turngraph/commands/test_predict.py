import csv
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tracemalloc
from html import unescape
from itertools import count, islice, permutations
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import turngraph
from datamodules.readers.custom import stream_dialogues
from graphs.dialogue import Dialogue, Turn
from graphs.errors import TurngraphError
from lightning_modules import CoGAT, prediction
from tests.samples import CHATS, SCENES, write_dialogues
from tests.states import BOOKINGS
from tests.trained import CASES, saved
from turngraph.outputs.table import inert

MARKUP = "</script><!--<script>document.title='ran'</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def model_of(tmp_path_factory, tiny_encoder):
    """Each case's `model/`, moved away from everything that it was made from."""

    @functools.cache
    def folder(case):
        made = tmp_path_factory.mktemp(case)
        moved = shutil.move(saved(case, made, tiny_encoder), tmp_path_factory.mktemp("moved"))
        shutil.rmtree(made)
        return moved

    return folder


@pytest.fixture
def predict(command, model_of):
    def run(case, source, output, *options):
        if not isinstance(source, str):
            source = write_dialogues(Path("in.jsonl"), source)
        done = command("predict", model_of(case), source, "--output", output, *options)
        assert done.status == 0, done.err
        with Path(output).open(encoding="utf-8", newline="") as file:
            read = {".csv": csv.DictReader, ".jsonl": lambda lines: map(json.loads, lines)}
            return list(read.get(Path(output).suffix, embedded)(file))

    return run


def embedded(lines):
    found = (re.search(r'class="dialogue">(.*)</script>', line) for line in lines)
    return [json.loads(match[1]) for match in found if match]


def answered(record):
    return [each for each in record.get("relations", []) + record["turns"] if "predicted" in each]


@pytest.mark.parametrize("case", CASES)
def test_every_method_writes_every_format(case, predict, model_of):
    dialogues = CASES[case][2]
    records = predict(case, dialogues, "out.jsonl", "--device=cpu")
    assert records == turngraph.load(model_of(case)).predict(dialogues)
    assert [record["id"] for record in records] == [dialogue.id for dialogue in dialogues]
    assert all(map(answered, records))

    rows = predict(case, dialogues, "out.csv", "--batch_size=1")
    holder = "relations" if dialogues is SCENES else "turns"
    assert [row["dialogue_id"] for row in rows] == [r["id"] for r in records for _ in r[holder]]

    shown = predict(case, dialogues, "out.html", "--explain=1")
    assert [len(each["answers"]) for each in shown] == [len(answered(r)) for r in records]
    assert shown[1]["graphs"] is None
    for answer in shown[0]["answers"]:
        assert bool(shown[0]["graphs"][answer["graph"]]["edges"]) == (case != "baseline")
        assert bool(answer["reasons"]) == (not case.startswith(("baseline", "tucore")))


@pytest.mark.parametrize("case", CASES)
def test_odd_dialogues_are_answered(case, predict):
    odd = Dialogue([Turn("", "Ann"), Turn("🙂🙂 你好", "Bo"), Turn(" ")], "odd")
    crowd = Dialogue([Turn("Hi", f"P{n}") for n in range(40)], "crowd")
    long = Dialogue([Turn("Hi", f"P{n % 2}") for n in range(1000)], "long")
    # Each pair or turn is an encoder pass of these methods, so they get one of the large ones.
    large = {"tucore": [long], "tucore-turns": [crowd], "trade": [crowd]}.get(case, [crowd, long])
    dialogues = [odd, *large]
    for dialogue, record in zip(dialogues, predict(case, dialogues, "out.jsonl"), strict=True):
        people = len({voice for voices in dialogue.voices() for voice in voices})
        if case == "geda-all-pairs":
            assert len(record["entities"]) == len({t.speaker for t in dialogue.turns} - {""})
        else:
            pairs = CASES[case][2] is SCENES
            assert len(answered(record)) == (
                people * (people - 1) if pairs else len(dialogue.turns)
            )


@pytest.mark.parametrize("case", ["geda", "tucore"])
def test_unlisted_pairs_are_those_of_entities_and_speakers(case, model_of):
    model = turngraph.load(model_of(case))
    turns = [{"speaker": turn.speaker, "text": turn.text} for turn in SCENES[0].turns]
    entities = [{"name": "Dee"}, {"name": "ann"}]
    (record,) = model.predict([{"turns": turns, "entities": entities}])
    pairs = [(pair["subject"], pair["object"]) for pair in record["relations"]]
    assert pairs == list(permutations(["Dee", "ann", "Bo"], 2))
    assert model.predict([[("Ann", "Alone.")]])[0]["relations"] == []
    with pytest.raises(TurngraphError, match="List the pairs"):
        model.predict([[(f"P{n}", "Hi") for n in range(101)]])


def test_a_table_keeps_its_rows_and_columns(predict, model_of):
    given = [
        ["Ticket", "turn", "Who", "Body", "split", "=note", "Act"],
        ["007", "2", "Bo", "Snow.", "new", "-5", "TELL"],
        ["7", "1", "Cy", "=1+1", "new", "@home", ""],
        ["007", "1", "bo ", "Why is it\nso late?", "new", "a,b", "ask"],
        ["8", "1", "Cy", "", "", "", ""],
    ]
    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(given)
    rows = predict(
        "cogat", "in.csv", "out.csv", "--columns=text=Body,dialogue_id=Ticket,speaker=Who"
    )
    given[0][5], given[2][3], given[2][5] = "'=note", "'=1+1", "'@home"
    assert [list(rows[0])[:7], *(list(row.values())[:7] for row in rows)] == given
    (late,) = turngraph.load(model_of("cogat")).predict([[("Bo", given[3][3]), ("Bo", "Snow.")]])
    for row, turn in zip((rows[2], rows[0]), late["turns"], strict=True):
        assert row["predicted_act"] == turn["predicted"]["act"]
        best = max(turn["probabilities"]["act"].values())
        assert float(row["probability_act"]) == pytest.approx(best, abs=2e-4)


def test_a_folder_of_tables_and_chat_logs_keeps_its_order_and_other_keys(predict):
    Path("in").mkdir()
    Path("in/a.csv").write_text("dialogue_id,text\nx,one\ny,two\nx,three\n")
    Path("in/b.csv").write_text("dialogue_id,text\nz,four\n")
    log = {"shop": "north", "messages": [{"role": "user", "content": "five", "at": [9, 30]}]}
    Path("in/c.jsonl").write_text(json.dumps(log))
    rows = predict("cogat", "in", "out.csv")
    assert [row["text"] for row in rows] == ["one", "two", "three", "four", "five"]
    assert (rows[-1]["shop"], rows[-1]["at"], rows[-1]["speaker"]) == ("north", "[9,30]", "user")


@given(st.text("=+-@ \t\r1.a(", max_size=6))
def test_no_cell_is_a_formula(text):
    cell = inert(text)
    assert cell.removeprefix("'") == text
    if cell.lstrip().startswith(tuple("=+-@")):
        float(cell)


def test_prediction_reads_only_a_little_ahead(model_of, monkeypatch):
    monkeypatch.setattr(prediction, "PREDICTION_TOKENS", 20)
    model, taken = turngraph.load(model_of("cogat")), count()
    endless = ({"id": str(n), "turns": ["Snow.", "Why?"]} for n in taken)
    assert [r["id"] for r in islice(model.stream(endless), 100)] == list(map(str, range(100)))
    assert next(taken) < 200


def test_a_table_is_not_held_in_memory(tmp_path):
    path = tmp_path / "large.csv"
    path.write_text("dialogue_id,text\n" + "".join(f"{n // 5},{'x' * 999}\n" for n in range(5000)))
    tracemalloc.start()
    dialogues = sum(1 for _ in stream_dialogues(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dialogues == 1000 and peak < path.stat().st_size / 5


def test_a_failure_leaves_the_earlier_output(command, model_of, monkeypatch):
    step, calls = CoGAT.predict_step, count()

    def failing(*arguments):
        if next(calls) == 10:
            raise OSError("No space left on device")
        return step(*arguments)

    monkeypatch.setattr(CoGAT, "predict_step", failing)
    Path("out.jsonl").write_text("earlier")
    source = write_dialogues(Path("in.jsonl"), CHATS * 5)
    done = command("predict", model_of("cogat"), source, "--output=out.jsonl", "--batch_size=1")
    assert done.status == 2 and Path("out.jsonl").read_text() == "earlier"
    assert sorted(path.name for path in Path().iterdir()) == ["in.jsonl", "out.jsonl"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["in.jsonl", "--output=out.txt"], "ends in .jsonl"),
        (["in.jsonl", "--output=in.jsonl"], "is the input"),
        ([".", "--output=out.csv"], "read as input"),
        (["on.jsonl", "--output=out.csv"], "on.jsonl"),
        (["in.jsonl", "--output=out.csv", "--batch_size=0"], "1 or more"),
        (["in.jsonl", "--output=out.csv", "--device=gpu"], "Try cpu"),
    ],
)
def test_a_bad_command_gets_one_line(options, message, command, model_of):
    write_dialogues(Path("in.jsonl"), CHATS)
    done = command("predict", model_of("cogat"), *options)
    assert done.status == 2 and message in done.err.splitlines()[-1]
    assert not list(Path().glob("*out*"))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("chats.csv", "stream_dialogues"),
        ({"turns": ["Hi"]}, "list of dialogues"),
        (None, "list of dialogues"),
        (["Hi"], "Dialogue 1: expected"),
        ([("Ann", "Hi"), ("Bo", "Yo")], "Dialogue 1: expected"),
        ([["Hi"], []], "Dialogue 2: `turns` must"),
        ([[("Ann", "Hi"), ("Bo", 7, 8)]], "in turn 2, expected a text"),
        ([[("Ann", "\ud83d")]], "half of"),
    ],
)
def test_bad_python_input_names_its_place(given, message, model_of):
    with pytest.raises(TurngraphError, match=message):
        turngraph.load(model_of("cogat")).predict(given)


def test_python_input_may_be_a_chat_log(model_of, device):
    model = turngraph.load(model_of("cogat")).to(device).train()
    log = {"messages": [{"role": "Ann", "content": "Snow."}]}
    assert model.predict([log]) == model.predict([[("Ann", "Snow.")]])
    assert model.predict([[Turn("Snow.", "Ann")]]) == model.predict([log])
    assert model.predict([]) == [] and model.training


def test_prediction_takes_the_precision_of_training(model_of, monkeypatch):
    model, seen = turngraph.load(model_of("baseline")), []
    model.heads[0].register_forward_hook(lambda _, __, logits: seen.append(logits.dtype))
    model.predict(CHATS)
    monkeypatch.setattr(model.encoder, "gains_from_bf16", lambda device: True)
    model.predict(CHATS)
    assert seen == [torch.float32, torch.bfloat16]


def test_help_imports_no_torch():
    script = "import sys, turngraph.commands.predict; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_page_holds_the_edges_and_weights_that_the_model_used(predict, model_of):
    (shown,) = predict("cogat", CHATS[:1], "out.html")
    (graph,) = turngraph.load(model_of("cogat")).builder.build(CHATS[0])
    runs = shown["graphs"][0]["edges"]
    drawn = [(kind, source, to) for kind, to, a, b in runs for source in range(a, b + 1)]
    assert drawn == list(zip(graph.edge_type.tolist(), *graph.edge_index.tolist(), strict=True))
    for turn, answer in enumerate(shown["answers"]):
        act, mood, speaker = (dict(reason["weights"]) for reason in answer["reasons"])
        assert [sum(w.values()) for w in (act, mood, speaker)] == pytest.approx([1] * 3, abs=0.01)
        assert speaker.keys() <= {source for kind, source, to in drawn if (kind, to) == (2, turn)}


def test_copy_weights_point_at_an_unknown_word_that_is_copied(model_of):
    model = turngraph.load(model_of("trade"))
    model.generator.switch.bias.data.fill_(-50)
    model.gate.bias.data[0] = 50
    dialogue = Dialogue([Turn("Zorbleby", "user")])
    with prediction.evaluating(model):
        reasons = list(model.explain(turngraph.checks.batch_of(model, [dialogue])))
    assert len(reasons) == len(model.builder.slots)
    assert all("zorbleby" in each.words and each.weights.sum() > 0.999 for each in reasons)


def in_browser(page, script):
    """What `script` returns, run in the page once that has drawn itself."""
    probe = (
        "<script>const all = (s) => [...document.querySelectorAll(s)];"
        "const texts = (s) => all(s).map((each) => each.textContent);"
        f"document.body.textContent = JSON.stringify((() => {{{script}}})());</script>"
    )
    page.write_text(page.read_text("utf-8").replace("</body>", f"{probe}</body>"), "utf-8")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    line = ["chromium", *(f"--{flag}" for flag in flags.split())]
    line += [f"--user-data-dir={page.parent / 'profile'}", page.as_uri()]
    dom = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=120, check=True)
    return json.loads(unescape(re.search(r"<body>(.*)</body>", dom.stdout, re.DOTALL)[1]))


needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")


@needs_chromium
def test_the_page_shows_text_as_text_and_filters_errors(predict, tmp_path):
    unseen = Turn(MARKUP, MARKUP, labels={"act": MARKUP})
    marked = Dialogue([Turn("Red.", "Ann"), unseen], MARKUP)
    predict("cogat", [Dialogue([Turn("Snow.")], "unlabelled"), marked], "out.html")
    seen = in_browser(
        tmp_path / "out.html",
        """
        const before = texts("nav span");
        all("#errors")[0].click();
        const kinds = () => [...new Set(all("path").map((each) => each.dataset.kind))];
        const drawn = kinds();
        all(".legend input")[0].click();
        return {
          before, drawn, left: kinds(), after: texts("nav span"), said: texts("main .text"),
          labelled: all("main button").length, wrong: texts(".wrong"), title: document.title,
          images: all("img").length, weights: all("#weights .bar").length,
        };""",
    )
    assert (seen["before"], seen["after"]) == (["unlabelled", MARKUP], [MARKUP])
    assert (seen["said"], seen["labelled"]) == (["Red.", MARKUP], 1)
    assert [text.partition("gold: ")[2] for text in seen["wrong"]] == [MARKUP]
    assert (seen["title"], seen["images"], seen["weights"]) == ("CoGAT on in.jsonl", 0, 2)
    assert ["cross_turn", *seen["left"]] == seen["drawn"] == ["cross_turn", "cross_task", "speaker"]


@needs_chromium
@pytest.mark.parametrize(("case", "dialogue"), [("geda", SCENES[0]), ("trade", BOOKINGS[0])])
def test_the_page_follows_the_chosen_answer(case, dialogue, predict, tmp_path):
    predict(case, [dialogue], "out.html")
    script = """all("main button")[1].click();
        return [texts("g.focus text"), all("#weights .bar").length];"""
    focus, weights = in_browser(tmp_path / "out.html", script)
    expected = {"geda": ["entity: Dee", "entity: mill"], "trade": ["hotel-day", "hotel-name"]}
    assert focus == expected[case] and weights
