"""A text of any length as overlapping sequences that an encoder can take."""

import math
from collections.abc import Sequence

import numpy as np

from graphs.errors import TurngraphError
from graphs.tokenizers import Frame

OVERLAP = 0.25


class Windows:
    """The fewest equal windows in which neighbours share `OVERLAP` of the longest one allowed.

    Attributes:
        tokens: [T] The windows end to end, each within its special tokens.
        lengths: [windows]
        position: [T] Each token's place in the text; -1 for a special token.
        first_copy: [text] Where in `tokens` each place of the text first appears.
        home: [T] The first copy of each token; a special token is its own.
    """

    def __init__(self, text: Sequence[int], frame: Frame, max_tokens: int) -> None:
        margins = (len(frame.opening), len(frame.closing))
        if (room := max_tokens - sum(margins)) < 1:
            raise TurngraphError(f"--model.max_tokens {max_tokens} leaves no room. Raise it.")
        overlap = int(room * OVERLAP)
        count = max(1, math.ceil((len(text) - overlap) / (room - overlap)))
        size = math.ceil((len(text) + (count - 1) * overlap) / count)
        starts = np.arange(count) * (len(text) - size) // max(1, count - 1)

        pieces = (text[start : start + size] for start in starts.tolist())
        self.tokens = np.ravel([[*frame.opening, *piece, *frame.closing] for piece in pieces])
        self.lengths = np.full(count, size + sum(margins))
        places = np.full((count, size + sum(margins)), -1)
        places[:, margins[0] : margins[0] + size] = starts[:, None] + np.arange(size)
        self.position = places.ravel()
        self.first_copy = np.unique(self.position, return_index=True)[1][-len(text) :]
        own = np.arange(len(self.tokens))
        self.home = np.where(self.position < 0, own, self.first_copy[self.position])
