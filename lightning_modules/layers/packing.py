"""Sequences of different lengths in one flat tensor."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

# The attention cells of padding that cost as much as starting another block.
CELLS_PER_BLOCK = {"cpu": 2**12, "accelerator": 2**21}


class Packing:
    """Says where each of S sequences lies in a tensor [T, ...] that holds them end to end.

    Everything is worked out on the host, once, so no method here waits for the device.
    Where dense tensors are needed, `pad` sorts the sequences into blocks of similar length.
    """

    def __init__(self, lengths: Tensor | np.ndarray | Sequence[int], device: torch.device) -> None:
        self.lengths = np.asarray(lengths)
        self.device = device
        self.starts = self.lengths.cumsum() - self.lengths
        self.total = int(self.lengths.sum())
        self.longest = int(self.lengths.max())

    def __len__(self) -> int:
        return len(self.lengths)

    def to_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    @cached_property
    def host_positions(self) -> np.ndarray:
        return np.arange(self.total) - self.repeat(self.starts)

    @cached_property
    def positions(self) -> Tensor:
        """[T] Each row's place in its own sequence."""
        return self.to_device(self.host_positions)

    @cached_property
    def boundaries(self) -> Tensor:
        """[S + 1] Where each sequence starts, and the last one ends."""
        return self.to_device(np.append(self.starts, self.total).astype(np.int32))

    def repeat(self, per_sequence: np.ndarray) -> np.ndarray:
        return np.repeat(per_sequence, self.lengths)

    def first(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.to_device(self.starts))

    def last(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.to_device(self.starts + self.lengths - 1))

    def max(self, x: Tensor) -> Tensor:
        return torch.segment_reduce(x, "max", offsets=self.boundaries, unsafe=True)

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """The sequences in each block, longest first."""
        order = np.argsort(-self.lengths, kind="stable")
        cells = (self.lengths[order] ** 2).tolist()
        worth = CELLS_PER_BLOCK["cpu" if self.device.type == "cpu" else "accelerator"]
        cuts = [0]
        for place, size in enumerate(cells):
            if (cells[cuts[-1]] - size) * (len(cells) - place) > worth:
                cuts.append(place)
        return np.split(order, cuts[1:])

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """Each block's sequences and length."""
        return [(len(block), int(self.lengths[block[0]])) for block in self.blocks]

    @cached_property
    def masks(self) -> list[Tensor | None]:
        """For each block [sequences, length], true off the padding; `None` if there is none."""
        return [
            self.to_device(np.arange(length) < self.lengths[block, None])
            if self.lengths[block[-1]] < length
            else None
            for block, (_, length) in zip(self.blocks, self.shapes, strict=True)
        ]

    @cached_property
    def _indices(self) -> tuple[Tensor, Tensor]:
        padded, padded_starts, offset = [], np.empty_like(self.starts), 0
        for block, (count, length) in zip(self.blocks, self.shapes, strict=True):
            places = np.minimum(np.arange(length), self.lengths[block, None] - 1)
            padded.append((self.starts[block, None] + places).ravel())
            padded_starts[block] = offset + length * np.arange(count)
            offset += count * length
        flat = self.repeat(padded_starts) + self.host_positions
        return self.to_device(np.concatenate(padded)), self.to_device(flat)

    @cached_property
    def squares(self) -> tuple[np.ndarray, np.ndarray]:
        """Each sequence's first cell and side, where blocks [sequences, L, L] lie end to end."""
        corner, side = np.empty((2, len(self)), dtype=np.int64)
        cells = 0
        for block, (count, length) in zip(self.blocks, self.shapes, strict=True):
            corner[block], side[block] = cells + length**2 * np.arange(count), length
            cells += count * length**2
        return corner, side

    def pad(self, x: Tensor) -> list[Tensor]:
        """[T, ...] to blocks [sequences, length, ...]. Padding repeats a sequence's last row."""
        pieces = x.index_select(0, self._indices[0]).split([s * n for s, n in self.shapes])
        return [piece.unflatten(0, shape) for piece, shape in zip(pieces, self.shapes, strict=True)]

    def unpad(self, blocks: Sequence[Tensor]) -> Tensor:
        rows = [block.flatten(0, 1) for block in blocks]
        return (torch.cat(rows) if len(rows) > 1 else rows[0]).index_select(0, self._indices[1])


def mean_by(x: Tensor, group: Tensor, groups: int) -> Tensor:
    """The mean of the rows of x [T, d] in each group, [groups, d]; zero for an empty one."""
    # Sums of many bf16 rows lose their last terms.
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    sums = x.new_zeros(groups, x.size(1)).index_add_(0, group, x)
    counts = x.new_zeros(groups).index_add_(0, group, x.new_ones(len(group)))
    return sums / counts.clamp(min=1).unsqueeze(1)
