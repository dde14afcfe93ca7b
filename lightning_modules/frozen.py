"""The networks that read each turn once, while its graph is built, and are never trained."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from lightning_modules.encoders import Encoder
from lightning_modules.encoders.digest import encoder_digest
from lightning_modules.knowledge import KnowledgeSource
from lightning_modules.layers.packing import Packing

LAST_LAYERS = 4
TURNS_AT_ONCE = 256


class FrozenReaders:
    """Computes in fp32 on the encoder's device, and gives vectors on the host.

    Args:
        average_layers: Give the mean of the last layers as one layer, at a quarter of the size.
    """

    def __init__(self, encoder: Encoder, source: KnowledgeSource, average_layers: bool) -> None:
        self.encoder = encoder.requires_grad_(False)
        self.source = source
        self.average_layers = average_layers

    @property
    def device(self) -> torch.device:
        return next(self.encoder.parameters()).device

    @cached_property
    def encoder_digest(self) -> str:
        return encoder_digest(self.encoder)

    @property
    def cache_key(self) -> Any:
        return type(self.encoder), self.encoder_digest, self.source, self.average_layers

    def fit(self, texts: Sequence[str]) -> None:
        self.source.fit(texts)

    @torch.no_grad()
    def text(self, tokens: Tensor, token_count: Tensor) -> Tensor:
        self.encoder.eval()
        counts = token_count.split(TURNS_AT_ONCE)
        pieces = tokens.to(self.device).split([int(count.sum()) for count in counts])
        with torch.autocast(self.device.type, enabled=False):
            layers = torch.cat(
                [
                    self.encoder.summarise_layers(ids, Packing(count, self.device), LAST_LAYERS)
                    for ids, count in zip(pieces, counts, strict=True)
                ]
            )
        return (layers.mean(1, keepdim=True) if self.average_layers else layers).cpu()

    @torch.no_grad()
    def knowledge(self, texts: Sequence[str]) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            return self.source.infer(texts, self.device).cpu()
