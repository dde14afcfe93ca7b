"""W&B through its real client, offline, reading back what it wrote."""

import json
import struct

import pytest
import wandb
import yaml
from wandb.proto.wandb_internal_pb2 import Record

from datamodules.readers import read_corpus
from tests.runs import SMALL_COGAT, metrics_of
from turngraph.mistakes import worst_mistakes
from turngraph.recipes import FOLDER

BLOCK, HEADER = 32 * 1024, 7
TRACKED = (*SMALL_COGAT, "--run_dir=run", "--wandb.project=trial")


@pytest.fixture(autouse=True)
def private_wandb(tmp_path, monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb-home"))
    yield
    wandb.teardown()


def records_in(file):
    data, at, pending = file.read_bytes(), HEADER, b""
    while at + HEADER <= len(data):
        if (left := -at % BLOCK) and left < HEADER:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + HEADER : at + HEADER + length]
        at += HEADER + length
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def sessions(run):
    return [list(records_in(file)) for file in sorted(run.glob("wandb/offline-run-*/*.wandb"))]


def table(run, name):
    (file,) = run.glob(f"wandb/offline-run-*/files/media/table/{name}_*.json")
    return json.loads(file.read_bytes())


def test_config_losses_scores_and_tables_are_logged_but_no_dialogue(command, tmp_path):
    assert command(*TRACKED).status == 0
    run = tmp_path / "run"
    (records,) = sessions(run)
    config = as_dict(next(each.run for each in records if each.HasField("run")).config.update)
    assert config["model"]["init_args"]["hidden_size"] == 16
    assert config["version"] and config["data_hash"]
    history = [as_dict(each.history.item) for each in records if each.HasField("history")]
    logged = {key: value for row in history for key, value in row.items()}
    updates = [item for each in records for item in each.summary.update]
    assert as_dict(updates)["test/score"] == pytest.approx(metrics_of(run)["test/score"])
    assert {
        "val/score",
        "train/loss/act",
        "train/loss/sentiment",
        "speed/train_per_s",
    } <= logged.keys()
    counts = [row[1:] for row in table(run, "test/act/confusion")["data"]]
    accuracy = sum(row[at] for at, row in enumerate(counts)) / sum(map(sum, counts))
    assert accuracy == pytest.approx(metrics_of(run)["test/act/accuracy"])
    assert len(table(run, "test/act/per_class")["data"]) == len(counts)

    written = b"".join(
        file.read_bytes() for file in run.glob("wandb/offline-run-*/**/*") if file.is_file()
    )
    texts = [turn.text for each in read_corpus("sample").splits["test"] for turn in each.turns]
    assert not any(text[:25].encode() in written for text in texts if len(text) > 25)
    assert not any(each.HasField("artifact") and each.artifact.type == "model" for each in records)


def test_a_resumed_run_keeps_its_id_and_seeds_share_a_group(command, tmp_path):
    command(*TRACKED)
    command(*TRACKED, "--trainer.max_epochs=3")
    command(*TRACKED, "--run_dir=other", "--seed_everything=1")
    first, resumed, other = (
        next(each.run for each in records if each.HasField("run"))
        for records in [*sessions(tmp_path / "run"), *sessions(tmp_path / "other")]
    )
    assert first.run_id == resumed.run_id != other.run_id
    assert first.run_group == other.run_group


def test_the_model_and_the_worst_errors_go_up_on_request(command, tmp_path):
    command(*TRACKED, "--wandb.log_model=true", "--wandb.log_errors=5")
    errors = table(tmp_path / "run", "test/errors")["data"]
    assert len(errors) == 5
    assert all(gold != predicted for *_, gold, predicted, _ in errors)
    assert [row[-1] for row in errors] == sorted((row[-1] for row in errors), reverse=True)
    (records,) = sessions(tmp_path / "run")
    assert any(each.HasField("artifact") and each.artifact.type == "model" for each in records)


def test_mistakes_in_relations_and_states():
    pair = {"subject": "A", "object": "B", "labels": ["boss"], "probabilities": {"boss": 0.25}}
    turn = {"text": "Hi", "state": {"day": "friday", "area": "east"}, "probabilities": {"day": 0.5}}
    dialogue = {
        "id": "d",
        "turns": [{**turn, "predicted": {"day": "monday", "area": "east"}}],
        "relations": [{**pair, "predicted": ["boss"]}, {**pair, "predicted": []}],
    }
    assert worst_mistakes([dialogue], "relation", 9) == [
        ["d", "A -> B", "relation", "boss", "", 0.75]
    ]
    assert worst_mistakes([dialogue], "state", 9) == [["d", "Hi", "day", "friday", "monday", 0.5]]


def test_without_a_project_wandb_is_never_started(command, monkeypatch):
    started = []
    monkeypatch.setattr(wandb, "init", lambda **options: started.append(options))
    assert (command(*SMALL_COGAT).status, started) == (0, [])


def test_an_outage_does_not_stop_training(command, tmp_path, monkeypatch):
    start = wandb.init

    def unreachable(*_, **options):
        if options.get("mode") != "offline":
            raise wandb.errors.CommError("no route")
        return start(**options)

    monkeypatch.setattr("turngraph.tracking._is_offline", lambda settings: False)
    monkeypatch.setattr("turngraph.tracking.check_login", lambda settings: None)
    monkeypatch.setattr(wandb, "init", unreachable)
    monkeypatch.setattr(wandb.Run, "log", unreachable)
    status, out, _ = command(*TRACKED)
    assert (status, "logged offline" in out) == (0, True)
    assert sessions(tmp_path / "run")
    assert metrics_of(tmp_path / "run")["test/score"] > 0


@pytest.mark.parametrize("sweep", sorted(FOLDER.glob("sweeps/*.yaml")), ids=lambda file: file.stem)
def test_a_sweep_runs_the_command_that_its_agent_would(sweep, command, tmp_path, monkeypatch):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    plan = yaml.safe_load(sweep.read_bytes())
    drawn = {
        name: each.get("max") or each["values"][-1] for name, each in plan["parameters"].items()
    }
    flags = create_sweep_command_args({"args": {k: {"value": v} for k, v in drawn.items()}})["args"]
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    monkeypatch.setenv("WANDB_RUN_ID", "chosen")
    small = [
        "--data=sample",
        "--model.encoder=bilstm",
        "--model.hidden_size=16",
        "--trainer.max_steps=2",
    ]
    assert command(*plan["command"][2:-1], *flags, *small, "--run_dir=run").status == 0
    settings = yaml.safe_load((tmp_path / "run/config.yaml").read_bytes())["model"]["init_args"]
    assert {name: settings[name.removeprefix("model.")] for name in drawn} == drawn
    assert list((tmp_path / "run").glob("wandb/offline-run-*-chosen"))
    assert plan["metric"]["name"] in metrics_of(tmp_path / "run")
