"""What every graph builder has: a schema, a tokeniser, edge rules and training targets."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from graphs.controls import shuffled
from graphs.dialogue import Dialogue, Relation
from graphs.edges import EdgeRule, Links, edge_list
from graphs.graph import UNLABELLED, UNSEEN_LABEL, DialogueGraph
from graphs.schema import Schema
from graphs.tokenizers import Tokenizer

Context = Literal["full", "past"]


class Node(NamedTuple):
    """A node as a person sees it: a `turn` with its number, or another sort with its name."""

    sort: str
    name: str | int


class GraphBuilder(ABC):
    """Turns a dialogue into graphs, the same way for training and for prediction.

    Args:
        edge_rules: Edge kind to the rule that links turns with it.
        context: With `past`, no turn hears from a later one.
        max_tokens: The longest sequence to make, where the encoder's own limit is higher.
        edge_control: all, none, shuffled or without_KIND; `controlled_edges` applies it.

    Attributes:
        fitted: What else `fit` learns from train, as JSON values. It is saved with the weights.
    """

    def __init__(
        self,
        schema: Schema,
        tokenizer: Tokenizer,
        edge_rules: Mapping[str, EdgeRule] | None = None,
        context: Context = "full",
        max_tokens: int = 512,
        edge_control: str = "all",
    ) -> None:
        self.schema = schema
        self.tokenizer = tokenizer
        self.edge_rules = dict(edge_rules or {})
        self.context = context
        self.edge_control = edge_control
        self.max_tokens = min(max_tokens, tokenizer.max_length or max_tokens)
        self.fitted: dict[str, Any] = {}
        self.label_ids = {
            task.name: {label: number for number, label in enumerate(task.labels)}
            for task in schema.tasks
        }

    @abstractmethod
    def build(self, dialogue: Dialogue) -> Iterator[DialogueGraph]: ...

    @property
    def edge_kinds(self) -> list[str]:
        """The name of each `edge_type`."""
        return list(self.edge_rules)

    def fit(self, train: Sequence[Dialogue]) -> None:
        self.tokenizer.fit(text for dialogue in train for text in self.texts(dialogue))
        if tasks := self.schema.of_kind("turn").tasks:
            turns = (turn for dialogue in train for turn in dialogue.turns)
            counts = Counter(entry for turn in turns for entry in turn.labels.items())
            self.fitted["class_counts"] = {
                task.name: [counts[task.name, label] for label in task.labels] for task in tasks
            }

    def texts(self, dialogue: Dialogue) -> Iterable[str]:
        """Everything that `build` tokenises."""
        return (turn.text for turn in dialogue.turns)

    def turn_links(self, dialogue: Dialogue) -> Links:
        """What the edge rules give, [rules, turns, turns]."""
        turns = len(dialogue.turns)
        links = np.zeros((len(self.edge_rules), turns, turns), dtype=bool)
        for kind, rule in enumerate(self.edge_rules.values()):
            links[kind] = rule(dialogue)
        return np.tril(links) if self.context == "past" else links

    def controlled_edges(
        self, dialogue: Dialogue, links: Links, groups: Sequence[int] | None = None
    ) -> dict[str, NDArray[np.int64]]:
        """A graph's `edge_index` and `edge_type`, from its links [kinds, nodes, nodes].

        Args:
            groups: The number of nodes of each sort, unless the nodes are the dialogue's turns.
        """
        if self.edge_control == "shuffled":
            causal = self.context == "past" and groups is None
            links = shuffled(links, dialogue, groups or [len(dialogue.turns)], causal)
        elif self.edge_control != "all":
            kept = [self.edge_control not in ("none", f"without_{k}") for k in self.edge_kinds]
            links = links & np.array(kept)[:, None, None]
        return edge_list(links)

    def nodes(self, dialogue: Dialogue, graph: DialogueGraph) -> list[Node]:
        """What each node of one of the dialogue's graphs stands for."""
        return [Node("node", str(number)) for number in range(graph.num_nodes)]

    def turn_targets(self, dialogue: Dialogue) -> NDArray[np.int64]:
        """The class of each turn, [turns, tasks]."""
        return np.array(
            [
                [
                    ids.get(turn.labels[task], UNSEEN_LABEL) if task in turn.labels else UNLABELLED
                    for task, ids in self.label_ids.items()
                ]
                for turn in dialogue.turns
            ],
            dtype=np.int64,
        )

    def relation_targets(self, pairs: Sequence[Relation]) -> dict[str, NDArray[np.int64]]:
        """Indicators `y` [pairs, relations], and how many `unseen` labels each pair has besides."""
        (ids,) = self.label_ids.values()
        y = np.zeros((len(pairs), len(ids)), dtype=np.int64)
        unseen = np.zeros(len(pairs), dtype=np.int64)
        for row, pair in enumerate(pairs):
            if pair.labels is None:
                y[row] = UNLABELLED
            elif pair.labels:
                y[row, [ids[label] for label in pair.labels if label in ids]] = 1
                unseen[row] = len(set(pair.labels) - ids.keys())
        return {"y": y, "unseen": unseen}
