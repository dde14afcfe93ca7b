"""The base module under a plain Trainer, with no command."""

import pytest
import pytorch_lightning as pl
import torch
from hypothesis import given
from hypothesis import strategies as st

from datamodules import Corpus, DialogueDataModule
from graphs.errors import TurngraphError
from lightning_modules import Baseline, CoGAT, Loss, TucoreGCN
from lightning_modules.losses import combine
from lightning_modules.optimisation import rate_factor
from tests.samples import CHATS, RELATION_TASK, SCENES, SMALL, TURN_TASKS, dialogues
from turngraph.checks import prepared


class InMemory(DialogueDataModule):
    def __init__(self, schema, records):
        super().__init__(batch_size=2)
        self.held = Corpus("memory", schema, dict.fromkeys(("train", "val", "test"), records))

    def read(self):
        return self.held


class WithExtraLoss(CoGAT):
    def losses(self, batch, output):
        size = Loss.over(output.features["turns"].square(), weight=0.5)
        return {**super().losses(batch, output), "size": size}


def plain_trainer(folder, **options):
    return pl.Trainer(default_root_dir=folder, max_epochs=2, logger=False, devices=1, **options)


def test_plain_trainer_fits_logs_each_term_and_reloads(tmp_path, device):
    data = InMemory(TURN_TASKS, CHATS)
    model = WithExtraLoss(data.schema, **SMALL)
    trainer = plain_trainer(tmp_path, accelerator=device.type)
    trainer.fit(model, data)
    logged = {name: value.item() for name, value in trainer.callback_metrics.items()}
    terms = logged["train/loss/act"] + logged["train/loss/mood"] + logged["train/loss/size"] / 2
    assert logged["train/loss"] == pytest.approx(terms)
    path = trainer.checkpoint_callback.best_model_path
    loaded = WithExtraLoss.load_from_checkpoint(path, map_location="cpu", weights_only=True)
    assert loaded.predict(CHATS) == model.cpu().predict(CHATS)


@pytest.mark.parametrize("method", [CoGAT, TucoreGCN])
def test_training_in_bf16_with_clipping_moves_the_encoder(method, tiny_encoder, tmp_path, device):
    data = InMemory(*((TURN_TASKS, CHATS) if method is CoGAT else (RELATION_TASK, SCENES)))
    model = method(data.schema, encoder=tiny_encoder("bert"), **SMALL)
    query = model.encoder.model.encoder.layer[0].attention.self.query.weight
    before = query.detach().clone()
    options = {"precision": "bf16-mixed", "gradient_clip_val": 1.0, "accelerator": device.type}
    trainer = plain_trainer(tmp_path, **options)
    trainer.fit(model, data)
    assert 1e-5 < (query.cpu() - before).abs().max() < 1e-2
    assert 0 <= trainer.test(model, data)[0]["test/score"] <= 1


@pytest.mark.parametrize("method", [Baseline, CoGAT, TucoreGCN])
def test_every_turn_gets_one_prediction_in_input_order(method):
    model = prepared(method(TURN_TASKS, **SMALL), CHATS)

    @given(st.lists(dialogues, max_size=3))
    def check(records):
        for record, answer in zip(records, model.predict(records), strict=True):
            assert [turn["text"] for turn in answer["turns"]] == [t.text for t in record.turns]
            for turn in answer["turns"]:
                chances = turn["probabilities"]["act"]
                assert chances[turn["predicted"]["act"]] == max(chances.values())
                assert sum(chances.values()) == pytest.approx(1, abs=1e-3)

    check()


def test_a_term_with_nothing_to_count_is_zero():
    weight = torch.ones(3, requires_grad=True)
    terms = {"none": Loss.over(weight, keep=weight < 0), "some": Loss.over(3 * weight, weight=2)}
    assert combine(terms, average=True, filler=False)[0] == 6
    assert combine(terms, average=False, filler=False)[0] == 18
    assert combine(terms, average=True, filler=True)[0] == 0


def test_the_rate_rises_then_falls_and_no_step_is_wasted():
    factors = [rate_factor("linear", warmup=0.25, steps=8)(step) for step in range(8)]
    assert factors == pytest.approx([0.5, 1, 1, 5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6])


def test_a_method_refuses_data_without_its_kind_of_task():
    with pytest.raises(TurngraphError, match="cannot learn"):
        CoGAT(RELATION_TASK)
