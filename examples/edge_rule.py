"""A new kind of edge. `--model.edges without_question` then shows what it adds.

turngraph fit --config cogat/sample --model edge_rule.QuestionCoGAT
"""

from graphs.builder import GraphBuilder
from graphs.dialogue import Dialogue
from graphs.edges import Links, no_edges
from lightning_modules import CoGAT


def latest_question(dialogue: Dialogue) -> Links:
    """Each turn hears the latest question before it: links[i, j] means that i hears j."""
    links, asked = no_edges(dialogue), None
    for position, turn in enumerate(dialogue.turns):
        if asked is not None:
            links[position, asked] = True
        if "?" in turn.text:
            asked = position
    return links


class QuestionCoGAT(CoGAT):
    """Co-GAT whose speaker graph also ties turns to the questions that they follow."""

    def make_builder(self) -> GraphBuilder:
        builder = super().make_builder()
        builder.edge_rules["question"] = latest_question
        return builder
