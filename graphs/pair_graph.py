"""One graph per subject and object, over the dialogue as a single sequence (TUCORE-GCN)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from graphs.builder import GraphBuilder, Node
from graphs.dialogue import Dialogue, Mention
from graphs.edges import Links
from graphs.excerpt import Span, choose_excerpt
from graphs.graph import DialogueGraph
from graphs.mentions import find_mentions, same_name, turns_spoken_by
from graphs.tokenizers import Tokenizer

NOBODY, SUBJECT, OBJECT, FIRST_OTHER_SPEAKER = range(4)
OTHER_SPEAKERS = 10
SPEAKER_IDS = FIRST_OTHER_SPEAKER + OTHER_SPEAKERS


@dataclass
class Argument:
    """A subject or an object.

    Attributes:
        speaker: Its name, if it speaks; a marker then stands for it.
        turns: The turns in which it speaks or is named.
        mentions: Where it is named.
    """

    tokens: list[int]
    speaker: str | None = None
    turns: list[int] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)


class Script:
    """A dialogue tokenised once for all its pairs."""

    def __init__(self, dialogue: Dialogue, tokenizer: Tokenizer, anonymous: bool) -> None:
        self.dialogue = dialogue
        self.tokenizer = tokenizer
        self.voices = dialogue.voices()
        names = dict.fromkeys(voice for voices in self.voices for voice in voices)
        self.number = {name: number for number, name in enumerate(names)}
        shown = [
            f"Speaker {number + 1}" if anonymous else name for name, number in self.number.items()
        ]
        # Byte-level tokenisers spell a word differently after a space.
        encoded = iter(tokenizer.encode([":", *(f" {text}" for text in self._parts(shown))]))
        self.colon = next(encoded)
        self.name_tokens = {name: next(encoded) for name in names}
        self.text_tokens = list(encoded)

    def _parts(self, names: list[str]) -> list[str]:
        return [*names, *(turn.text for turn in self.dialogue.turns)]

    def token_span(self, mention: Mention) -> Span:
        """The tokens of a mention, counted within its turn's text."""
        offsets = self.tokenizer.offsets(f" {self.dialogue.turns[mention.turn].text}")
        first = sum(end <= mention.start + 1 for _, end in offsets)
        return first, sum(start < mention.end + 1 for start, _ in offsets)


class PairGraphBuilder(GraphBuilder):
    """The input is `turns [SEP] subject [SEP] object`; the nodes are the dialogue, its turns,
    the subject and the object, in that order.

    A relation task gives a graph for each pair. A turn task gives one for each turn, with its
    speaker as the subject and its text as the object.

    Beyond the usual attributes, a graph has:
        token_node: [tokens] The node of each token; special tokens belong to the dialogue node.
        node_speaker: [nodes] Who speaks there: `SUBJECT`, `OBJECT`, another speaker or `NOBODY`.
        node_turn: [nodes] The node's turn in the dialogue, or -1.
        segments: [tokens] 1 from the subject on.
    """

    @property
    def edge_kinds(self) -> list[str]:
        return [*self.edge_rules, "dialogue", "argument"]

    def texts(self, dialogue: Dialogue) -> Iterable[str]:
        for number, turn in enumerate(dialogue.turns[:OTHER_SPEAKERS], start=1):
            yield f"Speaker {number}: {turn.speaker}"
        yield from (turn.line for turn in dialogue.turns)

    def build(self, dialogue: Dialogue) -> Iterator[DialogueGraph]:
        labels_turns = self.schema.tasks[0].kind == "turn"
        script = Script(dialogue, self.tokenizer, anonymous=labels_turns)
        links = self.turn_links(dialogue)
        if labels_turns:
            return self._turn_graphs(script, links)
        return self._relation_graphs(script, links)

    def nodes(self, dialogue: Dialogue, graph: DialogueGraph) -> list[Node]:
        item = int(graph.item)
        if self.schema.tasks[0].kind == "turn":
            subject, object_ = dialogue.voices()[item][0], dialogue.turns[item].text
        else:
            pair = (dialogue.relations or [])[item]
            subject, object_ = pair.subject, pair.object
        turns = [Node("turn", number) for number in graph.node_turn[1:-2].tolist()]
        return [Node("dialogue", ""), *turns, Node("subject", subject), Node("object", object_)]

    def _turn_graphs(self, script: Script, links: Links) -> Iterator[DialogueGraph]:
        targets = self.turn_targets(script.dialogue)
        spoken_by = cache(lambda name: turns_spoken_by(script.dialogue, name))
        for turn, (speaker, *_) in enumerate(script.voices):
            visible = turn + 1 if self.context == "past" else len(targets)
            subject = Argument([], speaker, [at for at in spoken_by(speaker) if at < visible])
            utterance = Argument(script.text_tokens[turn], turns=[turn])
            yield self._graph(
                script, links, visible, subject, utterance, item=[turn], y=targets[turn, None]
            )

    def _relation_graphs(self, script: Script, links: Links) -> Iterator[DialogueGraph]:
        dialogue = script.dialogue

        @cache
        def argument(name: str, entity: int | None) -> Argument:
            spoken = turns_spoken_by(dialogue, name)
            mentions = find_mentions(dialogue, name, entity)
            turns = sorted({*spoken, *(mention.turn for mention in mentions)})
            (tokens,) = self.tokenizer.encode([f" {name}"])
            return Argument(tokens, name if spoken else None, turns, mentions)

        for item, pair in enumerate(dialogue.relations or []):
            subject = argument(pair.subject, pair.subject_entity)
            object_ = argument(pair.object, pair.object_entity)
            targets = self.relation_targets([pair])
            yield self._graph(
                script, links, len(dialogue.turns), subject, object_, item=[item], **targets
            )

    def _graph(
        self,
        script: Script,
        links: Links,
        visible: int,
        subject: Argument,
        object_: Argument,
        **targets: ArrayLike,
    ) -> DialogueGraph:
        frame = self.tokenizer.frame
        arguments = (subject, object_)
        # Read backwards, so that a speaker who is both arguments counts as the subject.
        roles = {
            name: role
            for role, argument in ((OBJECT, object_), (SUBJECT, subject))
            for name in script.number
            if argument.speaker is not None and same_name(name, argument.speaker)
        }
        slot_speakers = [self._role_of(argument, roles) for argument in arguments]
        slots = [
            argument.tokens[: self.max_tokens // 4] if role == NOBODY else [self._marker(role)]
            for argument, role in zip(arguments, slot_speakers, strict=True)
        ]
        lines, speakers = self._lines(script, visible, roles)

        special = len(frame.opening) + 2 * len(frame.separator) + len(frame.closing)
        budget = self.max_tokens - special - sum(map(len, slots))
        lengths = [len(line) for line in lines]
        shortened = sum(lengths) > budget
        turns = list(range(visible))
        if shortened:
            essential = self._essential(script, lengths, arguments)
            # A turn's context is its neighbours; a relation's is wherever its arguments occur.
            named = {turn for argument in arguments if argument.mentions for turn in argument.turns}
            excerpt = choose_excerpt(lengths, budget, essential, named)
            turns = list(excerpt)
            lines = [[lines[turn][at] for at in kept] for turn, kept in excerpt.items()]

        last = len(turns)
        parts: list[tuple[int, Sequence[int]]] = [
            (0, frame.opening),
            *enumerate(lines, start=1),
            (0, frame.separator),
            (last + 1, slots[0]),
            (0, frame.separator),
            (last + 2, slots[1]),
            (0, frame.closing),
        ]
        node_links = self._node_links(links, turns, arguments)
        sizes = [len(tokens) for _, tokens in parts]
        return DialogueGraph.of(
            nodes=last + 3,
            tokens=[token for _, tokens in parts for token in tokens],
            token_count=[sum(sizes)],
            token_node=np.repeat([node for node, _ in parts], sizes),
            segments=np.repeat([0, 1], [sum(sizes[:-4]), sum(sizes[-4:])]),
            node_speaker=[NOBODY, *(speakers[turn] for turn in turns), *slot_speakers],
            node_turn=[-1, *turns, -1, -1],
            shortened=[shortened],
            **self.controlled_edges(script.dialogue, node_links, groups=[1, last, 2]),
            **targets,
        )

    @staticmethod
    def _role_of(argument: Argument, roles: dict[str, int]) -> int:
        speaker = argument.speaker or ""
        return next((role for name, role in roles.items() if same_name(name, speaker)), NOBODY)

    def _marker(self, role: int) -> int:
        return self.tokenizer.marker(role - SUBJECT)

    def _lines(
        self, script: Script, visible: int, roles: dict[str, int]
    ) -> tuple[list[list[int]], list[int]]:
        """Each turn's tokens, `speaker: text`, and its speaker id."""
        names = script.name_tokens | {name: [self._marker(role)] for name, role in roles.items()}
        ids = {
            name: roles.get(name, FIRST_OTHER_SPEAKER + number % OTHER_SPEAKERS)
            for name, number in script.number.items()
        }
        lines = [
            [token for voice in voices for token in names[voice]] + script.colon + text
            for voices, text in zip(script.voices[:visible], script.text_tokens, strict=False)
        ]
        return lines, [min(map(ids.__getitem__, voices)) for voices in script.voices[:visible]]

    @staticmethod
    def _essential(
        script: Script, lengths: list[int], arguments: Sequence[Argument]
    ) -> dict[int, list[Span]]:
        """The two closest turns that hold the arguments, and where in them they stand."""
        present = [argument for argument in arguments if argument.turns]
        closest = min(
            product(*(argument.turns for argument in present)),
            key=lambda turns: max(turns, default=0) - min(turns, default=0),
        )
        spans = defaultdict(list)
        for argument, turn in zip(present, closest, strict=True):
            prefix = lengths[turn] - len(script.text_tokens[turn])
            mention = next((each for each in argument.mentions if each.turn == turn), None)
            start, end = script.token_span(mention) if mention else (-prefix, 0)
            spans[turn].append((prefix + start, prefix + end))
        return spans

    def _node_links(self, links: Links, turns: list[int], arguments: Sequence[Argument]) -> Links:
        nodes = len(turns) + 3
        node_links = np.zeros((len(self.edge_kinds), nodes, nodes), dtype=bool)
        between_turns, (to_dialogue, to_argument) = node_links[:-2], node_links[-2:]
        # The convolution has a self term of its own, so no turn is its own neighbour.
        between_turns[:, 1:-2, 1:-2] = links[:, turns][:, :, turns] & ~np.eye(
            len(turns), dtype=bool
        )
        to_dialogue[0, 1:-2] = to_dialogue[1:-2, 0] = True
        for node, argument in zip((-2, -1), arguments, strict=True):
            present = set(argument.turns)
            to_argument[node, 1:-2] = to_argument[1:-2, node] = [turn in present for turn in turns]
        return node_links


class PairSequenceBuilder(PairGraphBuilder):
    """The same input with no edges, for methods that read only the sequence."""

    @property
    def edge_kinds(self) -> list[str]:
        return []

    def _node_links(self, links: Links, turns: list[int], arguments: Sequence[Argument]) -> Links:
        return np.zeros((0, 0, 0), dtype=bool)
