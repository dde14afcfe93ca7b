"""One graph per dialogue, with a node and a token sequence for each turn."""

from collections.abc import Iterator

import numpy as np

from graphs.builder import GraphBuilder, Node
from graphs.dialogue import Dialogue
from graphs.graph import DialogueGraph


class TurnGraphBuilder(GraphBuilder):
    """Every turn is encoded alone, and meets the others only along edges."""

    def build(self, dialogue: Dialogue) -> Iterator[DialogueGraph]:
        frame = self.tokenizer.frame
        room = self.max_tokens - len(frame.opening) - len(frame.closing)
        turns = self.tokenizer.encode([turn.text for turn in dialogue.turns])
        # An empty turn still needs a token for its node to be made of.
        sequences = [
            [*frame.opening, *ids[:room], *frame.closing] or frame.separator for ids in turns
        ]
        yield DialogueGraph.of(
            nodes=len(turns),
            tokens=[token for sequence in sequences for token in sequence],
            token_count=[len(sequence) for sequence in sequences],
            item=np.arange(len(turns)),
            y=self.turn_targets(dialogue),
            shortened=[any(len(ids) > room for ids in turns)],
            **self.controlled_edges(dialogue, self.turn_links(dialogue)),
        )

    def nodes(self, dialogue: Dialogue, graph: DialogueGraph) -> list[Node]:
        return [Node("turn", number) for number in range(len(dialogue.turns))]
