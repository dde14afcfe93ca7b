"""Turn graphs whose nodes carry vectors from frozen networks, so that these run only once."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from graphs.dialogue import Dialogue
from graphs.edges import EdgeRule, Links, same_speaker, window
from graphs.graph import DialogueGraph
from graphs.turn_graph import TurnGraphBuilder

# ATOMIC's names: x is the speaker and o the others.
RELATIONS = ("xIntent", "xEffect", "xReact", "oEffect", "oReact")


class FrozenNetworks(Protocol):
    @property
    def cache_key(self) -> Any:
        """Changes whenever the vectors would. It stands for the networks in the graph cache."""

    def fit(self, texts: Sequence[str]) -> None: ...

    def text(self, tokens: Tensor, token_count: Tensor) -> Tensor: ...

    def knowledge(self, texts: Sequence[str]) -> Tensor: ...


class FeatureGraphBuilder(TurnGraphBuilder):
    """Adds to a turn graph:

    text: [turns, layers, width]
    knowledge: [turns, relations, width]
    speaker: [turns] Numbered within the dialogue. A turn spoken together is its first voice's.
    speaker_count: [1]
    """

    def __init__(self, networks: FrozenNetworks, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.networks = networks

    def fit(self, train: Sequence[Dialogue]) -> None:
        super().fit(train)
        self.networks.fit([turn.text for dialogue in train for turn in dialogue.turns])

    def build(self, dialogue: Dialogue) -> Iterator[DialogueGraph]:
        (graph,) = super().build(dialogue)
        numbers: dict[str, int] = {}
        speakers = [numbers.setdefault(voices[0], len(numbers)) for voices in dialogue.voices()]
        graph.speaker, graph.speaker_count = torch.tensor(speakers), torch.tensor([len(numbers)])
        graph.text = self.networks.text(graph.tokens, graph.token_count)
        graph.knowledge = self.networks.knowledge([turn.text for turn in dialogue.turns])
        yield graph


def knowledge_graph_rules(reach: int) -> dict[str, EdgeRule]:
    """A kind for each of the `RELATIONS`, then the speaker and temporal kinds.

    What is inferred from a turn reaches that turn and the next one by the person it is about.
    """
    rules = {name: _about_speaker if name[0] == "x" else _about_others for name in RELATIONS}
    between_turns = {
        "speaker": same_speaker(reach),
        "previous": window(1, 0),
        "earlier": window(reach, 0),
        "later": window(0, reach),
    }
    return {**rules, **{name: _without_loops(rule) for name, rule in between_turns.items()}}


def _about_speaker(dialogue: Dialogue) -> Links:
    return np.tril(same_speaker(1)(dialogue))


def _about_others(dialogue: Dialogue) -> Links:
    replies = np.tril(~same_speaker()(dialogue))
    return (replies & (replies.cumsum(axis=0) == 1)) | window(0, 0)(dialogue)


def _without_loops(rule: EdgeRule) -> EdgeRule:
    return lambda dialogue: rule(dialogue) & ~window(0, 0)(dialogue)
