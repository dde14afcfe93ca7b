"""Edge rules: which turns of a dialogue hear from which.

A rule takes a dialogue of N turns and returns a boolean matrix [N, N] that is true at
[i, j] when turn i receives a message from turn j.
"""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from graphs.dialogue import Dialogue

Links = NDArray[np.bool_]
EdgeRule = Callable[[Dialogue], Links]


def complete(dialogue: Dialogue) -> Links:
    """Every turn with every turn, itself included."""
    return np.ones((len(dialogue.turns),) * 2, dtype=bool)


def no_edges(dialogue: Dialogue) -> Links:
    return ~complete(dialogue)


def window(before: int, after: int) -> EdgeRule:
    """Each turn with itself, the `before` turns before it and the `after` turns after it."""
    return lambda dialogue: _band(len(dialogue.turns), before, after)


def same_speaker(reach: int | None = None) -> EdgeRule:
    """Turns that share a speaker: all of them, or that speaker's `reach` nearest on each side."""

    def rule(dialogue: Dialogue) -> Links:
        spoken_by = defaultdict(list)
        for position, voices in enumerate(dialogue.voices()):
            for voice in dict.fromkeys(voices):
                spoken_by[voice].append(position)
        links = no_edges(dialogue)
        for turns in map(np.array, spoken_by.values()):
            steps = len(turns) if reach is None else reach
            links[turns[:, None], turns] |= _band(len(turns), steps, steps)
        return links

    return rule


def edge_list(links_by_kind: Links) -> dict[str, NDArray[np.int64]]:
    """PyG's `edge_index` (source, target) and `edge_type` for links [kinds, nodes, nodes]."""
    kind, target, source = np.nonzero(links_by_kind)
    return {"edge_index": np.stack([source, target]), "edge_type": kind}


def _band(size: int, before: int, after: int) -> Links:
    lead = np.arange(size) - np.arange(size)[:, None]
    return (lead >= -before) & (lead <= after)
