"""LSTMs and GRUs over packed sequences, in which padding never takes a step."""

from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from lightning_modules.layers.dropout import Dropout
from lightning_modules.layers.packing import Packing

Cell = Literal["lstm", "gru"]


class PackedRNN(nn.Module):
    """Maps [T, input_size] to [T, directions × hidden_size], as `nn.LSTM` or `nn.GRU` would."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bidirectional: bool = True,
        layers: int = 1,
        dropout: float = 0.0,
        cell: Cell = "lstm",
    ) -> None:
        super().__init__()
        self.width = hidden_size * (1 + bidirectional)
        rnn = nn.LSTM if cell == "lstm" else nn.GRU
        # One module a layer, as cuDNN's own dropout has a random state that resuming would lose.
        self.layers = nn.ModuleList(
            rnn(self.width if depth else input_size, hidden_size, bidirectional=bidirectional)
            for depth in range(layers)
        )
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, packing: Packing, lookup: Tensor | None = None) -> Tensor:
        """With `lookup` [T] the input is x[lookup], and on CPU a row of x is projected once."""
        steps, run = Steps(packing), _cpu_rnn if x.is_cpu else _library_rnn
        first, *deeper = self.layers
        x = run(first, x, steps.rows if lookup is None else lookup[steps.rows], steps)
        for rnn in deeper:
            x = run(rnn, self.dropout(x), steps.rows, steps)
        return x


class Steps:
    """The rows of a packing in time order: all first steps, then all second steps, and so on.

    Attributes:
        sizes: The sequences still running at each step. The longest come first in every step.
        places: [2, T] Each row's place in that order, read forwards and read backwards.
        rows: [2, T] The inverse of `places`.
    """

    def __init__(self, packing: Packing) -> None:
        self.sizes = np.bincount(packing.host_positions)
        rank = packing.repeat(np.argsort(np.argsort(-packing.lengths, kind="stable")))
        forwards = packing.host_positions
        times = np.stack([forwards, packing.repeat(packing.lengths) - 1 - forwards])
        places = (self.sizes.cumsum() - self.sizes)[times] + rank
        self.places = packing.to_device(places)
        self.rows = packing.to_device(np.argsort(places, axis=1))


def _library_rnn(rnn: nn.Module, x: Tensor, order: Tensor, steps: Steps) -> Tensor:
    x = x.index_select(0, order[0]).to(next(rnn.parameters()).dtype)
    # Autocast would run cuDNN in fp16, whose gradients underflow without a loss scale.
    with torch.autocast(x.device.type, enabled=False):
        output, _ = rnn(PackedSequence(x, torch.from_numpy(steps.sizes)))
    return output.data.index_select(0, steps.places[0])


def _cpu_rnn(rnn: nn.Module, x: Tensor, order: Tensor, steps: Steps) -> Tensor:
    """Torch's packed RNNs on CPU allocate a whole-batch gradient at every step; this does not."""
    directions: list[list[Any]] = rnn.all_weights  # type: ignore[assignment]
    lstm = isinstance(rnn, nn.LSTM)
    projected = torch.cat(
        [
            F.linear(x, input_weight, input_bias + state_bias if lstm else input_bias)
            for input_weight, _, input_bias, state_bias in directions
        ]
    )
    direction = torch.arange(len(directions)).unsqueeze(1)
    gates = _rows_of(projected, order[: len(directions)] + len(x) * direction)
    weight = torch.stack([state_weight for _, state_weight, _, _ in directions])
    with torch.autocast("cpu", enabled=False):
        gates, sizes = gates.to(weight.dtype), steps.sizes.tolist()
        if lstm:
            states = _LSTMLoop.apply(gates, weight, sizes)
        else:
            bias = torch.stack([state_bias for *_, state_bias in directions])
            states = _GRULoop.apply(gates, weight, bias[:, None], sizes)
    places = steps.places[: len(directions)] + states.size(1) * direction
    return _rows_of(states.flatten(0, 1), places.T).flatten(1)


def _rows_of(x: Tensor, rows: Tensor) -> Tensor:
    return x.index_select(0, rows.flatten()).unflatten(0, rows.shape)


def _previous_places(sizes: list[int]) -> Tensor:
    """For each place after the first step, that of the same sequence one step earlier."""
    gaps = np.repeat(np.array(sizes[:-1], dtype=np.int64), sizes[1:])
    return torch.from_numpy(np.arange(sizes[0], sum(sizes)) - gaps)


class _LSTMLoop(torch.autograd.Function):
    """The time loop of an LSTM, for D directions at once, with all else hoisted out of it.

    Takes the inputs' share of the gates [D, T, 4h] in time order and the state weights [D, 4h, h].
    """

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, sizes: list[int]) -> Tensor:
        gates = gates.clone()
        size = weight.size(2)
        states, cells = gates.new_empty(2, *gates.shape[:2], size)
        # Contiguous, because a product with a transposed matrix repacks it at every step.
        transposed = weight.mT.contiguous()
        state = cell = None
        for now, new_state, new_cell in zip(
            *(each.split(sizes, 1) for each in (gates, states, cells)), strict=True
        ):
            running = now.size(1)
            if state is not None:
                now += torch.bmm(state[:, :running], transposed)
            write, keep, proposal, read = now.split(size, 2)
            now[..., : 2 * size].sigmoid_()
            torch.mul(write, proposal.tanh_(), out=new_cell)
            if cell is not None:
                new_cell.addcmul_(keep, cell[:, :running])
            state, cell = torch.mul(read.sigmoid_(), new_cell.tanh(), out=new_state), new_cell
        ctx.save_for_backward(gates, weight, states, cells)
        ctx.sizes = sizes
        return states

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, state_gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        gates, weight, states, cells = ctx.saved_tensors
        sizes = ctx.sizes
        write, keep, proposal, read = gates.chunk(4, 2)
        starters, previous = sizes[0], _previous_places(sizes)
        previous_cells = F.pad(cells.index_select(1, previous), (0, 0, starters, 0))

        squashed = cells.tanh()
        state_to_cell = read * (1 - squashed.square())
        sigmoid_slope = torch.ops.aten.sigmoid_backward
        # How each gate moves the cell (the last one, the state); the loop scales these in place.
        gradients = torch.cat(
            [
                sigmoid_slope(proposal, write),
                sigmoid_slope(previous_cells, keep),
                torch.ops.aten.tanh_backward(write, proposal),
                sigmoid_slope(squashed, read),
            ],
            dim=2,
        )
        per_step = (gradients, state_gradients.clone(), state_to_cell, keep)
        later = None
        for now, to_state, slope, kept in reversed(
            list(zip(*(each.split(sizes, 1) for each in per_step), strict=True))
        ):
            if later is not None:
                to_state[:, : later[0].size(1)] += torch.bmm(later[0], weight)
            to_cell = to_state * slope
            if later is not None:
                to_cell[:, : later[0].size(1)].addcmul_(later[1], later[2])
            now *= torch.cat([to_cell, to_cell, to_cell, to_state], dim=2)
            later = (now, to_cell, kept)
        return gradients, gradients[:, starters:].mT @ states.index_select(1, previous), None


class _GRULoop(torch.autograd.Function):
    """The same for a GRU, whose state bias [D, 1, 3h] cannot join the inputs' share."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
        gates = gates.clone()
        size = weight.size(2)
        states, recalled = gates.new_empty(2, *gates.shape[:2], size)
        transposed = weight.mT.contiguous()
        state = gates.new_zeros(len(gates), sizes[0], size)
        for now, new_state, new_recalled in zip(
            *(each.split(sizes, 1) for each in (gates, states, recalled)), strict=True
        ):
            state = state[:, : now.size(1)]
            from_state = torch.baddbmm(bias, state, transposed)
            now[..., : 2 * size].add_(from_state[..., : 2 * size]).sigmoid_()
            reset, keep, proposal = now.split(size, 2)
            proposal.addcmul_(reset, new_recalled.copy_(from_state[..., 2 * size :])).tanh_()
            state = torch.lerp(proposal, state, keep, out=new_state)
        ctx.save_for_backward(gates, weight, states, recalled)
        ctx.sizes = sizes
        return states

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, state_gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        gates, weight, states, recalled = ctx.saved_tensors
        sizes = ctx.sizes
        reset, keep, proposal = gates.chunk(3, 2)
        previous = F.pad(states.index_select(1, _previous_places(sizes)), (0, 0, sizes[0], 0))

        to_proposal = torch.ops.aten.tanh_backward(1 - keep, proposal)
        sigmoid_slope = torch.ops.aten.sigmoid_backward
        # How the state's share of each gate moves the new state; the loop scales these in place.
        gradients = torch.cat(
            [
                sigmoid_slope(to_proposal * recalled, reset),
                sigmoid_slope(previous - proposal, keep),
                to_proposal * reset,
            ],
            dim=2,
        )
        totals, later = state_gradients.clone(), None
        for now, to_state, kept in reversed(
            list(zip(*(each.split(sizes, 1) for each in (gradients, totals, keep)), strict=True))
        ):
            if later is not None:
                to_state[:, : later[0].size(1)] += torch.bmm(later[0], weight).addcmul_(*later[1:])
            now.unflatten(2, (3, -1)).mul_(to_state[:, :, None])
            later = (now, to_state, kept)
        weight_gradient, bias_gradient = gradients.mT @ previous, gradients.sum(1, keepdim=True)
        torch.mul(to_proposal, totals, out=gradients.chunk(3, 2)[2])
        return gradients, weight_gradient, bias_gradient, None
