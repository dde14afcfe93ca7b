"""What a method can count on from any source of commonsense knowledge."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

KIND_FILE = "kind.txt"


class KnowledgeSource(ABC):
    """Maps a turn to a vector for each of `graphs.feature_graph.RELATIONS`. It is never trained.

    Attributes:
        width: The size of those vectors.
    """

    width: int

    @abstractmethod
    def infer(self, texts: Sequence[str], device: torch.device) -> Tensor:
        """[turns, relations, width] for the turns of a dialogue."""

    @property
    @abstractmethod
    def cache_key(self) -> Any:
        """Changes whenever the vectors would."""

    @abstractmethod
    def write(self, folder: Path) -> None:
        """Write all that the source needs to work offline."""

    def save(self, folder: Path) -> None:
        folder.mkdir()
        (folder / KIND_FILE).write_text(type(self).__name__)
        self.write(folder)

    def prepare(self, cache: Path, download: Callable[[str], Path]) -> None:  # noqa: B027
        """Takes a folder in which to keep work between runs, and a way to fetch a release."""

    def fit(self, texts: Sequence[str]) -> None:  # noqa: B027
        """Sees the turns of train."""
