"""What a method can show of why it answers as it does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from torch import Tensor, nn


class Reason(NamedTuple):
    """One thing to show beside the answer for turn or pair number `item`.

    Attributes:
        weights: One for each of the dialogue's turns or, if given, of `words`. With none, the
            title is all there is to say.
    """

    item: int
    title: str
    weights: Tensor | None = None
    words: list[str] | None = None


@contextmanager
def inputs_of(module: nn.Module) -> Iterator[list[Tensor]]:
    """Collects the first argument of each call to `module`."""
    seen: list[Tensor] = []
    with module.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
        yield seen
