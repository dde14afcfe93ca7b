"""A decoder that writes each word by generating it from a vocabulary or copying it from a text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphs.tokenizers import WordTokenizer
from lightning_modules.layers.cpu_bf16 import small_products
from lightning_modules.layers.packing import Packing
from lightning_modules.layers.products import linear
from lightning_modules.layers.stepwise import gru_step

# Stands for log 0, whose gradients would be NaN.
IMPOSSIBLE = -1e9
ROWS_AT_ONCE = 64


class Histories:
    """The vectors [T, d] and word ids [T] of several texts, in blocks of similar length.

    Up to `spare_words` ids lie beyond the vocabulary: such words can only be copied.
    """

    def __init__(self, vectors: Tensor, words: Tensor, packing: Packing, spare_words: int) -> None:
        self.packing, self.spare_words = packing, spare_words
        vectors = vectors.float() if vectors.is_cpu else vectors
        self.vectors, self.words = packing.pad(vectors), packing.pad(words)


class Attention:
    """Each of N queries [N, d] over the words of its own text, which `owner` [N] names on the host.

    The edges from words to queries are complete within a text, so they are dense products.

    Attributes:
        context: [N, d] The weighted mean of the word vectors.
    """

    @small_products()
    def __init__(self, queries: Tensor, owner: np.ndarray, histories: Histories) -> None:
        packing = histories.packing
        counts = np.bincount(owner, minlength=len(packing))
        by_text, starts = np.argsort(owner, kind="stable"), counts.cumsum() - counts
        places, offset = np.empty(len(owner), dtype=np.int64), 0
        self._blocks, contexts = [], []
        for texts, vectors, words, mask in zip(
            packing.blocks, histories.vectors, histories.words, packing.masks, strict=True
        ):
            if not (most := counts[texts].max()):
                continue
            real = np.arange(most) < counts[texts, None]
            host_rows = by_text[np.where(real, starts[texts, None] + np.arange(most), 0)]
            places[host_rows[real]] = offset + np.flatnonzero(real)
            offset += real.size
            rows = packing.to_device(host_rows)
            scores = (F.embedding(rows, queries) @ vectors.mT).float()
            if mask is not None:
                scores = scores.masked_fill(~mask[:, None], IMPOSSIBLE)
            log_weights = scores.log_softmax(2)
            contexts.append(log_weights.exp().to(vectors.dtype) @ vectors)
            self._blocks.append((rows, real, words[:, None], log_weights))
        self._packing, self._places = packing, packing.to_device(places)
        self.context = self._by_query(contexts)

    def log_weight_on(self, wanted: Tensor) -> Tensor:
        """[N] The logarithm of each query's weight on all occurrences of its `wanted` word."""
        return self._by_query(
            [
                log_weights.masked_fill(words != wanted[rows, None], IMPOSSIBLE).logsumexp(2)
                for rows, _, words, log_weights in self._blocks
            ]
        )

    def add_weights(self, totals: Tensor, share: Tensor) -> None:
        """Adds `share` [N] of each query's weights to its row of `totals` [N, word ids]."""
        for rows, real, words, log_weights in self._blocks:
            weights = log_weights.exp() * (share[rows] * self._packing.to_device(real))[..., None]
            cells = rows[..., None] * totals.size(1) + words
            totals.view(-1).index_add_(0, cells.flatten(), weights.flatten())

    def _by_query(self, blocks: list[Tensor]) -> Tensor:
        return torch.cat([block.flatten(0, 1) for block in blocks]).index_select(0, self._places)


@dataclass
class Rows:
    """Sequences being written: their latest input and state [R, d], and their texts' numbers."""

    input: Tensor
    state: Tensor
    owner: np.ndarray

    def select(self, rows: np.ndarray) -> Rows:
        index = torch.from_numpy(rows).to(self.state.device, non_blocking=True)
        inputs, state = (each.index_select(0, index) for each in (self.input, self.state))
        return Rows(inputs, state, self.owner[rows])


@dataclass
class Lexicon:
    """The output words' vectors [V, d], and how any id, even one beyond V, becomes an input."""

    table: Tensor
    embed: Callable[[Tensor], Tensor]
    end: int


class PointerGenerator(nn.Module):
    """P(y) = p softmax(E h)_y + (1 − p) Σ a_i over the places i that hold y

    with h = GRU(w, h), attention a = softmax(H h), and the switch p = σ(W [h; aH; w]).
    Only the rows that are still being written take a step.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(width, width)
        self.switch = nn.Linear(3 * width, 1)

    def step(self, inputs: Tensor, state: Tensor, owner: np.ndarray) -> Rows:
        return Rows(inputs, self._next_state(inputs[None], state[None])[0], owner)

    def _next_state(self, inputs: Tensor, state: Tensor) -> Tensor:
        """`nn.GRUCell` on operands that broadcast. A state kept in half precision would drift."""
        cell, state = self.cell, state.float()
        from_input, from_state = torch.broadcast_tensors(
            F.linear(inputs, cell.weight_ih, cell.bias_ih).float(),
            F.linear(state, cell.weight_hh, cell.bias_hh).float(),
        )
        with torch.autocast(state.device.type, enabled=False):
            return gru_step(from_input, from_state, state.expand(*from_state.shape[:2], -1))

    def start(self, inputs: Tensor, summaries: Tensor) -> Rows:
        """The first step of J sequences for each of B texts, from the texts' `summaries` [B, d].

        `inputs` is [B, J, d], or [1, J, d] where all texts share them.
        """
        state = self._next_state(inputs, summaries.unsqueeze(1))
        shape = state.shape
        owner = np.arange(shape[0]).repeat(shape[1])
        return Rows(inputs.expand(shape).flatten(0, 1), state.flatten(0, 1), owner)

    def log_likelihood(
        self,
        first: Rows,
        histories: Histories,
        lexicon: Lexicon,
        targets: Tensor,
        lengths: np.ndarray,
        teacher_forcing: bool = True,
    ) -> Tensor:
        """log P of each word of `targets`, which lie end to end, in an order of its own.

        Args:
            first: Every sequence after its first step.
            lengths: [R] The words in each; a sequence of none is left out.
            teacher_forcing: Feed back the target words, and not the likeliest ones.
        """
        order = np.argsort(-lengths, kind="stable")
        sizes = [int((lengths > step).sum()) for step in range(lengths.max())]
        starts = (lengths.cumsum() - lengths)[order]
        places = np.concatenate([starts[:size] + step for step, size in enumerate(sizes)])
        wanted = targets[histories.packing.to_device(places)]

        steps = [first.select(order[: sizes[0]])]
        for size, gold in zip(sizes[1:], wanted.split(sizes), strict=False):
            last = steps[-1]
            going = Rows(last.input[:size], last.state[:size], last.owner[:size])
            fed = gold[:size] if teacher_forcing else self.likeliest(going, histories, lexicon)
            steps.append(self.step(lexicon.embed(fed), going.state, going.owner))
        # No state depends on attention, so all steps attend and are scored at once.
        rows = Rows(
            torch.cat([step.input for step in steps]),
            torch.cat([step.state for step in steps]),
            np.concatenate([step.owner for step in steps]),
        )
        attention, switch = self.attend(rows, histories)
        logits, size = linear(rows.state, lexicon.table), len(lexicon.table)
        generated = _log_softmax_at(logits, wanted.clamp(max=size - 1))
        return torch.logaddexp(
            F.logsigmoid(switch) + generated.masked_fill(wanted >= size, IMPOSSIBLE),
            F.logsigmoid(-switch) + attention.log_weight_on(wanted),
        )

    @torch.no_grad()
    def likeliest(self, rows: Rows, histories: Histories, lexicon: Lexicon) -> Tensor:
        """[R] Each row's next word: a real one, or the end."""
        attention, switch = self.attend(rows, histories)
        generating = switch.sigmoid()
        generated = linear(rows.state, lexicon.table).float().softmax(1).mul_(generating[:, None])
        probabilities = F.pad(generated, (0, histories.spare_words))
        attention.add_weights(probabilities, 1 - generating)
        probabilities[:, : len(WordTokenizer.SPECIAL_WORDS)] = -1
        probabilities[:, lexicon.end + 1 : len(lexicon.table)] = -1
        return probabilities.argmax(1)

    def write(
        self, rows: Rows, histories: Histories, lexicon: Lexicon, most: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Greedy decoding. At each step, the rows that have not ended and their words."""
        live = np.arange(len(rows.owner))
        for _ in range(most if len(live) else 0):
            words = self.likeliest(rows, histories, lexicon)
            host_words = words.cpu().numpy()
            going = np.flatnonzero(host_words != lexicon.end)
            if not len(going):
                return
            live, rows = live[going], rows.select(going)
            yield live, host_words[going]
            fed = words[histories.packing.to_device(going)]
            rows = self.step(lexicon.embed(fed), rows.state, rows.owner)

    def attend(self, rows: Rows, histories: Histories) -> tuple[Attention, Tensor]:
        attention = Attention(rows.state, rows.owner, histories)
        switch = self.switch(torch.cat([rows.state, attention.context, rows.input], dim=1))
        return attention, switch.squeeze(1).float()


def _log_softmax_at(logits: Tensor, wanted: Tensor) -> Tensor:
    """On CPU a few rows at a time, so that the temporaries are small and stay in the cache."""
    rows = ROWS_AT_ONCE if logits.is_cpu else len(logits)
    parts = zip(logits.split(rows), wanted.split(rows), strict=True)
    return -torch.cat([F.cross_entropy(x, y, reduction="none") for x, y in parts])
