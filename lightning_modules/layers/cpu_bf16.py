"""Keeps down the number of shapes that bf16 products see on CPU.

There each new shape compiles a kernel, which takes milliseconds and stays in memory.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor

SIZES_PER_DOUBLING = 16
FINEST_STEP = 16


def round_rows(x: Tensor) -> Tensor:
    """Under CPU autocast, adds rows of zeros up to one of a few sizes."""
    if not (x.is_cpu and torch.is_autocast_enabled("cpu")):
        return x
    step = max(FINEST_STEP, 2 ** (len(x).bit_length() - 1) // SIZES_PER_DOUBLING)
    spare = -len(x) % step
    return F.pad(x, (0, 0) * (x.ndim - 1) + (0, spare)) if spare else x


@contextmanager
def small_products() -> Iterator[None]:
    """For products that would not repay their kernels: on CPU, fp32 operands stay fp32."""
    with torch.autocast("cpu", enabled=False):
        yield
