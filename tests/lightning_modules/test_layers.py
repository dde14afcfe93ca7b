"""Each fast layer against a slow or stock one, in value and gradient."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch_geometric.nn import GATConv, RGCNConv
from torch_geometric.utils import add_remaining_self_loops

from lightning_modules.layers.attention import TurnAttention, packed_attention
from lightning_modules.layers.cpu_bf16 import round_rows
from lightning_modules.layers.dense_graphs import DenseGraphs
from lightning_modules.layers.dropout import dropout
from lightning_modules.layers.graph_attention import GraphAttention, co_attention
from lightning_modules.layers.packing import Packing
from lightning_modules.layers.recurrent import PackedRNN
from lightning_modules.layers.relational import RelationalConvolution
from tests.marks import needs_pyg_layers
from tests.samples import lengths

CPU = torch.device("cpu")


def assert_same_function(ours, reference, inputs, **tolerance):
    torch.testing.assert_close(ours, reference, **tolerance)
    probe = torch.randn_like(ours)
    gradients = [
        torch.autograd.grad(output, inputs, probe, retain_graph=True, materialize_grads=True)
        for output in (ours, reference)
    ]
    torch.testing.assert_close(*gradients, **tolerance)


def random_input(*shape, device=CPU, dtype=torch.double):
    return torch.randn(*shape, device=device, dtype=dtype, requires_grad=True)


def random_edges(sizes, kinds):
    links = torch.stack(
        [torch.block_diag(*(torch.rand(n, n) < 0.3 for n in sizes)) for _ in range(kinds)]
    )
    kind, target, source = links.nonzero().T
    return torch.stack([source, target]), kind


@given(lengths)
def test_padding_and_pooling_follow_the_sequences(sizes):
    packing, x = Packing(sizes, CPU), random_input(sum(sizes), 3)
    pieces = x.split(sizes)
    assert torch.equal(packing.unpad(packing.pad(x)), x)
    assert torch.equal(packing.first(x), torch.stack([piece[0] for piece in pieces]))
    assert torch.equal(packing.last(x), torch.stack([piece[-1] for piece in pieces]))
    assert_same_function(packing.max(x), torch.stack([piece.amax(0) for piece in pieces]), x)


def test_one_long_sequence_does_not_pad_the_others():
    packing = Packing([600] + [10] * 31, CPU)
    assert sum(count * length for count, length in packing.shapes) == packing.total


def check_rnn(sizes, cell, bidirectional, device):
    rnn = PackedRNN(3, 4, bidirectional, layers=2, cell=cell).to(device, torch.double)
    x = random_input(sum(sizes), 3, device=device)
    one_by_one = torch.cat([rnn.layers[1](rnn.layers[0](piece)[0])[0] for piece in x.split(sizes)])
    assert_same_function(rnn(x, Packing(sizes, device)), one_by_one, [x, *rnn.parameters()])
    with torch.inference_mode():
        torch.testing.assert_close(rnn(x, Packing(sizes, device)), one_by_one)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.booleans())
def test_lstm_equals_torch_on_any_lengths(sizes, bidirectional):
    check_rnn(sizes, "lstm", bidirectional, CPU)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_rnn_equals_torch_on_each_sequence_alone(cell, device):
    check_rnn([3, 1, 7, 3], cell, True, device)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_rnn_in_bf16_stays_near_fp32_over_hundreds_of_steps(cell):
    sizes, rnn = [300, 7, 41], PackedRNN(8, 16, cell=cell)
    x = random_input(sum(sizes), 8, dtype=torch.float32)
    exact = rnn(x, Packing(sizes, CPU))
    with torch.autocast("cpu", torch.bfloat16):
        ours = rnn(x, Packing(sizes, CPU))
    assert ours.dtype == torch.float32
    probe, inputs = torch.randn_like(ours), [x, *rnn.parameters()]
    results = [(y, *torch.autograd.grad(y, inputs, probe)) for y in (ours, exact)]
    for rounded, expected in zip(*results, strict=True):
        assert 0 < (rounded - expected).norm() < 0.01 * expected.norm()


@given(st.integers(1, 20_000))
def test_rounding_adds_few_rows_and_only_under_autocast(rows):
    x = torch.ones(rows, 1)
    assert round_rows(x) is x
    with torch.autocast("cpu", torch.bfloat16):
        rounded = round_rows(x)
        assert round_rows(rounded) is rounded
    assert len(rounded) % 16 == 0
    assert 0 <= len(rounded) - rows < max(16, rows / 16)
    assert rounded[:rows].all() and not rounded[rows:].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_stays_within_each_sequence(dtype, device):
    sizes = [70, 3, 1, 68, 20]
    qkv = [random_input(sum(sizes), 2, 8, device=device, dtype=dtype) for _ in range(3)]
    same = torch.block_diag(*(torch.ones(n, n) for n in sizes)).bool().to(device)
    q, k, v = (each.float() for each in qkv)
    weights = (
        (torch.einsum("ihd,jhd->hij", q, k) / 8**0.5).masked_fill(~same, -torch.inf).softmax(2)
    )
    expected = torch.einsum("hij,jhd->ihd", weights, v).to(dtype)
    slack = 0.06 if dtype is torch.bfloat16 else 1e-4
    ours = packed_attention(*qkv, Packing(sizes, device))
    assert_same_function(ours, expected, qkv, atol=slack, rtol=slack)


def test_turn_attention_equals_masked_multihead_attention(device):
    turns = [[-1, 1, 1, 2, 3, 3, 4, -1, -1], [-1, 0, 0, 1, -1]]
    layer = TurnAttention(8, 2, window=1, dropout=0).to(device, torch.double)
    nn.init.normal_(layer.query_key_value.weight)
    stock = nn.MultiheadAttention(8, 2, bias=False)
    stock.in_proj_weight, stock.out_proj.weight = layer.query_key_value.weight, layer.output.weight
    x = random_input(14, 8, device=device)
    expected = []
    for piece, turn in zip(x.split([9, 5]), turns, strict=True):
        allowed = [
            [i == j or (min(a, b) >= 0 and abs(a - b) <= 1) for j, b in enumerate(turn)]
            for i, a in enumerate(turn)
        ]
        attended, _ = stock(piece, piece, piece, attn_mask=~torch.tensor(allowed, device=device))
        expected.append(layer.norm(piece + attended))
    ours = layer(x, torch.tensor(turns[0] + turns[1], device=device), Packing([9, 5], device))
    assert_same_function(ours, torch.cat(expected), [x, *layer.parameters()])


@needs_pyg_layers
@given(lengths)
def test_dense_graph_attention_equals_pyg_on_edges(sizes):
    edge_index, edge_type = random_edges(sizes, kinds=1)
    layer = GraphAttention(5, 4, heads=3, dropout=0).double()
    # GATConv has neither bias: b becomes the weight of a constant input, and c is set to zero.
    nn.init.zeros_(layer.score_bias)
    stock = GATConv(6, 4, heads=3, bias=False, add_self_loops=False).double()
    stock.lin.weight.data = torch.cat([layer.project.weight, layer.project.bias[:, None]], 1).data
    stock.att_dst.data, stock.att_src.data = layer.score.data.permute(2, 0, 1)[:, None]
    x = random_input(sum(sizes), 5)
    graphs = DenseGraphs.from_edges(edge_index, edge_type, 1, Packing(sizes, CPU))
    ours = layer(x, graphs.map(lambda links: links[0]).with_self_loops())
    looped, _ = add_remaining_self_loops(edge_index, num_nodes=len(x))
    assert_same_function(ours, stock(nn.functional.pad(x, (0, 1), value=1), looped), x)


@given(lengths)
def test_co_attention_equals_its_formula(sizes):
    edge_index, edge_type = random_edges(sizes, kinds=1)
    x = random_input(sum(sizes), 4)
    neighbours = [x[edge_index[0, edge_index[1] == node]] for node in range(len(x))]
    expected = torch.stack(
        [(near @ x[node]).softmax(0) @ near for node, near in enumerate(neighbours)]
    )
    graphs = DenseGraphs.from_edges(edge_index, edge_type, 1, Packing(sizes, CPU))
    torch.testing.assert_close(co_attention(x, graphs.map(lambda links: links[0])), expected)


@needs_pyg_layers
@given(lengths)
def test_relational_convolution_equals_pyg(sizes):
    edge_index, edge_type = random_edges(sizes, kinds=3)
    layer, stock = RelationalConvolution(4, 3).double(), RGCNConv(4, 4, 3).double()
    weights = layer.linear.weight.data.T.reshape(4, 4, 4)
    stock.weight.data, stock.root.data = weights[:3], weights[3]
    stock.bias.data = nn.init.normal_(layer.linear.bias).data
    x = random_input(sum(sizes), 4)
    assert_same_function(layer(x, edge_index, edge_type), stock(x, edge_index, edge_type), x)


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.6])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    x = torch.ones(1001, 399, requires_grad=True)
    y = dropout(x.T, rate).T
    dropped = (y == 0).flatten().float()
    assert dropped.mean().item() == pytest.approx(rate, abs=0.003)
    assert y.mean().item() == pytest.approx(1, abs=0.01)
    for gap in (1, 2, 4, 399):
        assert torch.corrcoef(torch.stack([dropped[gap:], dropped[:-gap]]))[0, 1].abs() < 0.01
    y.sum().backward()
    assert torch.equal(x.grad, y)
    torch.manual_seed(0)
    assert torch.equal(dropout(x.T, rate).T, y)


def test_attention_with_dropout_averages_to_attention_without():
    torch.manual_seed(0)
    packing = Packing([24, 23, 1, 9], torch.device("cpu"))
    q, k, v = torch.randn(3, packing.total, 4, 8)
    exact = packed_attention(q, k, v, packing)
    torch.testing.assert_close(packed_attention(q, k, v, packing, dropout=1e-9), exact)
    draws = torch.stack([packed_attention(q, k, v, packing, dropout=0.1) for _ in range(400)])
    assert not torch.equal(draws[0], draws[1])
    torch.testing.assert_close(draws.mean(0), exact, atol=0.15, rtol=0)
