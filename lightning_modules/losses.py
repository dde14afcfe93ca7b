"""Named loss terms, and their combination over all ranks."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass
class Loss:
    """One term of a training loss: `weight` × `total` / `count`, both summed over all ranks.

    A mean of each rank's mean would over-weigh the ranks that have few items.
    """

    total: Tensor
    count: Tensor | int
    weight: float = 1.0

    @classmethod
    def over(cls, values: Tensor, keep: Tensor | None = None, weight: float = 1.0) -> Loss:
        """The mean of `values`, or of those where `keep` is true."""
        if keep is None:
            return cls(values.sum(), values.numel(), weight)
        return cls(torch.where(keep, values, 0).sum(), keep.sum(), weight)


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def sum_over_ranks(tensor: Tensor) -> Tensor:
    tensor = tensor.detach().clone()
    if world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def combine(terms: Mapping[str, Loss], average: bool, filler: bool) -> tuple[Tensor, Tensor]:
    """This rank's loss to step on, and each term's total and count over all ranks, [2, terms]."""
    totals = torch.stack([term.total.float() for term in terms.values()])
    counts = torch.stack([_as_scalar(term.count, totals) for term in terms.values()])
    if filler:
        totals, counts = totals * 0, counts * 0
    sums = sum_over_ranks(torch.stack([totals, counts]))
    # DDP averages the ranks' gradients, where their sum is wanted.
    shares = totals * world_size()
    if average:
        shares = shares / torch.where(sums[1] > 0, sums[1], 1)
    weighted = (term.weight * share for term, share in zip(terms.values(), shares, strict=True))
    return torch.stack(list(weighted)).sum(), sums


def _as_scalar(count: Tensor | int, like: Tensor) -> Tensor:
    return count.to(like.dtype) if isinstance(count, Tensor) else like.new_full((), count)
