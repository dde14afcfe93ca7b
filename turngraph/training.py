"""One run, from its config to its scores."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from datamodules.base import DialogueDataModule
from graphs.errors import TurngraphError
from lightning_modules.base import DialogueModule
from lightning_modules.model_folder import ModelFolder
from turngraph.callbacks.best_weights import BestWeights
from turngraph.callbacks.checkpoints import Checkpoints, ReseedEachStep, Stopped
from turngraph.callbacks.throughput import Throughput
from turngraph.config import instantiate
from turngraph.display import show_corpus, show_predictions, show_scores
from turngraph.identity import default_run_folder, run_identity
from turngraph.loggers import make_loggers
from turngraph.run_folder import RunFolder, write_json, write_json_lines
from turngraph.scoring import score_test_split
from turngraph.trainer import make_trainer
from turngraph.transfer import model_starting_from

log = logging.getLogger("turngraph")


def make_model_and_data(config: dict[str, Any]) -> tuple[DialogueModule, DialogueDataModule]:
    if not 0 <= config["seed_everything"] < 2**32:
        raise TurngraphError("--seed_everything takes a number from 0 to 4294967295.")
    pl.seed_everything(config["seed_everything"], verbose=False)
    data = instantiate(config["data"])
    if config["init_from"]:
        return model_starting_from(config["init_from"], config["model"], data.schema), data
    return instantiate(config["model"], data.schema), data


class Run:
    """Trains or resumes, then scores the weights chosen on val and writes the run folder."""

    def __init__(self, config: dict[str, Any], trainer_arguments: dict[str, Any]) -> None:
        self.model, self.data = make_model_and_data(config)
        self.identity = run_identity(config, self.model, self.data)
        default = default_run_folder(config, self.identity, self.data.corpus.name)
        self.folder = RunFolder(Path(config["run_dir"] or default).expanduser())
        self.config = _repeatable(config)
        self.best, self.throughput = BestWeights(config["patience"]), Throughput()
        callbacks = [
            ReseedEachStep(config["seed_everything"]),
            self.best,
            self.throughput,
            Checkpoints(self.folder.checkpoint, config["checkpoint_minutes"]),
        ]
        self.trainer = make_trainer(
            {**trainer_arguments, "default_root_dir": self.folder.path},
            self.model,
            callbacks,
            make_loggers(self.folder, self.config),
        )

    def execute(self) -> None:
        with self.folder.claimed() if self.trainer.is_global_zero else nullcontext():
            if self.trainer.is_global_zero:
                self._open()
            self._train()
            self._score()

    def _open(self) -> None:
        self.folder.check_holds(self.identity)
        corpus, trainer = self.data.corpus, self.trainer
        about_data = {
            name: getattr(corpus, name) for name in ("name", "edition", "licence", "notes")
        }
        record = {"identity": self.identity, "corpus": about_data, "precision": trainer.precision}
        self.folder.describe(self.config, record)
        show_corpus(corpus)
        log.info(
            f"{'Resuming' if self.folder.checkpoint.exists() else 'Training'} "
            f"{type(self.model).__name__} in {self.folder.path} on {trainer.world_size} "
            f"{trainer.strategy.root_device.type} device(s), precision {trainer.precision}."
        )

    def _train(self) -> None:
        checkpoint = self.folder.checkpoint if self.folder.checkpoint.exists() else None
        try:
            self.trainer.fit(
                self.model, datamodule=self.data, ckpt_path=checkpoint, weights_only=True
            )
        except Stopped as stop:
            if self.trainer.is_global_zero:
                if self.best.weights:
                    ModelFolder(self.folder.model).save(self.model, self.best.weights)
                # They describe the weights of an earlier, shorter run.
                self.folder.metrics.unlink(missing_ok=True)
                self.folder.predictions.unlink(missing_ok=True)
                log.info(f"Stopped at step {self.trainer.global_step}. The same command resumes.")
            raise SystemExit(stop.exit_status) from None

    def _score(self) -> None:
        trainer, model, folder = self.trainer, self.model, self.folder
        self.best.restore(model)
        trainer.validate(model, datamodule=self.data, verbose=False)
        scores = {**model.scores, **self.throughput.scores}
        if trainer.is_global_zero:
            ModelFolder(folder.model).save(model)
        answers = []
        if self.data.corpus.splits.get("test"):
            test_scores, answers = score_test_split(trainer, model, self.data)
            scores |= test_scores
        if trainer.is_global_zero:
            if answers:
                write_json_lines(folder.predictions, answers)
            write_json(folder.metrics, dict(sorted(scores.items())))
            show_scores(scores, model.schema)
            show_predictions(answers)
            chosen = f"epoch {self.best.epoch + 1}" if self.best.weights else "the last step"
            log.info(f"The weights of {chosen}, scores and predictions are in {folder.path}.")


def _repeatable(config: dict[str, Any]) -> dict[str, Any]:
    """A config that trains afresh, from any working directory."""
    settings = dict(config["data"].get("init_args", {}))
    if settings.get("path"):
        settings["path"] = str(Path(settings["path"]).expanduser().absolute())
    return {**config, "run_dir": None, "data": {**config["data"], "init_args": settings}}
