"""Word vectors from a text file, as GloVe, word2vec and fastText publish them."""

from collections.abc import Container
from pathlib import Path

import torch
from torch import Tensor

from graphs.errors import TurngraphError


def read_word_vectors(path: Path, wanted: Container[str], size: int) -> dict[str, Tensor]:
    """The first vector given for each wanted word, in any letter case."""
    vectors: dict[str, Tensor] = {}
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as lines:
        for row, line in enumerate(lines, start=1):
            word, _, rest = line.replace("\t", " ").partition(" ")
            if (word := word.lower()) not in wanted or word in vectors:
                continue
            try:
                numbers = [float(number) for number in rest.split()]
            except ValueError:
                continue  # An entry of several words, which no token can match.
            if row == 1 and len(numbers) == 1:
                continue  # word2vec's header
            if len(numbers) != size:
                raise TurngraphError(
                    f"{path}, row {row}: a vector of {len(numbers)} numbers, where "
                    f"--model.embedding_size is {size}. Make the two agree."
                )
            vectors[word] = torch.tensor(numbers)
    if not vectors:
        raise TurngraphError(
            f"{path} has no vector for any training word. Give a text file of them."
        )
    return vectors
