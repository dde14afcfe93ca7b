"""Every method on two ranks, as two nodes on loopback, against one process."""

import json
import os
import sys
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from torch.distributed.tensor import DTensor

import turngraph
from tests.every_method import DATA, tiny_fit
from tests.runs import ROOT, finish, free_port, metrics_of, predictions_of, start

CASES = {
    "baseline-ddp": "bert",
    "ckcl-fsdp": "bert",
    "cogat-ddp": "bilstm",
    "cogat-fsdp": "bert",
    "geda-ddp": "bilstm",
    "geda-fsdp": "bert",
    "trade-ddp": "bigru",
    "trade-fsdp": "bert",
    "tucore_gcn-ddp": "bert",
    "tucore_gcn-fsdp": "roberta",
}


class RecordGradients(pl.Callback):
    """Saves each step's gradients. Dropout and updates are off, so that runs can be compared."""

    def __init__(self):
        self.steps = []

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        pl_module.eval()

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        gradients = {
            name: each.grad for name, each in pl_module.named_parameters() if each.requires_grad
        }
        self.steps.append(
            {
                k: g.full_tensor() if isinstance(g, DTensor) else g.clone()
                for k, g in gradients.items()
            }
        )
        if trainer.is_global_zero:
            torch.save(self.steps, Path(trainer.default_root_dir, "gradients.pt"))
        for group in optimizer.param_groups:
            group["lr"] = 0.0


def fit_arguments(case, folder, tiny_encoder):
    return [
        *tiny_fit(case.partition("-")[0], CASES[case], folder, tiny_encoder),
        "--trainer.max_epochs=1",
        "--trainer.callbacks=[tests.turngraph.test_distributed.RecordGradients]",
    ]


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory, tiny_encoder):
    """One pair of processes runs all cases, as starting them takes longer than the runs."""
    folder = tmp_path_factory.mktemp("ranks")
    nodes = ["--trainer.num_nodes=2", "--trainer.devices=1"]
    commands = []
    for case in CASES:
        overlay = f"--config=hardware/{case.rpartition('-')[2]}"
        fit = [
            *fit_arguments(case, folder, tiny_encoder),
            overlay,
            *nodes,
            f"--run_dir={folder / case}",
        ]
        commands += [fit, [*fit, "--trainer.max_epochs=2"]]
    learning = [*tiny_fit("cogat", "bert", folder, tiny_encoder), "--config=hardware/fsdp", *nodes]
    learning += ["--model.schedule=constant", "--model.warmup=0"]
    for name, epochs in (("resumed", 1), ("resumed", 2), ("unbroken", 2)):
        commands.append([*learning, f"--run_dir={folder / name}", f"--trainer.max_epochs={epochs}"])
    test = [
        "test",
        str(folder / "cogat-ddp"),
        "--trainer.accelerator=cpu",
        "--trainer.strategy=ddp",
    ]
    commands.append([*test, *nodes, f"--output={folder / 'tested.json'}"])
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "PYTHONPATH": str(ROOT)}
    ranks = [
        start(
            json.dumps(commands), script=__file__, env={**os.environ, **meeting, "NODE_RANK": rank}
        )
        for rank in "01"
    ]
    try:
        for rank in ranks:
            finish(rank)
    finally:
        ranks[1].kill()
    return folder


@pytest.mark.parametrize("case", CASES)
def test_two_ranks_give_the_gradients_scores_and_predictions_of_one(
    case, two_ranks, command, tiny_encoder, tmp_path
):
    fit = [*fit_arguments(case, two_ranks, tiny_encoder), "--run_dir=one"]
    assert command(*fit).status == command(*fit, "--trainer.max_epochs=2").status == 0
    one, two = tmp_path / "one", two_ranks / case
    gradients = [torch.load(run / "gradients.pt") for run in (one, two)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)
    scores = [{**metrics_of(run), "speed/train_per_s": 0} for run in (one, two)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-12)
    records = DATA[case.partition("-")[0]]
    assert answers(predictions_of(two)) == answers(predictions_of(one))
    assert answers(turngraph.load(two).predict(records)) == answers(predictions_of(one))


def test_the_test_command_on_two_ranks(two_ranks):
    tested = json.loads((two_ranks / "tested.json").read_bytes())
    assert tested["test/score"] == metrics_of(two_ranks / "cogat-ddp")["test/score"]


def test_a_sharded_run_resumes_exactly(two_ranks):
    files = (two_ranks / name / "checkpoints/last.ckpt" for name in ("resumed", "unbroken"))
    torch.testing.assert_close(*(torch.load(file)["state_dict"] for file in files), atol=0, rtol=0)


def answers(dialogues):
    return [
        [item.get("predicted") for item in each["turns"] + each.get("relations", [])]
        for each in dialogues
    ]


if __name__ == "__main__":
    from turngraph.cli import main

    for arguments in json.loads(sys.argv[1]):
        main(arguments)
