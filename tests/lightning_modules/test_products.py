"""The CPU's faster products against torch's own, in double precision."""

from unittest import mock

import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel

from lightning_modules.encoders.transformer import TransformerEncoder
from lightning_modules.layers import products
from lightning_modules.layers.attention import packed_attention
from lightning_modules.layers.packing import Packing

sizes = st.integers(1, 70)
# Far below bf16's rounding, so these also fail if oneDNN ever multiplies in that.
IN_FP32 = {"atol": 1e-4, "rtol": 1e-5}


def on_the_faster_path():
    # With AMX the path would take bf16, and is never chosen.
    usable = not torch.cpu.get_capabilities().get("amx_bf16")
    return mock.patch.multiple(products, SMALL=0, _mkl_is_slow=lambda: usable)


def assert_agrees(ours, reference, *shapes):
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    before = torch.backends.mkldnn.matmul.fp32_precision
    with on_the_faster_path():
        outputs = ours(*inputs), reference(*(each.double() for each in inputs)).float()
        probe = torch.randn_like(outputs[0])
        gradients = [torch.autograd.grad(each, inputs, probe) for each in outputs]
    torch.testing.assert_close(*outputs, **IN_FP32)
    torch.testing.assert_close(*gradients, **IN_FP32)
    assert torch.backends.mkldnn.matmul.fp32_precision == before


@given(sizes, sizes, sizes)
def test_linear_equals_torch(rows, inputs, outputs):
    assert_agrees(products.linear, F.linear, (rows, 2, inputs), (outputs, inputs), (outputs,))
    assert_agrees(products.linear, F.linear, (rows, inputs), (outputs, inputs))
    shapes = (rows, inputs), (inputs, outputs)
    assert_agrees(lambda x, weight: products.linear(x, weight.T), torch.mm, *shapes)


def test_a_transformer_takes_the_faster_products_and_keeps_its_states(tiny_encoder):
    folder, tokens = tiny_encoder("bert"), torch.arange(37) % 30 + 5
    encoder = TransformerEncoder.from_pretrained(str(folder)).eval()
    stock = AutoModel.from_pretrained(folder).double()
    assert not any(type(each) is torch.nn.Linear for each in encoder.modules())
    with on_the_faster_path():
        ours = encoder(tokens, Packing([37], torch.device("cpu")))
    torch.testing.assert_close(ours, stock(tokens[None]).last_hidden_state[0].float(), **IN_FP32)


@given(sizes, sizes, sizes, st.integers(1, 3))
def test_stacked_products_equal_torch(rows, inputs, outputs, stack):
    shapes = (stack, rows, outputs), (stack, rows, inputs), (stack, inputs, outputs)
    assert_agrees(products.baddbmm, torch.baddbmm, *shapes)


@given(st.lists(st.integers(1, 90), max_size=3))
def test_long_sequences_in_bf16_attend_as_torch_would(others):
    lengths = [*others, 333, *others[:1]]
    qkv = torch.randn(3, sum(lengths), 2, 8).bfloat16()
    with torch.no_grad():
        ours = packed_attention(*qkv, Packing(lengths, torch.device("cpu")), scale=0.2)
    pieces = qkv.double().transpose(1, 2).split(lengths, 2)
    expected = torch.cat([F.scaled_dot_product_attention(*each, scale=0.2) for each in pieces], 1)
    torch.testing.assert_close(ours.double(), expected.transpose(0, 1), atol=0.03, rtol=0)
