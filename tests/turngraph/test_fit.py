"""`fit`, `test`, `list` and `prepare`, through the real command."""

import csv
import json
import shutil
import subprocess
import sys

import pytest
import torch
from sklearn.metrics import f1_score

import turngraph
from tests.runs import SMALL_COGAT, TRAIN_PY, metrics_of, predictions_of, weights_of
from tests.samples import CHATS, SCENES, write_dialogues


@pytest.fixture
def run(command, tmp_path):
    assert command(*SMALL_COGAT, "--run_dir", "run").status == 0
    return tmp_path / "run"


def test_first_run_prints_progress_scores_and_predictions(command, monkeypatch, tmp_path):
    monkeypatch.setattr("turngraph.cli.FIRST_RUN", [*SMALL_COGAT])
    status, out, err = command()
    assert (status, err) == (0, "")
    for expected in ("model-labelled", "epoch 2/2", "weighted_f1", "customer: "):
        assert expected in out
    assert "Resuming" in command().out
    assert len(list(tmp_path.glob("runs/*/seed-0/metrics.json"))) == 1


def test_the_run_folder_tells_one_story(run, command):
    scores, answers = metrics_of(run), predictions_of(run)
    turns = [turn for dialogue in answers for turn in dialogue["turns"]]
    for task in ("act", "sentiment"):
        gold, predicted = ([turn[key][task] for turn in turns] for key in ("labels", "predicted"))
        assert scores[f"test/{task}/score"] == pytest.approx(
            f1_score(gold, predicted, average="weighted")
        )
    assert scores["val/score"] == (scores["val/act/score"] + scores["val/sentiment/score"]) / 2
    assert scores["speed/train_per_s"] > 0

    rows = list(csv.DictReader((run / "logs/version_0/metrics.csv").read_text().splitlines()))
    epochs = [float(row["val/score"]) for row in rows if row["val/score"]]
    assert max(epochs) == pytest.approx(scores["val/score"])
    assert any(row["train/loss/act"] and row["train/loss/sentiment"] for row in rows)

    assert command("test", run, "--output", "again.json").status == 0
    again = json.loads((run.parent / "again.json").read_bytes())
    assert again == {key: value for key, value in scores.items() if key.startswith("test/")}

    moved = shutil.move(run / "model", run.parent / "elsewhere")
    pairs = [[(turn["speaker"], turn["text"]) for turn in each["turns"]] for each in answers]
    loaded = [
        turn["predicted"] for each in turngraph.load(moved).predict(pairs) for turn in each["turns"]
    ]
    assert loaded == [turn["predicted"] for turn in turns]


def test_the_saved_config_repeats_the_run(run, command):
    assert command("fit", "--run_dir", "again", "--config", run / "config.yaml").status == 0
    torch.testing.assert_close(weights_of(run.parent / "again"), weights_of(run), atol=0, rtol=0)
    assert command(*SMALL_COGAT, "--run_dir", "other", "--seed_everything", 1).status == 0
    assert metrics_of(run.parent / "other")["val/score"] != metrics_of(run)["val/score"]


def test_a_folder_takes_more_epochs_but_not_another_run(run, command):
    before = (run / "config.yaml").read_bytes()
    for change in (["--model.heads", 1], ["--data.tasks", "[act]"], ["--seed_everything", 5]):
        status, _, err = command(*SMALL_COGAT, "--run_dir", run, *change)
        assert status == 2
        assert "holds a run with" in err
    assert (run / "config.yaml").read_bytes() == before
    out = command(*SMALL_COGAT, "--run_dir", run, "--trainer.max_epochs", 3).out
    assert "epoch 3/3" in out
    assert "epoch 2/3" not in out


def test_a_users_own_files_are_never_overwritten(command, tmp_path):
    (tmp_path / "model").mkdir()
    assert "would be overwritten" in command(*SMALL_COGAT, "--run_dir", ".").err


def test_a_score_that_never_improves_still_leaves_a_model_and_stops(command, tmp_path):
    frozen = ["--model.learning_rate", 0, "--trainer.max_epochs", 9, "--patience", 2]
    out = command(*SMALL_COGAT, "--run_dir", "run", *frozen).out
    assert "epoch 3/9" in out
    assert "epoch 4/9" not in out
    assert "weights of epoch 1" in out
    assert turngraph.load(tmp_path / "run").predict(CHATS)


def test_relations_train_with_a_stored_threshold(command, tmp_path, tiny_encoder):
    for split in ("train", "val", "test"):
        write_dialogues(tmp_path / "data" / f"{split}.jsonl", SCENES)
    encoder = shutil.copytree(tiny_encoder("roberta"), tmp_path / "encoder")
    options = ["--data.path", "data", "--model.encoder", encoder, "--trainer.max_epochs", 2]
    assert command("fit", "--config", "tucore_gcn/custom", "--run_dir", "run", *options).status == 0
    shutil.rmtree(encoder)
    model, scores = turngraph.load("run"), metrics_of(tmp_path / "run")
    assert model.readouts["relation"].threshold == pytest.approx(scores["test/relation/threshold"])
    assert scores["val/relation/threshold"] == scores["test/relation/threshold"]
    assert [
        [pair["predicted"] for pair in each["relations"]] for each in model.predict(SCENES)
    ] == [
        [pair["predicted"] for pair in each["relations"]]
        for each in predictions_of(tmp_path / "run")
    ]


def test_an_unlabelled_test_split_is_predicted_not_scored(command, tmp_path):
    for split in ("train", "val"):
        write_dialogues(tmp_path / "data" / f"{split}.jsonl", CHATS)
    write_dialogues(tmp_path / "data/test.jsonl", [{"turns": [{"text": "[red]Why?"}]}])
    out = command(*SMALL_COGAT, "--data", "custom", "--data.path", "data", "--run_dir", "run").out
    assert "[red]Why?" in out
    assert not any(key.startswith("test/") for key in metrics_of(tmp_path / "run"))
    assert predictions_of(tmp_path / "run")[0]["turns"][0]["predicted"].keys() == {"act", "mood"}


def test_another_file_is_tested_whole_in_the_models_spelling(run, command, tmp_path):
    rows = [f"{number},Hello,{act}" for number, act in enumerate(["GREET", "never seen"] * 10)]
    (tmp_path / "new.csv").write_text("\n".join(["dialogue_id,text,act", *rows]))
    status, out, _ = command("test", run, "--data.path", "new.csv", "--output", "new.json")
    (answer,) = turngraph.load(run).predict([[("", "Hello")]])
    expected = 0.5 * (answer["turns"][0]["predicted"]["act"] == "greet")
    assert (status, "20 test" in out) == (0, True)
    assert json.loads((tmp_path / "new.json").read_bytes())["test/act/accuracy"] == expected


def test_a_stored_run_imports_no_foreign_class_unasked(run, command, tmp_path):
    (tmp_path / "planted.py").write_text("open('imported', 'w').close()\n")
    for file, own in (
        (run / "config.yaml", "datamodules."),
        (run / "model/model.json", "lightning_modules."),
    ):
        file.write_text(file.read_text().replace(own, "planted."))
        assert "--trust_code" in command("test", run).err
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("fitt", "Did you mean 'fit'"),
        ("fit", "turngraph list"),
        ("fit --config cogta/mastodon", "Did you mean 'cogat/mastodon'"),
        ("fit --config cogat/dialogre", "cogat/meld"),
        ("fit --config mine.yml", "Did you mean mine.yaml"),
        ("fit --config cogat/sample --config mine.yaml", "Did you mean '--model.heads'"),
        ("fit --config cogat/sample --model.layer 3", "Did you mean '--model.layers'"),
        ("fit --config cogat/sample --trainer.max_epoch=3", "Did you mean '--trainer.max_epochs'"),
        ("fit --config cogat/sample --rundir x", "Did you mean '--run_dir'"),
        ("fit --config cogat/sample --model.context futur", "takes 'full' or 'past', not 'futur'"),
        ("fit --config cogat/sample --model.layers two", "takes a whole number, not 'two'"),
        ("fit --config cogat/sample --patience x", "--patience takes a whole number or null, not"),
        (
            "fit --config cogat/sample --data.tasks 3",
            "--data.tasks takes a list such as '[a,b]' or",
        ),
        ("fit --config cogat/sample --model.graph_dropout 2", "must be from 0 to 1, not 2"),
        ("fit --config cogat/sample --model cogatt", "Did you mean 'cogat'"),
        ("fit --config cogat/sample --data.tasks [acts]", "Did you mean 'act'"),
        ("fit --config cogat/sample --data.metrics.act f1_macro", "macro_f1"),
        ("fit --config cogat/mastodon-paper --data.path corpsu", "Did you mean corpus"),
        ("fit --config cogat/sample --trainer.accelerator gpus", "--trainer"),
        ("test", "turngraph test RUN"),
        ("test corpus", "holds no trained model"),
        ("list --all", "Unknown option"),
    ],
)
def test_a_mistake_gets_one_line_with_the_remedy(arguments, remedy, command, tmp_path):
    (tmp_path / "corpus").mkdir()
    (tmp_path / "mine.yaml").write_text("model:\n  init_args:\n    headz: 2\n")
    status, _, err = command(*arguments.split())
    assert (status, err.count("\n")) == (2, 1)
    assert remedy in err
    assert not (tmp_path / "runs").exists()


def test_no_library_adds_to_that_line_on_import_or_exit(tmp_path):
    line = [sys.executable, TRAIN_PY, "fit", "--config", "cogat/sample", "--model.layers", "two"]
    done = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path)
    assert done.stderr == "error: --model.layers takes a whole number, not 'two'.\n"


def test_prepare_leaves_fit_nothing_to_build(command, tmp_path, monkeypatch):
    monkeypatch.setenv("TURNGRAPH_CACHE", str(tmp_path / "cache"))
    assert "230 train" in command("prepare", *SMALL_COGAT[1:]).out
    monkeypatch.setattr("graphs.store.GraphStore.from_graphs", None)
    assert command(*SMALL_COGAT).status == 0


@pytest.mark.parametrize(
    ("argument", "shown"), [("list", "cogat/mastodon-paper"), ("--help", "fit")]
)
def test_light_commands_do_not_import_torch(argument, shown):
    line = [sys.executable, "-X", "importtime", TRAIN_PY, argument]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert shown in done.stdout
    assert "torch" not in done.stderr
