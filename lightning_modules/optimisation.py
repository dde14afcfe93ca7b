"""AdamW with its own rate for a pretrained encoder, and the rate's schedule."""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal

import torch
from torch import nn

Schedule = Literal["constant", "linear"]


def adamw(
    model: nn.Module, rate: float, weight_decay: float, own_rates: dict[nn.Module, float]
) -> torch.optim.AdamW:
    """Biases and normalisation scales are not decayed."""
    rates = {id(each): own for part, own in own_rates.items() for each in part.parameters()}
    groups = defaultdict(list)
    for parameter in model.parameters():
        if parameter.requires_grad:
            decay = weight_decay if parameter.ndim > 1 else 0.0
            groups[rates.get(id(parameter), rate), decay].append(parameter)
    return torch.optim.AdamW(
        [{"params": members, "lr": lr, "weight_decay": wd} for (lr, wd), members in groups.items()],
        fused=True,
    )


def rate_factor(schedule: Schedule, warmup: float, steps: float) -> Callable[[int], float]:
    """Rises over the first `warmup` of all `steps`; then stays, or falls linearly to zero."""
    rising = warmup * steps

    def factor(step: int) -> float:
        if step + 1 < rising:
            return (step + 1) / rising
        if schedule == "constant":
            return 1.0
        return min(1.0, max(0.0, steps - step) / max(1.0, steps - rising))

    return factor
