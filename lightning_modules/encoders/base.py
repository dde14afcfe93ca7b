"""What a method can count on from any encoder."""

from abc import ABC, abstractmethod
from pathlib import Path

import torch
from torch import Tensor, nn

from graphs.tokenizers import Tokenizer
from lightning_modules.layers.packing import Packing


class Encoder(nn.Module, ABC):
    """Maps token sequences, laid end to end, to one vector per token.

    Attributes:
        width: The size of those vectors.
        embedding_size: The size of a token embedding.
        heads: The attention heads that suit its width.
        pretrained: Whether it takes the gentler learning rate.
    """

    tokenizer: Tokenizer
    width: int
    embedding_size: int
    heads: int
    pretrained: bool

    @abstractmethod
    def forward(
        self,
        tokens: Tensor,
        packing: Packing,
        segments: Tensor | None = None,
        added: Tensor | None = None,
    ) -> Tensor:
        """[T] ids to [T, width]. `added` [T, embedding_size] joins the token embeddings."""

    @abstractmethod
    def summarise(self, states: Tensor, packing: Packing) -> Tensor:
        """One vector for each sequence, [S, width]."""

    def summarise_layers(self, tokens: Tensor, packing: Packing, layers: int) -> Tensor:
        """The summaries by the last `layers` layers, or all if it has fewer: [S, layers, width]."""
        return self.summarise(self(tokens, packing), packing).unsqueeze(1)

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write everything but the weights."""

    def follow_tokenizer(self, vectors: str | None = None) -> None:
        """Take on a newly fitted vocabulary, starting from the word `vectors` in that file."""

    def gains_from_bf16(self, device: torch.device) -> bool:
        return False


def has_bf16(device: torch.device) -> bool:
    """Natively: emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
