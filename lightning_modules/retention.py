"""Two ways to keep old domains while learning a new one. The datamodule supplies the old data."""

import math
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from graphs.store import GraphStore
from lightning_modules.losses import Loss, sum_over_ranks


class ElasticWeights(pl.Callback):
    """EWC (Kirkpatrick et al., 2017): the penalty (λ / 2) Σ F_i (θ_i − θ*_i)².

    θ* are the weights at the start, and F the mean squared gradient over single old examples.
    """

    def __init__(self, weight: float, examples: int) -> None:
        self.weight, self.examples = weight, examples
        self.tensors: dict[str, Tensor] = {}

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        if self.tensors:
            self.tensors = {name: each.to(pl_module.device) for name, each in self.tensors.items()}
            return
        store = trainer.datamodule.source_graphs(most=self.examples)
        chosen = np.random.default_rng(0).permutation(store.labelled())[: self.examples]
        anchor = parameters_to_vector(_trained(pl_module)).detach()
        fisher = torch.zeros_like(anchor)
        pl_module.eval()
        for part in pl_module.modules():
            # cuDNN has no backward pass in evaluation mode.
            part.training = isinstance(part, nn.RNNBase)
        for graph in chosen[trainer.global_rank :: trainer.world_size]:
            gradient = _gradient(pl_module, store, [graph])
            fisher.addcmul_(gradient, gradient)
        pl_module.train()
        self.tensors = {"anchor": anchor, "fisher": sum_over_ranks(fisher) / len(chosen)}

    def penalty(self, model: nn.Module) -> Loss:
        drift = parameters_to_vector(_trained(model)) - self.tensors["anchor"]
        return Loss((self.tensors["fisher"] * drift.square()).sum() / 2, 1, self.weight)

    def state_dict(self) -> dict[str, Any]:
        return self.tensors

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.tensors = state_dict


class EpisodicMemory(pl.Callback):
    """GEM (Lopez-Paz and Ranzato, 2017): no step may raise the loss on remembered old examples."""

    def __init__(self, fraction: float, batch_size: int) -> None:
        self.fraction, self.batch_size = fraction, batch_size

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self.store = trainer.datamodule.source_graphs(fraction=self.fraction)
        self.graphs = self.store.labelled()

    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: Any) -> None:
        drawn = torch.randperm(len(self.graphs))[: math.ceil(self.batch_size / trainer.world_size)]
        old = sum_over_ranks(_gradient(pl_module, self.store, self.graphs[drawn.numpy()]))
        gradients: list[Any] = [parameter.grad for parameter in _trained(pl_module)]
        projected = project(parameters_to_vector(gradients), old)
        pieces = projected.split([gradient.numel() for gradient in gradients])
        for gradient, piece in zip(gradients, pieces, strict=True):
            gradient.copy_(piece.view_as(gradient))


def project(gradient: Tensor, old: Tensor) -> Tensor:
    """The nearest vector to `gradient` that does not point against `old`."""
    conflict = (gradient * old).sum().clamp(max=0)
    return gradient - conflict / old.square().sum().clamp(min=torch.finfo(old.dtype).tiny) * old


def _trained(model: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


@torch.enable_grad()
def _gradient(model: Any, store: GraphStore, graphs: Any) -> Tensor:
    """Of this rank's loss on those graphs, as one vector. No parameter's `grad` changes."""
    batch = store.batch(graphs).to(model.device)
    with model.trainer.precision_plugin.forward_context():
        terms = model.task_losses(batch, model(batch)).values()
    means = [term.weight * term.total / _at_least_one(term.count) for term in terms]
    return parameters_to_vector(
        each.contiguous() for each in torch.autograd.grad(means, _trained(model))
    )


def _at_least_one(count: Tensor | int) -> Tensor | int:
    return count.clamp(min=1) if isinstance(count, Tensor) else max(1, count)
