"""Sources that know nothing about the turn, to measure what real knowledge adds."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from graphs.feature_graph import RELATIONS
from lightning_modules.encoders.digest import digest
from lightning_modules.knowledge.base import KnowledgeSource

POOL_FILE, WIDTH_FILE = "pool.safetensors", "width.txt"
POOL_TURNS = 1024


class ZeroedKnowledge(KnowledgeSource):
    def __init__(self, width: int) -> None:
        self.width = width

    def infer(self, texts: Sequence[str], device: torch.device) -> Tensor:
        return torch.zeros(len(texts), len(RELATIONS), self.width)

    @property
    def cache_key(self) -> Any:
        return self.width

    def write(self, folder: Path) -> None:
        (folder / WIDTH_FILE).write_text(str(self.width))

    @classmethod
    def restore(cls, folder: Path) -> Self:
        return cls(int((folder / WIDTH_FILE).read_text()))


class ShuffledKnowledge(KnowledgeSource):
    """Gives each turn the real knowledge of an unrelated turn of train.

    A hash of the dialogue so far picks it from a sample, so it depends on neither the batch nor
    later turns, and a phrase that recurs does not always get the same vectors.
    """

    def __init__(self, real: KnowledgeSource, pool: Tensor | None = None) -> None:
        self.real, self.width = real, real.width
        self.pool = torch.empty(0) if pool is None else pool

    def prepare(self, cache: Path, download: Callable[[str], Path]) -> None:
        self.real.prepare(cache, download)

    @torch.no_grad()
    def fit(self, texts: Sequence[str]) -> None:
        if not len(self.pool):
            sample = np.random.default_rng(0).permutation(len(texts))[:POOL_TURNS].tolist()
            self.pool = self.real.infer([texts[turn] for turn in sample], torch.device("cpu"))

    def infer(self, texts: Sequence[str], device: torch.device) -> Tensor:
        picks, hashed = [], 0
        for text in texts:
            hashed = zlib.crc32(f"{text}\n".encode(), hashed)
            picks.append(hashed % len(self.pool))
        return self.pool[picks]

    @property
    def cache_key(self) -> Any:
        return digest([self.pool])

    def write(self, folder: Path) -> None:
        save_file({"pool": self.pool.contiguous()}, folder / POOL_FILE)

    @classmethod
    def restore(cls, folder: Path) -> Self:
        pool = load_file(folder / POOL_FILE)["pool"]
        return cls(ZeroedKnowledge(pool.size(2)), pool)
