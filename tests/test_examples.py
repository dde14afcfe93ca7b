"""The commands of the README, the own-data page and the examples, as a user would type them."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import turngraph
from graphs.errors import TurngraphError
from lightning_modules import CoGAT
from lightning_modules.model_folder import ModelFolder
from tests.runs import ROOT, metrics_of, predictions_of
from tests.samples import CHATS, SMALL, TURN_TASKS
from turngraph.checks import prepared

EXAMPLES = ROOT / "examples"
SHORTENED = (
    *("--trainer.max_epochs=1", "--trainer.limit_train_batches=3", "--trainer.accelerator=cpu"),
    *("--model.encoder=bilstm", "--model.hidden_size=16", "--model.embedding_size=16"),
)


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run_lines(command, text, *options):
    """Runs each line that starts with `turngraph`, and gives their words."""
    lines = re.findall(r"^ *turngraph (.*)", text.replace("\\\n", " "), re.MULTILINE)
    typed = [shlex.split(line, comments=True) for line in lines]
    assert typed
    for words in typed:
        done = command(*words, *(SHORTENED if words[0] == "fit" else ()), *options)
        assert done.status == 0, (words, done.err)
    return typed


@pytest.fixture
def own_folder(command, monkeypatch):
    """The examples in a user's folder, beside a `train.py` and `configs/` that are not ours."""
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    shutil.copytree(EXAMPLES, Path(), dirs_exist_ok=True)
    Path("configs/cogat").mkdir(parents=True)
    Path("configs/cogat/sample.yaml").write_text("not: ours")
    Path("train.py").write_text("raise SystemExit('not ours')")
    yield
    for example in EXAMPLES.glob("*.py"):
        sys.modules.pop(example.stem, None)


@pytest.mark.parametrize("page", ["README.md", "docs/own-data.md"])
def test_the_commands_of_a_page_run(page, command):
    text = (ROOT / page).read_text(encoding="utf-8")
    for table in blocks(text, "csv")[:1]:
        Path("chats.csv").write_text(table, encoding="utf-8")
    for words in run_lines(command, "".join(blocks(text, "sh"))):
        if "--output" in words:
            assert Path(words[words.index("--output") + 1]).exists()


def test_examples_are_short():
    assert all(len(path.read_bytes().splitlines()) < 60 for path in EXAMPLES.glob("*.py"))


@pytest.mark.parametrize("name", ["new_corpus", "extra_loss", "edge_rule", "new_task"])
def test_an_example_trains_and_predicts(name, command, own_folder):
    run_lines(command, (EXAMPLES / f"{name}.py").read_text(), "--run_dir=run")
    score = metrics_of("run")["test/score"]
    assert 0 <= score <= 1

    Path("new.csv").write_text("dialogue_id,text\n1,Is it open?\n1,It is.\n")
    refused = command("predict", "run", "new.csv", "--output=out.csv")
    assert ("--trust_code" in refused.err) == (name != "new_corpus")
    for output in ("out.csv", "out.html"):
        assert not command("predict", "run", "new.csv", "--output", output, "--trust_code").status
    assert command("test", "run", "--trust_code", "--output=again.json").status == 0
    assert json.loads(Path("again.json").read_bytes())["test/score"] == pytest.approx(score)

    model, card = turngraph.load("run", trust_code=True), Path("run/model/README.md").read_text()
    task = model.schema.tasks[0]
    shown = [
        f"{100 * metrics_of('run')[f'{split}/{task.name}/score']:.1f}" for split in ("val", "test")
    ]
    assert f"| {task.name} | {task.metric} | {' | '.join(shown)} |" in card and "Licence" in card
    if name == "new_corpus":
        assert [each["id"] for each in predictions_of("run")] == ["call-5"]
    elif name == "extra_loss":
        assert model.entropy_weight == 0.2
        assert "act_certainty" in next(Path("run/logs").rglob("metrics.csv")).read_text()
    elif name == "edge_rule":
        assert '"question"' in Path("out.html").read_text(encoding="utf-8")
        turngraph.check_method(type(model)(TURN_TASKS, **SMALL, context="past"), CHATS)
    else:
        turns = [turn for each in predictions_of("run") for turn in each["turns"]]
        gold = [task.labels.index(turn["labels"]["sentiment"]) - 1 for turn in turns]
        errors = [abs(t["rating"]["sentiment"] - y) for t, y in zip(turns, gold, strict=True)]
        assert score == pytest.approx(1 - sum(errors) / len(errors) / 2, abs=1e-3)


def test_the_plain_trainer_example_learns(command):
    names = runpy.run_path(str(EXAMPLES / "plain_trainer.py"))
    assert names["model"].scores["test/score"] > 0.6
    assert names["answered"]["turns"][0]["predicted"].keys() == {"act", "sentiment"}


class FixesArguments(CoGAT):
    depth = 3

    def __init__(self, schema, scale: float = 1.0, **kwargs):
        super().__init__(schema, encoder="bigru", layers=self.depth, **kwargs)


class TakesNoArguments(CoGAT):
    def __init__(self, schema):
        super().__init__(schema, **SMALL)


class IsUntyped(CoGAT):
    def __init__(self, schema, sizes=(1, 2), name=None, **kwargs):
        kwargs.setdefault("heads", 2)
        super().__init__(schema, **kwargs)


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        (FixesArguments, {"scale": 2.0, **SMALL}),
        (TakesNoArguments, {}),
        (IsUntyped, {"sizes": [3], "name": "x", "heads": 3, **SMALL}),
    ],
)
def test_a_subclass_reloads_whatever_its_constructor(method, settings, tmp_path):
    model = prepared(method(TURN_TASKS, **settings), CHATS)
    ModelFolder(tmp_path / "model").save(model)
    loaded = turngraph.load(tmp_path, trust_code=True)
    assert loaded.predict(CHATS) == model.predict(CHATS)
    assert json.dumps(loaded.settings, sort_keys=True) == json.dumps(model.settings, sort_keys=True)


def test_a_subclass_that_has_changed_is_refused(tmp_path, monkeypatch):
    ModelFolder(tmp_path / "model").save(prepared(FixesArguments(TURN_TASKS, **SMALL), CHATS))
    monkeypatch.setattr(FixesArguments, "depth", 2)
    with pytest.raises(TurngraphError, match="now sets layers to 2, not 3"):
        turngraph.load(tmp_path, trust_code=True)
