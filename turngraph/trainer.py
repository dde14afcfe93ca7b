"""A Lightning Trainer with the settings that every command wants."""

import logging
import signal
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import SLURMEnvironment, TorchElasticEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from graphs.errors import TurngraphError
from lightning_modules.base import DialogueModule
from turngraph.callbacks.checkpoints import WholeCheckpointIO
from turngraph.callbacks.progress import progress_bar
from turngraph.sharded_strategy import ShardedStrategy


def make_trainer(
    arguments: dict[str, Any],
    model: DialogueModule,
    callbacks: Sequence[pl.Callback] = (),
    loggers: Sequence[Logger] = (),
) -> pl.Trainer:
    """The config's callbacks, loggers and plugins join these, where a list would replace them."""
    arguments = dict(arguments)
    arguments["callbacks"] = [*_listed(arguments["callbacks"]), *callbacks]
    has_bar = any(isinstance(each, ProgressBar) for each in arguments["callbacks"])
    if arguments["enable_progress_bar"] is not False and not has_bar:
        arguments["callbacks"].append(progress_bar())
    arguments["logger"] = [*loggers, *_listed(arguments["logger"])] or False
    arguments["plugins"] = [WholeCheckpointIO(), *_listed(arguments["plugins"])]
    if SLURMEnvironment.detect() and not TorchElasticEnvironment.detect():
        # Lightning's own requeue saves inside the signal handler, in the middle of a step.
        arguments["plugins"].insert(0, SLURMEnvironment(auto_requeue=False))
    if arguments["strategy"] == "fsdp" and not any(
        each.requires_grad for each in model.encoder.parameters()
    ):
        # A frozen encoder takes no part in a step, which leaves little to shard.
        arguments["strategy"] = "ddp"
    if arguments["strategy"] == "fsdp":
        arguments["strategy"] = ShardedStrategy(_world_size(arguments))
    arguments["precision"] = arguments["precision"] or precision_for(
        model, arguments["accelerator"]
    )
    try:
        return pl.Trainer(**arguments)
    except (MisconfigurationException, ValueError) as error:
        raise TurngraphError(f"The --trainer options do not work here: {error}") from error


def _world_size(arguments: dict[str, Any]) -> int:
    placement = {key: arguments[key] for key in ("accelerator", "devices")}
    return int(arguments["num_nodes"]) * pl.Trainer(**placement, barebones=True).num_devices


@contextmanager
def failing_on_sigterm() -> Iterator[None]:
    """Lightning ends a terminated job with status 0."""
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None


def precision_for(model: DialogueModule, accelerator: Any) -> str:
    """bf16 where the hardware has it and the encoder is large enough to gain from it."""
    on_cuda = accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available()
    on_cpu = accelerator == "cpu" or (
        accelerator == "auto" and not torch.accelerator.is_available()
    )
    device = torch.device("cuda" if on_cuda else "cpu" if on_cpu else "meta")
    return "bf16-mixed" if model.encoder.gains_from_bf16(device) else "32-true"


def quieten_lightning() -> None:
    """Drops its tips and banners, and warnings about what turngraph does on purpose."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", message=".*LeafSpec.*")


def _listed(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list | tuple) else [value]
