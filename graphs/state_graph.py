"""One graph per tracked turn: the words said so far, and a node for each slot."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphs.builder import GraphBuilder, Node
from graphs.dialogue import Dialogue
from graphs.domains import OTHERS, TRACKED, domain_of, domains_of, split_slot
from graphs.graph import UNLABELLED, DialogueGraph
from graphs.state_text import UNTRACKED_SLOT, Spelling, join_words, split_words
from graphs.tokenizers import RESERVED_MARKERS, WordTokenizer

POINTER, DONTCARE, NONE = range(3)
GATE_OF_VALUE = {"dontcare": DONTCARE, "none": NONE, "": NONE}
SEPARATOR = WordTokenizer.SPECIAL_WORDS[1]
# Two slots take one type of value if this share of the values of one also fills the other.
SHARED_VALUES = 0.3


class StateGraphBuilder(GraphBuilder):
    """A graph holds nothing from later turns, and its gold state only as a target.

    Values are written in whole words, whatever the encoder reads. The `vocabulary` comes from
    train; any other word of a dialogue gets a spare id after it, by which it can be copied.

    Beside `DialogueGraph`'s attributes, for J slots and the G groups of a `Scope`, a graph has:

        words, word_count         [words], [1]   the history, a separator after each turn
        word_token                [words]        each word's first token, for sub-word encoders
        spare, spare_count        [bytes], [1]   the spare words, as UTF-8 with spaces between
        y                         [1, J]         gold gates
        value_words, value_count  [ids], [J]     gold values, each closed by `end`
        tracked                   [1, J]         the slots of the selected domains
        member                    [1, G]         the groups that score this turn
        unseen                    [1, G]         gold slots that the schema lacks
        unwinnable                [1]            gold entries that only legacy scoring counts

    Args:
        spelling: How text and values are cut into words.
        history_turns: The latest turns to read, the tracked one included; all by default.
        slot_edges: Link the slots that share a domain, a name or a type of value.
        gated_values: Also make targets of `none` and `dontcare`, which the gate already says.
    """

    def __init__(
        self,
        spelling: Spelling = "plain",
        history_turns: int | None = None,
        slot_edges: bool = False,
        gated_values: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spelling, self.history_turns, self.slot_edges = spelling, history_turns, slot_edges
        self.gated_values = gated_values
        (self.slots,) = self.label_ids.values()
        self.slot_domains = [domain_of(slot) for slot in self.slots]
        self.slot_names = [split_slot(slot)[1] for slot in self.slots]
        self.domains = list(dict.fromkeys(self.slot_domains))
        tokenizer = self.tokenizer
        self.vocabulary = tokenizer if isinstance(tokenizer, WordTokenizer) else WordTokenizer()

    @property
    def edge_kinds(self) -> list[str]:
        return ["same_domain", "same_name", "same_value_type"] if self.slot_edges else []

    @property
    def reads_words(self) -> bool:
        return self.vocabulary is self.tokenizer

    @property
    def end(self) -> int:
        return self.vocabulary.marker(0)

    @property
    def first_spare(self) -> int:
        return len(self.vocabulary) + RESERVED_MARKERS

    def fit(self, train: Sequence[Dialogue]) -> None:
        """An inherited vocabulary stays as it is; all else that was inherited is added to."""
        turns = [turn for dialogue in train for turn in dialogue.turns]
        uses = Counter(entry for turn in turns for entry in (turn.state or {}).items())
        spelled = {value: " ".join(self._split(value)) for _, value in uses}
        if not self.vocabulary.counts:
            counts = Counter(chain.from_iterable(self._split(turn.text) for turn in turns))
            counts.update(" ".join([*spelled.values(), *GATE_OF_VALUE]).split())
            self.vocabulary.adopt(dict(sorted(counts.items(), key=lambda n: (-n[1], n[0]))))

        values, written = defaultdict(set), dict(self.fitted.get("written", {}))
        for (slot, value), _ in uses.most_common():
            if spelled[value] not in GATE_OF_VALUE:
                values[slot].add(spelled[value])
                written.setdefault(spelled[value], value)
        alike = {
            (one, other)
            for one, own in values.items()
            for other, theirs in values.items()
            if len(own & theirs) >= SHARED_VALUES * min(len(own), len(theirs))
        }
        speakers: dict[bool, set[str]] = {True: set(), False: set(self.fitted.get("agents", ()))}
        for dialogue in train:
            for turn, voices in zip(dialogue.turns, dialogue.voices(), strict=True):
                speakers[turn.state is not None].update(voices)
        self.fitted = {
            "words": {} if self.reads_words else self.vocabulary.counts,
            "written": written,
            "alike": sorted(map(list, alike.union(map(tuple, self.fitted.get("alike", ()))))),
            "agents": sorted(speakers[False] - speakers[True]),
        }

    def fit_state(self) -> dict[str, Any]:
        return {"counts": self.vocabulary.counts, "fitted": self.fitted}

    def load_fit_state(self, state: dict[str, Any]) -> None:
        self.vocabulary.adopt(state["counts"])
        self.fitted = state["fitted"]

    def follow_fitted(self) -> None:
        """Take on the vocabulary that was saved in `fitted`."""
        if not self.reads_words:
            self.vocabulary.adopt(self.fitted.get("words", {}))

    def word(self, number: int, spare: Sequence[str]) -> str:
        first = self.first_spare
        return self.vocabulary.words[number] if number < first else spare[number - first]

    def spell(self, ids: Sequence[int], spare: Sequence[str]) -> str:
        """A value as train most often writes it, or else as the dialogue's words."""
        words = [self.word(number, spare) for number in ids if number != self.end]
        return str(self.fitted["written"].get(" ".join(words)) or join_words(words))

    def build(self, dialogue: Dialogue) -> Iterator[DialogueGraph]:
        said = [[*self._split(turn.text), SEPARATOR] for turn in dialogue.turns]
        text, known = list(chain.from_iterable(said)), self.vocabulary.ids
        unknown = dict.fromkeys(word for word in text if word not in known)
        spare = {word: number for number, word in enumerate(unknown, self.first_spare)}
        words = np.array([known.get(word) or spare[word] for word in text], dtype=np.int32)
        tokens, starts = self._tokens(text, words)
        bounds = [0, *accumulate(map(len, said))]

        frame, scope = self.tokenizer.frame, Scope(self, dialogue)
        opening, closing = (np.array(ids, np.int32) for ids in (frame.opening, frame.closing))
        room = self.max_tokens - len(opening) - len(closing)
        edges = self._edges(dialogue) if self.slot_edges else {}
        agents = set(self.fitted.get("agents", ()))
        for item, (turn, voices) in enumerate(zip(dialogue.turns, dialogue.voices(), strict=True)):
            if turn.state is None and agents.issuperset(voices):
                continue
            last = bounds[item + 1]
            window = bounds[max(0, item + 1 - (self.history_turns or len(said)))]
            first = min(last - 1, max(window, int(starts.searchsorted(starts[last] - room))))
            latest = int(words[first:last].max())
            so_far = {word: number for word, number in spare.items() if number <= latest}
            encoded = " ".join(so_far).encode()
            sequence = np.concatenate([opening, tokens[starts[first] : starts[last]], closing])
            word_token = starts[first:last] - starts[first] + len(opening)
            yield DialogueGraph.of(
                nodes=len(self.slots),
                tokens=sequence,
                token_count=[len(sequence)],
                words=words[first:last],
                word_count=[last - first],
                spare=list(encoded),
                spare_count=[len(encoded)],
                item=[item],
                shortened=[first > window],
                **({} if self.reads_words else {"word_token": word_token}),
                **self._targets(turn.state, scope, so_far),
                **scope.attributes(turn.state or {}),
                **edges,
            )

    def nodes(self, dialogue: Dialogue, graph: DialogueGraph) -> list[Node]:
        return [Node("slot", slot) for slot in self.slots]

    def _split(self, text: str) -> Sequence[str]:
        return split_words(text, self.spelling)

    def _tokens(self, text: list[str], words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The encoder's ids for a whole dialogue, and where each word starts and the last ends."""
        if self.reads_words:
            ids = np.where(words < self.first_spare, words, WordTokenizer.UNKNOWN)
            return ids, np.arange(len(words) + 1)
        distinct = list(set(text) - {SEPARATOR})
        # Byte-level tokenisers know most words only with a space before them.
        encoded = self.tokenizer.encode([f" {word}" for word in distinct])
        pieces_of = dict(zip(distinct, encoded, strict=True))
        pieces = [pieces_of.get(word) or self.tokenizer.frame.separator for word in text]
        ids = np.fromiter(chain.from_iterable(pieces), np.int32)
        return ids, np.cumsum([0, *map(len, pieces)])

    def _targets(
        self, state: dict[str, str] | None, scope: Scope, spare: dict[str, int]
    ) -> dict[str, Any]:
        """A word that can be neither generated nor copied is unknown, which no answer equals."""
        known, end, labelled = self.vocabulary.ids, self.end, state is not None
        nothing = [known.get("none", WordTokenizer.UNKNOWN), end]
        gates = [NONE if labelled and scored else UNLABELLED for scored in scope.labelled]
        values = [nothing if gate == NONE else [] for gate in gates]
        for slot, value in (state or {}).items():
            if (number := self.slots.get(slot)) is None or not scope.labelled[number]:
                continue
            words = self._split(value)
            gates[number] = GATE_OF_VALUE.get(" ".join(words), POINTER)
            if words:
                ids = (known.get(word) or spare.get(word, WordTokenizer.UNKNOWN) for word in words)
                values[number] = [*ids, end]
        if not self.gated_values:
            # A turn with no value keeps one target, so that every step trains every weight.
            kept = [n for n, gate in enumerate(gates) if gate == POINTER]
            kept = kept or [n for n, value in enumerate(values) if value][:1]
            values = [value if n in kept else [] for n, value in enumerate(values)]
        return {
            "y": [gates],
            "value_words": list(chain.from_iterable(values)),
            "value_count": list(map(len, values)),
        }

    def _edges(self, dialogue: Dialogue) -> dict[str, NDArray[np.int64]]:
        domains, names = np.array(self.slot_domains), np.array(self.slot_names)
        alike = np.zeros((len(names),) * 2, dtype=bool)
        for one, other in self.fitted.get("alike", ()):
            if one in self.slots and other in self.slots:
                alike[self.slots[one], self.slots[other]] = True
        links = np.stack([domains[:, None] == domains, names[:, None] == names, alike])
        links &= ~np.eye(len(names), dtype=bool)
        return self.controlled_edges(dialogue, links, groups=[len(names)])


class Scope:
    """Where a dialogue counts. The groups are the selected domains, the others, then each alone."""

    def __init__(self, builder: StateGraphBuilder, dialogue: Dialogue) -> None:
        about, selected = domains_of(dialogue), dialogue.extra.get(TRACKED)
        slots = {*builder.slots, *(slot for turn in dialogue.turns for slot in turn.state or ())}
        tracked = set(map(domain_of, slots) if selected is None else selected)
        others = set(dialogue.extra.get(OTHERS, ()))
        self.slots = builder.slots
        self.groups = [tracked, others, *({domain} for domain in builder.domains)]
        self.labelled = [domain in tracked or domain in others for domain in builder.slot_domains]
        self.tracked = np.array([[domain in tracked for domain in builder.slot_domains]])
        self.member = np.array([[bool(about & group) for group in self.groups]])
        self.member[0, 0] |= selected is None

    def attributes(self, state: dict[str, str]) -> dict[str, Any]:
        legacy = [slot for slot in state if state[slot] == "none" or slot == UNTRACKED_SLOT]
        unseen = [domain_of(slot) for slot in state.keys() - self.slots.keys() - set(legacy)]
        return {
            "tracked": self.tracked,
            "member": self.member,
            "unseen": [[sum(map(group.__contains__, unseen)) for group in self.groups]],
            "unwinnable": [sum(domain_of(slot) in self.groups[0] for slot in legacy)],
        }
