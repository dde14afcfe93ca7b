"""Controls that show what a method gains from its graph: no edges, random ones, or a kind less."""

import zlib
from collections.abc import Sequence

import numpy as np

from graphs.dialogue import Dialogue
from graphs.edges import Links
from graphs.errors import TurngraphError, unknown_name


def check_control(control: str, kinds: Sequence[str]) -> None:
    valid = ["all", "none", "shuffled", *(f"without_{kind}" for kind in kinds)]
    if control != "all" and not kinds:
        raise TurngraphError(
            f"With these settings the method has no edges. Leave out --model.edges {control}."
        )
    if control not in valid:
        raise unknown_name("value of --model.edges", control, valid)


def shuffled(links: Links, dialogue: Dialogue, groups: Sequence[int], causal: bool) -> Links:
    """Each node keeps its self-loops, and hears as many nodes of each group as before, at random.

    Args:
        links: [kinds, nodes, nodes]
        groups: How many nodes of each sort, such as entities and turns, lie one after another.
        causal: Draw only from earlier nodes.
    """
    # Seeded by the first turn and drawn node by node, so no later turn changes an earlier draw.
    generator = np.random.default_rng(zlib.crc32(dialogue.turns[0].line.encode()))
    members = np.split(np.arange(sum(groups)), np.cumsum(groups)[:-1])
    links = links.copy()
    for node in range(links.shape[1]):
        for group in members:
            sources = group[group < node if causal else group != node]
            links[:, node, sources] = generator.permuted(links[:, node, sources], axis=1)
    return links
