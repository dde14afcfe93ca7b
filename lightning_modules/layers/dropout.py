"""Dropout that is several times faster than torch's on CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LEVELS = 2**16
# Below this many elements, the extra calls cost more than they save.
FEW = 2**12


def dropout(x: Tensor, rate: float) -> Tensor:
    """Torch draws a double for each element; here one draw of 64 bits serves four.

    The rate is thereby rounded to a multiple of 1/65536.
    """
    dropped = round(rate * LEVELS)
    if not x.is_cpu or x.numel() < FEW or dropped in (0, LEVELS):
        return F.dropout(x, rate)
    draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: x.numel()].view(x.shape)
    kept = levels.ge_(dropped - LEVELS // 2).to(x.dtype)
    return x * kept.mul_(LEVELS / (LEVELS - dropped))


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


def replace_dropout(model: nn.Module) -> None:
    """Puts `Dropout` wherever a library's model has `nn.Dropout`."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Dropout:
                setattr(parent, name, Dropout(child.p))
