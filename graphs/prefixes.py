"""DialogRE's conversational setting: each pair is judged again after every turn."""

from collections.abc import Iterator, Sequence

import torch
from msgspec.structs import replace

from graphs.builder import GraphBuilder
from graphs.dialogue import Dialogue
from graphs.graph import UNLABELLED, DialogueGraph


def prefix_graphs(builder: GraphBuilder, dialogue: Dialogue) -> Iterator[DialogueGraph]:
    """Graphs of the dialogue's first 1, 2, ... turns, each built with no sight of the rest.

    A pair is left out until both its arguments have been seen, as it cannot affect the score.
    A gold relation is `UNLABELLED` until its trigger has been. The last turn sees everything.
    """
    (label_ids,) = builder.label_ids.values()
    lines = [turn.line.lower() for turn in dialogue.turns]
    pairs = dialogue.relations or []
    starts = [max(_seen_at(pair.subject, lines), _seen_at(pair.object, lines)) for pair in pairs]
    reveals = [
        {
            label_ids[label]: _seen_at(pair.triggers.get(label, ""), lines)
            for label in pair.labels or []
            if label in label_ids
        }
        for pair in pairs
    ]
    for length in range(min(starts, default=len(lines) + 1), len(lines) + 1):
        items = [item for item, start in enumerate(starts) if start <= length]
        prefix = replace(
            dialogue,
            turns=dialogue.turns[:length],
            entities=[
                replace(entity, mentions=[each for each in entity.mentions if each.turn < length])
                for entity in dialogue.entities
            ],
            relations=[pairs[item] for item in items],
        )
        for graph in builder.build(prefix):
            graph.item = torch.tensor(items)[graph.item]
            graph.prefix_turns = torch.full_like(graph.item, length)
            for row, item in enumerate(graph.item.tolist()):
                for label, revealed in reveals[item].items():
                    if revealed > length:
                        graph.y[row, label] = UNLABELLED
            yield graph


def _seen_at(words: str, lines: Sequence[str]) -> int:
    """How many turns pass before `words` have occurred; all of them if they never do."""
    words = words.lower().strip()
    found = (count for count, line in enumerate(lines, start=1) if words and words in line)
    return next(found, len(lines))
