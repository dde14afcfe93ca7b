"""Every method on two ranks, as two nodes on loopback, against one process."""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import pytest
import pytorch_lightning as pl
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

import turngraph
from datamodules import CustomDataModule
from lightning_modules.retention import EpisodicMemory
from lightning_modules.sharding import whole
from tests.every_method import DATA, tiny_fit
from tests.runs import ROOT, finish, free_port, metrics_of, predictions_of, start
from tests.samples import write_dialogues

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


BF16 = "--trainer.precision=bf16-mixed"
# Split in two, these leave the second rank no rows, as many as the first, and fewer.
TO_SHARD = [torch.arange(1.0, 7).view(rows, -1) for rows in (1, 2, 3)]


def without_bf16():
    """Exact comparisons need fp32, whatever this processor would choose."""
    return mock.patch.object(torch.cpu, "_is_avx512_bf16_supported", lambda: False)


@pytest.fixture(autouse=True)
def in_fp32():
    with without_bf16():
        yield


class RecordGradients(pl.Callback):
    """Saves each step's gradients. Dropout and updates are off, so that runs can be compared."""

    def __init__(self):
        self.steps = []

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        pl_module.eval()

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        named = pl_module.named_parameters()
        self.steps.append({name: whole(each.grad) for name, each in named if each.requires_grad})
        if trainer.is_global_zero:
            torch.save(self.steps, Path(trainer.default_root_dir, "gradients.pt"))
        for group in optimizer.param_groups:
            group["lr"] = 0.0


class RecordMemory(RecordGradients):
    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        (memory,) = (each for each in trainer.callbacks if isinstance(each, EpisodicMemory))
        memory.batch_size = 3 - 2 * (trainer.global_step % 2)  # With 1, a rank has nothing.
        self.steps.append(memory.old_gradient(trainer, pl_module))
        super().on_before_optimizer_step(trainer, pl_module, optimizer)


def fit_arguments(case, folder, tiny_encoder):
    return [
        *tiny_fit(case.partition("-")[0], CASES[case], folder, tiny_encoder),
        "--trainer.max_epochs=1",
        "--trainer.callbacks=[tests.turngraph.test_distributed.RecordGradients]",
    ]


def predict_arguments(case, folder, name="test"):
    given = folder / case.partition("-")[0] / f"{name}.jsonl"
    output = f"--output={folder / case / f'{name}-labelled.jsonl'}"
    return ["predict", str(folder / case), str(given), output, "--device=cpu", "--nodes=2"]


def retention_arguments(folder, tiny_encoder, retention):
    recorders = ["tests.turngraph.test_distributed.RecordMemory"] * (retention == "gem")
    return [
        *tiny_fit("trade", "bigru", folder, tiny_encoder),
        *(f"--init_from={folder / 'trade-ddp'}", "--data.domains=[taxi]", "--trainer.max_epochs=2"),
        f"--trainer.callbacks=[{','.join(recorders)}]",
        *(f"--model.retention={retention}", "--model.gem_fraction=1", "--model.ewc_turns=7"),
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
        commands += [fit, [*fit, "--trainer.max_epochs=2"], predict_arguments(case, folder)]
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
    write_dialogues(folder / "cogat" / "single.jsonl", DATA["cogat"][:1])
    commands.append(predict_arguments("cogat-ddp", folder, "single"))
    for retention in ("ewc", "gem"):
        transfer = retention_arguments(folder, tiny_encoder, retention)
        commands.append(
            [*transfer, "--config=hardware/ddp", *nodes, f"--run_dir={folder / retention}"]
        )
    rounded = [*fit_arguments("tucore_gcn-ddp", folder, tiny_encoder), BF16, *nodes]
    commands.append([*rounded, "--config=hardware/ddp", f"--run_dir={folder / 'bf16'}"])
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "PYTHONPATH": str(ROOT)}
    ranks = [
        start(
            json.dumps(commands),
            str(folder),
            script=__file__,
            env={**os.environ, **meeting, "NODE_RANK": rank},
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
    assert answers(lines_of(two / "test-labelled.jsonl")) == answers(predictions_of(one))
    assert answers(turngraph.load(two).predict(records)) == answers(predictions_of(one))


def test_in_bf16_the_gradients_differ_only_by_rounding(two_ranks, command, tiny_encoder, tmp_path):
    fit = fit_arguments("tucore_gcn-ddp", two_ranks, tiny_encoder)
    assert command(*fit, BF16, "--run_dir=one").status == 0
    runs = (torch.load(run / "gradients.pt") for run in (tmp_path / "one", two_ranks / "bf16"))
    for step in zip(*runs, strict=True):
        one, two = (torch.cat([each.flatten() for each in named.values()]) for named in step)
        assert (one - two).norm() < 0.03 * one.norm()


def test_the_test_command_on_two_ranks(two_ranks):
    tested = json.loads((two_ranks / "tested.json").read_bytes())
    assert tested["test/score"] == metrics_of(two_ranks / "cogat-ddp")["test/score"]


def test_predicting_with_more_ranks_than_dialogues(two_ranks):
    run = two_ranks / "cogat-ddp"
    assert answers(lines_of(run / "single-labelled.jsonl")) == answers(predictions_of(run))[:1]


def test_the_ranks_shares_of_trainer_predict_hold_each_answer_once(two_ranks):
    shares = [json.loads((two_ranks / f"share-{rank}.json").read_bytes()) for rank in "01"]
    assert all(shares)
    assert sorted(shares[0] + shares[1]) == sorted(predicted_by_trainer(two_ranks))


def test_ewc_measures_the_same_importance_on_two_ranks(two_ranks, command, tiny_encoder, tmp_path):
    fit = retention_arguments(two_ranks, tiny_encoder, "ewc")
    assert command(*fit, "--run_dir=one").status == 0
    one, two = (
        torch.load(run / "checkpoints/last.ckpt")["callbacks"]["ElasticWeights"]
        for run in (tmp_path / "one", two_ranks / "ewc")
    )
    assert one["fisher"].any()
    torch.testing.assert_close(one, two)


def test_gem_consults_the_same_memory_on_two_ranks(two_ranks, command, tiny_encoder, tmp_path):
    fit = retention_arguments(two_ranks, tiny_encoder, "gem")
    assert command(*fit, "--run_dir=one").status == 0
    one, two = (torch.load(run / "gradients.pt") for run in (tmp_path / "one", two_ranks / "gem"))
    assert one[0].any() and not torch.equal(one[0], one[2])
    torch.testing.assert_close(one, two, atol=1e-5, rtol=1e-3)


def test_predict_starts_its_own_ranks_and_all_hear_of_a_refusal(two_ranks, tmp_path):
    crowd = {"turns": [{"speaker": f"P{number}", "text": "Hi."} for number in range(101)]}
    pair = {"turns": crowd["turns"][:2]}
    (tmp_path / "in.jsonl").write_text(f"{json.dumps(pair)}\n{json.dumps(crowd)}\n")
    files = (two_ranks / "geda-ddp", tmp_path / "in.jsonl", f"--output={tmp_path / 'out.jsonl'}")
    process = start("predict", *map(str, files), "--device=cpu", "--devices=2")
    assert "101 speakers" in finish(process, status=2)
    assert not (tmp_path / "out.jsonl").exists()


def test_a_sharded_run_resumes_exactly(two_ranks):
    files = (two_ranks / name / "checkpoints/last.ckpt" for name in ("resumed", "unbroken"))
    torch.testing.assert_close(*(torch.load(file)["state_dict"] for file in files), atol=0, rtol=0)


def test_shards_are_gathered_whole_without_the_call_that_can_crash_gloo(two_ranks):
    for rank in "01":
        gathered, calls = torch.load(two_ranks / f"gathered-{rank}.pt")
        torch.testing.assert_close(gathered, TO_SHARD, atol=0, rtol=0)
        assert "c10d::" in calls and "coalesced" not in calls


def gathered_with_calls():
    mesh = init_device_mesh("cpu", (2,))
    with torch.autograd.profiler.profile() as profile:
        gathered = [whole(distribute_tensor(each, mesh, [Shard(0)])) for each in TO_SHARD]
    return gathered, " ".join(event.name for event in profile.function_events)


def predicted_by_trainer(folder, **placement):
    options = {"logger": False, "enable_progress_bar": False, "use_distributed_sampler": False}
    trainer = pl.Trainer(accelerator="cpu", **options, **placement)
    data = CustomDataModule(str(folder / "cogat"), eval_tokens=40)
    batches = trainer.predict(turngraph.load(folder / "cogat-ddp"), datamodule=data)
    return [[*each[:3], each.fields["predicted"]] for batch in batches for each in batch]


def lines_of(file):
    return [json.loads(line) for line in file.read_bytes().splitlines()]


def answers(dialogues):
    return [
        [item.get("predicted") for item in each["turns"] + each.get("relations", [])]
        for each in dialogues
    ]


if __name__ == "__main__":
    without_bf16().start()
    from turngraph.cli import main

    for arguments in json.loads(sys.argv[1]):
        main(arguments)
        torch.distributed.barrier()
    folder, rank = Path(sys.argv[2]), os.environ["NODE_RANK"]
    torch.save(gathered_with_calls(), folder / f"gathered-{rank}.pt")
    share = predicted_by_trainer(folder, strategy="ddp", num_nodes=2, devices=1)
    (folder / f"share-{rank}.json").write_text(json.dumps(share))
