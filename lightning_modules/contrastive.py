"""A supervised contrastive loss over the rows of all ranks."""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.losses import Loss, sum_over_ranks, world_size

STRAY_POSITIVE = 1e-7


class GlobalBatch:
    """Where this rank's rows lie among those of all ranks.

    With several ranks, learning their sizes waits for the device once.
    """

    def __init__(self, rows: int, device: torch.device) -> None:
        self.before = self.after = 0
        if world_size() > 1:
            rank = dist.get_rank()
            own = F.pad(torch.full((1,), rows, device=device), (rank, world_size() - rank - 1))
            sizes = sum_over_ranks(own).tolist()
            self.before, self.after = sum(sizes[:rank]), sum(sizes[rank + 1 :])

    def gather(self, x: Tensor) -> Tensor:
        """[rows, size] to [all rows, size]. Each row's gradient goes back to its own rank."""
        if world_size() == 1:
            return x
        return _SumOverRanks.apply(F.pad(x, (0, 0, self.before, self.after)))


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return sum_over_ranks(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return sum_over_ranks(gradient.contiguous())


def contrastive_loss(
    vectors: Tensor,
    labels: Tensor,
    class_weights: Tensor | None,
    temperature: float,
    batch: GlobalBatch,
) -> Loss:
    """The mean over rows i of  w[y_i] × −log( Σ_{j≠i, y_j = y_i} K_ij / Σ_{j≠i} K_ij ).

    K_ij = exp(cos(v_i, v_j) / temperature). Each rank sums over its own i and everybody's j.

    Args:
        labels: [rows] A row with a negative label takes no part.
        class_weights: Without them, w[y] = log(rows / rows with label y).
    """
    with torch.autocast(vectors.device.type, enabled=False):
        own = F.normalize(vectors.to(torch.promote_types(vectors.dtype, torch.float32)))
        gathered = batch.gather(torch.cat([own, labels.to(own.dtype).unsqueeze(1)], dim=1))
        everyone, all_labels = gathered[:, :-1], gathered[:, -1].detach()
        present, same = all_labels >= 0, labels.unsqueeze(1) == all_labels
        places = torch.arange(len(gathered), device=own.device)
        others = present & (places != places[batch.before :][: len(own), None])

        # A finite filler keeps a row with no other row at a loss and a gradient of zero.
        scores = torch.where(others, own @ everyone.T / temperature, torch.finfo(own.dtype).min)
        positive = (scores.softmax(1) * (same.to(own.dtype) + STRAY_POSITIVE)).sum(1)
        losses = torch.where(others.any(1), -positive.log(), 0)
        if class_weights is None:
            weights = (present.sum().clamp(min=1).to(own.dtype) / same.sum(1)).log()
        else:
            weights = class_weights[labels.clamp(min=0)]
        return Loss.over(weights * losses, labels >= 0)
