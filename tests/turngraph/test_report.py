import json
import random
import statistics
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score

from graphs.schema import Schema, Task
from tests.runs import SMALL_COGAT, metrics_of
from turngraph.reporting import bootstrap
from turngraph.reporting.curves import curve
from turngraph.reporting.systems import find_systems
from turngraph.run_folder import RunFolder, RunRecord, write_json, write_json_lines

TASK = Task("act", "turn", ("a", "b", "c"), "macro_f1")


def noisy_run(folder, name, error_rate, seed=0, data="d1", corpus="custom", task=TASK, **about):
    """A finished run whose predictions are the gold labels with some noise."""
    gold, noise = random.Random(0), random.Random(f"{name}{seed}")
    dialogues = [[gold.choice("abc") for _ in range(gold.randint(1, 6))] for _ in range(40)]
    pairs = [
        [(y, noise.choice("abc") if noise.random() < error_rate else y) for y in each]
        for each in dialogues
    ]
    run = RunFolder(folder / f"{len(name)}-{data}-{error_rate}" / f"seed-{seed}")
    write_json_lines(
        run.predictions,
        (
            {"turns": [{"labels": {"act": y}, "predicted": {"act": p}} for y, p in each]}
            for each in pairs
        ),
    )
    score = macro_f1(pairs)
    write_json(run.metrics, {"test/act/score": score, f"test/act/{task.metric}": score})
    identity = {"model": "CoGAT", "model.encoder": "bilstm", "model.context": "full"}
    identity |= {"init_from": name, "data content": data, "seed_everything": seed}
    record = RunRecord(name + data, identity, {}, Schema((task,)), corpus, recipe=[name], **about)
    write_json(run.record, record)
    return pairs


def macro_f1(dialogues):
    return f1_score(
        *zip(*(pair for each in dialogues for pair in each), strict=True), average="macro"
    )


def test_the_bootstrap_equals_rescoring_each_draw(tmp_path, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 50)
    good, poor = noisy_run(tmp_path, "good", 0.1), noisy_run(tmp_path, "poorer", 0.6)
    (first, second), _ = find_systems([tmp_path])
    differences = []
    for times in np.random.default_rng(0).multinomial(40, np.full(40, 1 / 40), 50):
        drawn = np.repeat(np.arange(40), times)
        differences.append(
            macro_f1([poor[at] for at in drawn]) - macro_f1([good[at] for at in drawn])
        )
    found = bootstrap.paired_bootstrap(first, second, TASK)
    expected = (macro_f1(poor) - macro_f1(good), *np.quantile(differences, [0.025, 0.975]), 1 / 51)
    assert found == pytest.approx(expected)
    assert bootstrap.paired_bootstrap(first, first, TASK) == (0, 0, 0, 1)


def test_seeds_are_pooled_but_not_data_or_repeats(command, tmp_path):
    scores = [100 * macro_f1(noisy_run(tmp_path / "all", "mine", 0.4, seed)) for seed in range(3)]
    noisy_run(tmp_path / "all", "mine", 0.4, seed=7, data="d2")
    noisy_run(tmp_path / "copy", "mine", 0.4, seed=1)
    status, out, err = command("report", "all", "copy", "--format", "markdown")
    assert status == 0
    assert f"| {statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f} |" in out
    assert ("| 0 1 2 |" in out, "| 7 |" in out, "bootstrap" in out) == (True, True, False)
    assert "repeats" in err


def test_runs_built_on_their_own_seeds_run_are_pooled(command, tmp_path):
    for seed in (1, 2):
        noisy_run(tmp_path, f"mine --init_from base/seed-{seed}", 0.4, seed)
    noisy_run(tmp_path, "mine --init_from base/seed-30", 0.4, seed=3)
    out = command("report", ".", "--format", "markdown").out
    assert ("| 1 2 |" in out, "| 3 |" in out) == (True, True)
    assert "base/seed-N" in out


@pytest.mark.parametrize("seeds", [(0, 1, 2), (2, 1, 0)])
def test_seeds_that_share_one_earlier_run_are_pooled(seeds, command, tmp_path):
    for place, seed in enumerate(seeds):
        noisy_run(tmp_path / str(place), "mine --init_from base/seed-0", 0.4, seed)
    out = command("report", ".", "--format", "markdown").out
    assert ("| 0 1 2 |" in out, "base/seed-0" in out, "seed-N" in out) == (True, True, False)


def test_a_run_from_before_an_option_is_pooled_with_those_that_leave_it_alone(command, tmp_path):
    for seed, balance in enumerate([0, 0, 0.3]):
        options = (f"--seed_everything={seed}", f"--model.class_balance={balance}")
        command(*SMALL_COGAT, *options, "--trainer.max_epochs=1", f"--run_dir=runs/{seed}")
    earlier = json.loads(Path("runs/0/run.json").read_bytes())
    del earlier["at_default"], earlier["identity"]["model.class_balance"]
    write_json(Path("runs/0/run.json"), earlier)
    systems, _ = find_systems([tmp_path / "runs"])
    assert [list(system.runs) for system in systems] == [[0, 1], [2]]


def plain_run(name, model, val, test, **settings):
    identity = {"model": model, "data content": "d", "seed_everything": 0, "init_from": name}
    settings = {"encoder": "small", "context": "full", **settings}
    identity |= {f"model.{key}": value for key, value in settings.items()}
    run = RunFolder(Path("moved", name, "seed-0"))
    write_json(run.record, RunRecord(name, identity, {}, Schema((TASK,)), "custom"))
    write_json(run.metrics, {"val/score": val, "test/act/macro_f1": test})


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ({}, "11.0 (#1)"),
        ({"reads": "dialogue"}, "33.0 (#3)"),
        ({"reads": "dialogue", "context": "past"}, "11.0 (#1)"),
        ({"encoder": "runs/b/seed-0"}, "22.0 (#2)"),
        ({"encoder": "large"}, "not run"),
    ],
)
def test_a_row_shows_the_baseline_that_reads_as_it_does(settings, shown, command):
    plain_run("a", "Baseline", val=0.6, test=0.11)
    plain_run("b", "Baseline", val=0.5, test=0.22)
    plain_run("c", "Baseline", val=0.9, test=0.33, reads="dialogue")
    assert "No graph" not in command("report", "moved").out
    plain_run("d", "CoGAT", val=0.7, test=0.44, **settings)
    assert f"| 44.0 |  | {shown} |" in command("report", "moved", "--format", "markdown").out


def test_a_row_names_the_options_that_set_it_apart(command, tmp_path):
    noisy_run(tmp_path, "mine --model.layers 3", 0.4)
    noisy_run(tmp_path, "mine --model.layers 3 --model.graph false", 0.4)
    out = command("report", ".", "--format", "markdown").out
    assert ("| mine | act |" in out, "| mine, graph false | act |" in out) == (True, True)


def test_a_row_names_only_the_value_that_won(command, tmp_path):
    noisy_run(tmp_path, "mine --model.layers 3", 0.4)
    noisy_run(tmp_path, "mine --config a --config b --model.layers 3 --model.layers=4", 0.4)
    out = command("report", ".", "--format", "markdown").out
    assert "| mine, layers 3 | act |" in out
    assert "| mine, config a, config b, layers=4 | act |" in out


@pytest.mark.parametrize(("edition", "shown"), [("Co-GAT", True), ("original", False)])
def test_a_published_figure_stands_only_beside_its_edition(edition, shown, command, tmp_path):
    task = Task("act", "turn", TASK.labels, "weighted_pr_f1")
    noisy_run(tmp_path, "mine", 0.3, corpus="mastodon", task=task, edition=edition)
    assert ("60.5 BiLSTM [U]" in command("report", ".").out) == shown


@pytest.mark.parametrize("edition", ["official", "official, unseen test"])
def test_a_published_figure_needs_the_whole_test_split(edition, command, tmp_path):
    task = Task("act", "turn", TASK.labels, "macro_f1")
    noisy_run(tmp_path, "mine", 0.3, corpus="dailydialog", task=task, edition=edition)
    assert ("79.4" in command("report", ".").out) == (edition == "official")


def test_names_stay_text_in_every_format(command, tmp_path):
    noisy_run(tmp_path / "all", r"[b]<i>|\input{x}_%", 0.3)
    assert r"[b]<i>|\input{x}_%" in command("report", "all").out
    command("report", "all", "--output", "table.md")
    assert r"\[b\]\<i\>\|\\input{x}\_%" in (tmp_path / "table.md").read_text()
    command("report", "all", "--output", "table.tex")
    assert r"\textbackslash{}input\{x\}\_\%" in (tmp_path / "table.tex").read_text()


def test_real_runs_give_a_table_a_test_and_curves(command, tmp_path):
    for options in (
        ["--seed_everything=0"],
        ["--seed_everything=1"],
        ["--model.speaker_graph=false"],
    ):
        command(*SMALL_COGAT, *options)
    status, out, _ = command("report", "runs", "--curves", "curves.png")
    assert status == 0
    assert out.count("2 vs 1") == 2
    assert "--model.speaker_graph=false" in out
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    (run,) = tmp_path.glob("runs/*/seed-1")
    points = curve(RunFolder(run), "val/score")
    assert list(points) == [7, 15]
    assert max(points.values()) == pytest.approx(metrics_of(run)["val/score"])
    assert json.loads((run / "run.json").read_bytes())["recipe"][:2] == ["--config", "cogat/sample"]


def test_the_folds_of_a_cross_validation_are_one_system_with_no_test_score(command, tmp_path):
    options = (*SMALL_COGAT, "--data.folds=2", "--trainer.max_epochs=1")
    for seed in (0, 1):
        done = command(*options, f"--seed_everything={seed}")
        assert f"part {seed + 1} of 2" in done.out + done.err
    (system,), _ = find_systems([tmp_path / "runs"])
    assert len(system.values("val/score")) == 2 and not system.values("test/score")
    assert command("test", str(system.runs[0].folder.path), "--output=test.json").status == 0
    assert "test/score" in json.loads((tmp_path / "test.json").read_bytes())
