"""Choosing the part of a long dialogue that an encoder gets to read."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

Span = tuple[int, int]


def choose_excerpt(
    lengths: Sequence[int],
    budget: int,
    essential: Mapping[int, Sequence[Span]],
    preferred: Collection[int] = (),
) -> dict[int, Sequence[int]]:
    """Turn number to the positions of its tokens to keep, in order, `budget` tokens at most.

    Args:
        lengths: The tokens in each turn.
        essential: Turns that must stay, each with the token spans to keep if it has to be cut.
        preferred: Turns to add first. Then come the turns nearest to an essential one.
    """
    if sum(lengths) <= budget:
        return {turn: range(length) for turn, length in enumerate(lengths)}

    essential = essential or {0: [(0, 1)]}
    kept: dict[int, Sequence[int]] = {}
    for done, turn in enumerate(sorted(essential, key=lengths.__getitem__)):
        share = budget // (len(essential) - done)
        kept[turn] = _nearest(lengths[turn], essential[turn], share)
        budget -= len(kept[turn])

    distance = _distance_to(len(lengths), [(turn, turn + 1) for turn in essential])
    distance[list(preferred)] -= len(lengths)
    for turn in np.argsort(distance, kind="stable").tolist():
        if budget == 0:
            break
        if turn not in kept:
            kept[turn] = range(min(lengths[turn], budget))
            budget -= len(kept[turn])
    return dict(sorted(kept.items()))


def _nearest(length: int, spans: Sequence[Span], count: int) -> Sequence[int]:
    return sorted(np.argsort(_distance_to(length, spans), kind="stable")[:count].tolist())


def _distance_to(length: int, spans: Sequence[Span]) -> np.ndarray:
    position = np.arange(length)
    gaps = [np.maximum(start - position, position - end + 1).clip(min=0) for start, end in spans]
    return np.min(gaps, axis=0)
