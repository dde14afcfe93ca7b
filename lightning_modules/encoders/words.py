"""Word embeddings and a bidirectional recurrent layer, trained from scratch."""

import json
import math
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from graphs.tokenizers import RESERVED_MARKERS, WordTokenizer
from lightning_modules import json_state
from lightning_modules.encoders.base import Encoder, has_bf16
from lightning_modules.encoders.word_vectors import read_word_vectors
from lightning_modules.layers.dropout import Dropout
from lightning_modules.layers.packing import Packing
from lightning_modules.layers.recurrent import Cell, PackedRNN

DESCRIPTION_FILE = "words.json"
UNKNOWN_SMOOTHING = 5
# In a narrower encoder, converting to bf16 takes the time that its products save.
BF16_WIDTH = 512


class WordEncoder(Encoder):
    """In training a word seen n times becomes unknown with probability 1 / (n + 5), so that
    the unknown word is learned too. A sequence's summary is the maximum over its tokens."""

    tokenizer: WordTokenizer
    unknown_rate: Tensor
    pretrained = False
    embedding_scale = 1.0
    projects_words_once = True

    def __init__(self, cell: Cell, embedding_size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.cell, self.embedding_size, self.width = cell, embedding_size, width
        self.heads = math.gcd(width, 8)
        self.tokenizer = WordTokenizer()
        self.embedding = nn.Embedding(0, embedding_size)
        self.dropout = Dropout(dropout)
        self.rnn = PackedRNN(embedding_size, width // 2, cell=cell)
        self.follow_tokenizer()

    def follow_tokenizer(self, vectors: str | None = None) -> None:
        size = len(self.tokenizer) + RESERVED_MARKERS
        if size == self.embedding.num_embeddings:
            return
        self.embedding = nn.Embedding(size, self.embedding_size).to(self.embedding.weight)
        counts = torch.tensor(list(self.tokenizer.counts.values()))
        rate = torch.zeros(size)
        rate[len(WordTokenizer.SPECIAL_WORDS) : -RESERVED_MARKERS] = 1 / (
            counts + UNKNOWN_SMOOTHING
        )
        self.register_buffer("unknown_rate", rate.to(self.embedding.weight), persistent=False)
        if vectors:
            self._start_from(Path(vectors).expanduser())
        else:
            self.embedding.weight.detach().mul_(self.embedding_scale)

    @torch.no_grad()
    def _start_from(self, file: Path) -> None:
        found = read_word_vectors(file, self.tokenizer.ids, self.embedding_size)
        vectors = torch.stack(list(found.values())).to(self.embedding.weight)
        # Words that the file lacks stay random, at the same scale.
        self.embedding.weight *= vectors.square().mean().sqrt()
        self.embedding.weight[[self.tokenizer.ids[word] for word in found]] = vectors

    def forward(
        self,
        tokens: Tensor,
        packing: Packing,
        segments: Tensor | None = None,
        added: Tensor | None = None,
    ) -> Tensor:
        if self.projects_words_once and added is None and tokens.is_cpu and not self.training:
            # Without dropout, every use of a word gives the recurrent layer the same input.
            words, lookup = tokens.unique(return_inverse=True)
            return self.rnn(self.embedding(words), packing, lookup)
        embedded = self.embedding(self.hide_rare(tokens))
        return self.rnn(self.dropout(embedded if added is None else embedded + added), packing)

    def hide_rare(self, tokens: Tensor) -> Tensor:
        if not self.training:
            return tokens
        hidden = torch.rand(len(tokens), device=tokens.device) < self.unknown_rate[tokens]
        return tokens.masked_fill(hidden, WordTokenizer.UNKNOWN)

    def summarise(self, states: Tensor, packing: Packing) -> Tensor:
        return packing.max(states)

    def gains_from_bf16(self, device: torch.device) -> bool:
        """On CUDA the recurrent layer runs in fp32 either way."""
        return self.width >= BF16_WIDTH and device.type == "cpu" and has_bf16(device)

    def get_extra_state(self) -> Tensor:
        """The vocabulary, as bytes: embeddings mean nothing without it."""
        return json_state.to_tensor(self.tokenizer.counts)

    def set_extra_state(self, state: Any) -> None:
        self.tokenizer.adopt(json_state.from_tensor(state))
        self.follow_tokenizer()

    def save(self, folder: Path) -> None:
        sizes = {"cell": self.cell, "embedding_size": self.embedding_size, "width": self.width}
        (folder / DESCRIPTION_FILE).write_text(json.dumps(sizes))

    @classmethod
    def restore(cls, folder: Path, dropout: float) -> Self:
        return cls(dropout=dropout, **json.loads((folder / DESCRIPTION_FILE).read_bytes()))
