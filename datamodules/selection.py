"""Parts of a corpus: some of its domains, a share or fold of its dialogues, or the new ones."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace

from datamodules.corpus import Corpus
from datamodules.statistics import wording
from graphs.dialogue import Dialogue, Turn
from graphs.domains import OTHERS, TRACKED, domain_of, domains_of
from graphs.errors import TurngraphError, unknown_name


def divide_domains(
    corpus: Corpus, wanted: Sequence[str] | None, excluded: Sequence[str] | None
) -> tuple[list[str], list[str]]:
    """The corpus's domains that are selected, and the others. `wanted` overrides `excluded`."""
    tasks = corpus.schema.of_kind("state").tasks
    with_slots = {domain_of(slot) for task in tasks for slot in task.labels}
    if not any(with_slots):
        raise TurngraphError(
            f"{corpus.name} has no domains to select: that takes states with slots named like "
            "`hotel-area`. Leave out --data.domains and --data.exclude_domains."
        )
    known = with_slots.union(*(domains_of(d) for split in corpus.splits.values() for d in split))
    for name in wanted or excluded or ():
        if name not in known:
            raise unknown_name("domain", name, sorted(filter(None, known)))
    selected = set(wanted) if wanted else known.difference(excluded or ())
    if not selected & with_slots:
        raise TurngraphError(
            f"The selected domains have no slots. Keep one of: {', '.join(sorted(with_slots))}."
        )
    return sorted(selected), sorted(known - selected)


def within_domains(dialogues: Iterable[Dialogue], domains: Collection[str]) -> list[Dialogue]:
    """The dialogues about any of `domains`, with all their text but no other domain's labels."""

    def narrowed(turn: Turn) -> Turn:
        if not turn.state:
            return turn
        kept = {slot: value for slot, value in turn.state.items() if domain_of(slot) in domains}
        return replace(turn, state=kept)

    return [
        replace(
            dialogue,
            turns=list(map(narrowed, dialogue.turns)),
            extra={**dialogue.extra, TRACKED: list(domains), OTHERS: []},
        )
        for dialogue in dialogues
        if domains_of(dialogue).intersection(domains)
    ]


def scored_apart(
    dialogues: Iterable[Dialogue], domains: list[str], others: list[str]
) -> list[Dialogue]:
    """All the dialogues, marked so that `domains` and `others` each get their own scores."""
    marks = {TRACKED: domains, OTHERS: others}
    return [replace(dialogue, extra={**dialogue.extra, **marks}) for dialogue in dialogues]


def share_of(dialogues: Sequence[Dialogue], fraction: float, seed: int) -> list[Dialogue]:
    """A random share, in the given order. For one seed, a larger share holds each smaller one."""
    shuffled = np.random.default_rng(seed).permutation(len(dialogues))
    count = math.ceil(round(fraction * len(dialogues), 6))
    return [dialogues[number] for number in np.sort(shuffled[:count]).tolist()]


def fold_of(
    splits: Mapping[str, list[Dialogue]], fold: int, folds: int, seed: int
) -> dict[str, list[Dialogue]]:
    """Train and val, divided anew so that each dialogue is in val for exactly one `fold`."""
    pooled = [*splits.get("train", ()), *splits.get("val", ())]
    if len(pooled) < folds:
        raise TurngraphError(
            f"Train and val hold {len(pooled)} dialogues, too few for --data.folds {folds}."
        )
    in_val = np.random.default_rng(seed).permutation(len(pooled)) % folds == fold
    return {"train": list(compress(pooled, ~in_val)), "val": list(compress(pooled, in_val))}


def unseen(test: Iterable[Dialogue], train: Iterable[Dialogue]) -> list[Dialogue]:
    seen = set(map(wording, train))
    if not (kept := [dialogue for dialogue in test if wording(dialogue) not in seen]):
        raise TurngraphError("Every test dialogue also occurs in train. Test on other dialogues.")
    return kept
