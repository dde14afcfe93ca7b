"""Linear layers that use the faster of torch's two CPU libraries.

Torch multiplies fp32 matrices with MKL, which leaves AVX-512 unused on AMD's processors. oneDNN
is twice as fast there, but compiles a kernel for each shape, so it is given only a few.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SIZES_PER_DOUBLING = 8
# Fewer multiplications than this do not repay the extra calls.
SMALL = 2**24


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def replace_linear(model: nn.Module) -> None:
    """Puts `Linear`, with the same parameters, wherever a library's model has `nn.Linear`."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear:
                faster = Linear(child.in_features, child.out_features, device="meta")
                faster.weight, faster.bias = child.weight, child.bias
                setattr(parent, name, faster)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, equal up to the order of its sums."""
    if not _gains(x, len(weight)):
        return F.linear(x, weight, bias)
    product = _Product.apply(x.reshape(1, -1, x.size(-1)), weight[None], bias)
    return product.view(*x.shape[:-1], -1)


def baddbmm(offsets: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    """The same for offsets + x @ weight, with K stacked weights [K, in, out]."""
    if not _gains(x, weight.size(2)):
        return torch.baddbmm(offsets, x, weight)
    return _Product.apply(x, weight.mT, offsets)


def _gains(x: Tensor, outputs: int) -> bool:
    in_fp32 = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return x.is_cpu and in_fp32 and x.numel() * outputs >= SMALL and _mkl_is_slow()


@cache
def _mkl_is_slow() -> bool:
    cpu = torch.cpu.get_capabilities()
    return "AMD" in cpu["cpu_name"] and bool(cpu.get("avx512_bf16")) and not cpu.get("amx_bf16")


@contextmanager
def _in_onednn() -> Iterator[None]:
    """Permitting bf16 sends products to oneDNN, which takes up the offer only with AMX."""
    setting = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, setting.fp32_precision = setting.fp32_precision, "bf16"
    try:
        yield
    finally:
        setting.fp32_precision = before


def _usual_rows(rows: int) -> int:
    """The largest of a few sizes that fits. MKL takes the rows that remain."""
    return rows - rows % max(1, 2 ** (rows.bit_length() - 1) // SIZES_PER_DOUBLING)


def multiply(x: Tensor, weight: Tensor) -> Tensor:
    """[K, rows, in] @ [K, in, out], outside autograd."""
    if not _gains(x, weight.size(2)):
        return torch.bmm(x, weight)
    cut = _usual_rows(x.size(1))
    with _in_onednn():
        # bmm would copy a lone transposed weight.
        if cut == x.size(1) and len(x) > 1:
            return torch.bmm(x, weight)
        output = x.new_empty(*x.shape[:2], weight.size(2))
        for rows, matrix, result in zip(x, weight, output, strict=True):
            torch.mm(rows[:cut], matrix, out=result[:cut])
    output[:, cut:] = torch.bmm(x[:, cut:], weight)
    return output


def sum_over_rows(left: Tensor, right: Tensor) -> Tensor:
    """[K, rows, m]ᵀ @ [K, rows, n], outside autograd: the gradient of a weight."""
    if not _gains(left, right.size(2)):
        return torch.bmm(left.mT, right)
    output, cut = left.new_empty(len(left), left.size(2), right.size(2)), _usual_rows(left.size(1))
    with _in_onednn():
        for first, second, result in zip(left, right, output, strict=True):
            torch.mm(first[:cut].T, second[:cut], out=result)
    return output.baddbmm_(left[:, cut:].mT, right[:, cut:])


class _Product(torch.autograd.Function):
    """[K, rows, in] @ [K, out, in]ᵀ + offsets."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, offsets: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        output = multiply(x, weight.mT)
        return output if offsets is None else output.add_(offsets)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        for_x, _, for_offsets = ctx.needs_input_grad
        to_x = multiply(gradient, weight) if for_x else None
        # Autograd copies a gradient whose layout is not its weight's.
        transposed = weight.stride(1) == 1
        to_weight = sum_over_rows(x, gradient).mT if transposed else sum_over_rows(gradient, x)
        return to_x, to_weight, gradient if for_offsets else None
