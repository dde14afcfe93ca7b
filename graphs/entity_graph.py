"""One graph of entities and turns for all of a dialogue's pairs (GEDA)."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graphs import facts
from graphs.builder import GraphBuilder, Node
from graphs.dialogue import Dialogue, Entity, Mention, Relation
from graphs.edges import Links
from graphs.graph import UNLABELLED, DialogueGraph
from graphs.mentions import entities_and_pairs, find_mentions, same_name
from graphs.windows import Windows

# Id 0 is for tokens outside all mentions. The last id is shared by whatever would exceed it.
TYPE_IDS = 32
RANK_IDS = 128
Spans = list[list[range]]


class EntityGraphBuilder(GraphBuilder):
    """The input is the whole dialogue, once; the nodes are its entities, then its turns.

    The rows are the listed pairs or, for an `all_pairs` task, every ordered pair of entities.
    Then `item` is head × entities + tail, and `y` [rows, 1] only says whether a pair is related.

    Beyond the usual attributes, a graph has:
        home_token: [tokens] The first copy of each token, where windows overlap.
        entity_type, entity_rank: [tokens] Of the entity that a token names; 0 if none.
        text_token: [text] The dialogue's tokens in order, with `turn_token_count` in each turn.
        mention_token, mention_node, mention_weight: Each entity as a weighted sum of tokens.
        unmentioned: [entities] Whether that sum is empty.
        head_node, tail_node: [rows]
        evidence: [E, 3] Row, relation and a turn that supports it.
        facts: [F, 3] Row, relation and whether train holds the fact. Only for `all_pairs`.
        intra: [rows] Whether one turn mentions both entities. Only for `all_pairs`.
        entity_count, row_count, evidence_count, facts_count: [1]

    Batching does not shift the row numbers. A relation outside the schema takes the next id.

    Args:
        edges: False leaves the nodes unlinked.
    """

    def __init__(self, edges: bool = True, **settings: Any) -> None:
        super().__init__(**settings)
        self.edges = edges
        (self.task,) = self.schema.tasks
        self.relation_ids = {facts.relation_id(name): n for n, name in enumerate(self.task.labels)}

    @property
    def edge_kinds(self) -> list[str]:
        return ["shared_entity", "shared_turn", "mention"] if self.edges else []

    def texts(self, dialogue: Dialogue) -> Iterable[str]:
        return (turn.line for turn in dialogue.turns)

    def fit(self, train: Sequence[Dialogue]) -> None:
        """Learns the entity types, each relation's share of the pairs, and the facts."""
        super().fit(train)
        rows, uses, seen = 0, np.zeros(len(self.task.labels) + 1), list[str]()
        for dialogue in filter(self.task.is_labelled_in, train):
            entities, pairs = entities_and_pairs(dialogue)
            listed = dialogue.relations or []
            labelled = sum(pair.labels is not None for pair in listed)
            rows += len(entities) * (len(entities) - 1) if self.task.all_pairs else labelled
            for pair, (head, tail) in zip(listed, pairs, strict=True):
                for label in pair.labels or []:
                    uses[self._relation(label)] += 1
                    if self.task.all_pairs:
                        seen += facts.fingerprints(entities[head], entities[tail], label)
        types = Counter(entity.type for each in train for entity in each.entities if entity.type)
        self.fitted = {
            # A model that goes on training keeps the ids that its embeddings were learnt with.
            "types": self.fitted.get("types") or [n for n, _ in types.most_common(TYPE_IDS - 2)],
            "shares": ((uses[:-1] + 1) / (max(rows, uses.max()) + 2)).tolist(),
            "facts": facts.pack(seen),
        }

    def build(self, dialogue: Dialogue) -> Iterator[DialogueGraph]:
        entities, pairs = entities_and_pairs(dialogue, only_present=not self.task.all_pairs)
        asked = np.array(pairs, dtype=np.int64).reshape(-1, 2)
        if self.task.all_pairs:
            is_row = ~np.eye(len(entities), dtype=bool)
            is_row[tuple(asked.T)] = True
            rows = np.argwhere(is_row)
            items = np.flatnonzero(is_row)
            listed_rows = np.searchsorted(items, asked @ [len(entities), 1]).tolist()
        else:
            rows, items, listed_rows = asked, np.arange(len(asked)), list(range(len(asked)))
        if not len(rows):
            return

        mentions = [_mentions_in_lines(dialogue, entity) for entity in entities]
        named_in = np.zeros((len(entities), len(dialogue.turns)), dtype=np.float32)
        for number, found in enumerate(mentions):
            named_in[number, [mention.turn for mention in found]] = 1
        listed = list(zip(listed_rows, dialogue.relations or [], strict=True))
        if self.task.all_pairs:
            targets = self._fact_targets(dialogue, entities, rows, listed)
            targets["intra"] = (named_in @ named_in.T > 0)[tuple(rows.T)]
        else:
            targets = {**self.relation_targets(dialogue.relations or [])}
        links = _links(named_in)[: len(self.edge_kinds)]
        yield DialogueGraph.of(
            nodes=sum(named_in.shape),
            entity_count=[len(entities)],
            row_count=[len(rows)],
            item=items,
            head_node=rows[:, 0],
            tail_node=rows[:, 1],
            **self._text(dialogue, entities, mentions),
            **self.controlled_edges(dialogue, links, groups=named_in.shape),
            **self._evidence(dialogue, listed),
            **targets,
        )

    def nodes(self, dialogue: Dialogue, graph: DialogueGraph) -> list[Node]:
        entities, _ = entities_and_pairs(dialogue, only_present=not self.task.all_pairs)
        turns = [Node("turn", number) for number in range(len(dialogue.turns))]
        return [*(Node("entity", entity.name) for entity in entities), *turns]

    def _text(
        self, dialogue: Dialogue, entities: list[Entity], mentions: list[list[Mention]]
    ) -> dict[str, ArrayLike]:
        frame = self.tokenizer.frame
        # Byte-level tokenisers spell a word differently after a space.
        lines = [f" {turn.line}" for turn in dialogue.turns]
        # An empty turn still needs a token for its node to be made of.
        turns = [ids or list(frame.separator) for ids in self.tokenizer.encode(lines)]
        spans = self._token_spans(lines, [0, *accumulate(map(len, turns))], mentions)
        text = [token for turn in turns for token in turn]
        windows = Windows(text, frame, self.max_tokens)

        known = {name: number for number, name in enumerate(self.fitted.get("types", []), start=1)}
        # The spare last column is what special tokens, at position -1, read.
        types, ranks = np.zeros((2, len(text) + 1), dtype=np.int64)
        appearance = sorted(
            (min((span.start, span.stop) for span in own), entities[node].name, node)
            for node, own in enumerate(spans)
            if own
        )
        places, nodes, weights = list[int](), list[int](), list[float]()
        for rank, (*_, node) in enumerate(appearance, start=1):
            for span in spans[node]:
                types[span.start : span.stop] = known.get(entities[node].type, TYPE_IDS - 1)
                ranks[span.start : span.stop] = min(rank, RANK_IDS - 1)
                places += span
                nodes += [node] * len(span)
                weights += [1 / (len(span) * len(spans[node]))] * len(span)
        return {
            "tokens": windows.tokens,
            "token_count": windows.lengths,
            "home_token": windows.home,
            "entity_type": types[windows.position],
            "entity_rank": ranks[windows.position],
            "text_token": windows.first_copy,
            "turn_token_count": [len(turn) for turn in turns],
            "mention_token": windows.first_copy[places],
            "mention_node": nodes,
            "mention_weight": np.array(weights, dtype=np.float32),
            "unmentioned": [not own for own in spans],
        }

    def _token_spans(
        self, lines: list[str], line_starts: list[int], mentions: list[list[Mention]]
    ) -> Spans:
        """Each entity's distinct mentions, as places in the whole text."""
        offsets = cache(lambda turn: self.tokenizer.offsets(lines[turn]))

        def span(mention: Mention) -> range:
            tokens, before = offsets(mention.turn), line_starts[mention.turn]
            first = bisect_right(tokens, mention.start + 1, key=lambda token: token[1])
            last = bisect_left(tokens, mention.end + 1, key=lambda token: token[0])
            return range(before + first, before + last)

        return [list(dict.fromkeys(filter(None, map(span, own)))) for own in mentions]

    def _relation(self, label: str) -> int:
        return self.relation_ids.get(facts.relation_id(label), len(self.task.labels))

    def _fact_targets(
        self,
        dialogue: Dialogue,
        entities: list[Entity],
        rows: NDArray[np.int64],
        listed: list[tuple[int, Relation]],
    ) -> dict[str, ArrayLike]:
        y = np.full((len(rows), 1), UNLABELLED if dialogue.relations is None else 0, dtype=np.int8)
        in_train = facts.unpack(self.fitted.get("facts", ""))
        table = {}
        for row, pair in listed:
            y[row] = UNLABELLED if pair.labels is None else y[row] > 0 or bool(pair.labels)
            head, tail = (entities[number] for number in rows[row])
            for label in pair.labels or []:
                seen = not in_train.isdisjoint(facts.fingerprints(head, tail, label))
                table[row, label] = (row, self._relation(label), seen)
        return {"y": y, **_table("facts", table.values())}

    def _evidence(
        self, dialogue: Dialogue, listed: list[tuple[int, Relation]]
    ) -> dict[str, ArrayLike]:
        """The turns given as evidence, or else those that hold the relation's trigger."""
        lines = [turn.line.lower() for turn in dialogue.turns]
        table = {}
        for row, pair in listed:
            for label in pair.labels or []:
                trigger = pair.triggers.get(label, "").strip().lower()
                triggered = [at for at, line in enumerate(lines) if trigger and trigger in line]
                for turn in pair.evidence.get(label) or triggered:
                    if 0 <= turn < len(lines):
                        table[row, label, turn] = (row, self._relation(label), turn)
        return _table("evidence", table.values())


def _table(name: str, entries: Iterable[tuple[int, int, int]]) -> dict[str, ArrayLike]:
    table = np.array(list(entries), dtype=np.int64).reshape(-1, 3)
    return {name: table, f"{name}_count": [len(table)]}


def _mentions_in_lines(dialogue: Dialogue, entity: Entity) -> list[Mention]:
    """Where the entity is named in `speaker: text`, on either side of the colon."""
    found = []
    for mention in entity.mentions or find_mentions(dialogue, entity.name):
        turn = dialogue.turns[mention.turn]
        prefix = len(turn.line) - len(turn.text)
        found.append(Mention(mention.turn, prefix + mention.start, prefix + mention.end))
    for position, turn in enumerate(dialogue.turns):
        for voice in turn.voices:
            if same_name(voice, entity.name):
                match = re.search(rf"(?<!\w){re.escape(voice)}(?!\w)", turn.speaker)
                found.append(
                    Mention(position, *(match.span() if match else (0, len(turn.speaker))))
                )
    return found


def _links(named_in: NDArray[np.float32]) -> Links:
    """The three kinds of edge, from which entity is named in which turn, [entities, turns]."""
    entities, nodes = len(named_in), sum(named_in.shape)
    links = np.zeros((3, nodes, nodes), dtype=bool)
    links[0, entities:, entities:] = named_in.T @ named_in > 0
    links[1, :entities, :entities] = named_in @ named_in.T > 0
    links[2, :entities, entities:] = named_in > 0
    links[2, entities:, :entities] = named_in.T > 0
    return links & ~np.eye(nodes, dtype=bool)
