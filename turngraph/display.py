"""What a command prints for a person to read."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from datamodules.corpus import Corpus

if TYPE_CHECKING:
    from lightning_modules.base import DialogueModule

EXAMPLES_SHOWN = 6
log = logging.getLogger("turngraph")


def console() -> Console:
    """Users' text stays text: no markup, emoji codes or highlighting."""
    return Console(markup=False, emoji=False, highlight=False)


def print_messages() -> None:
    """Sends the project's log to standard output, on a job's first process only."""
    first = all(os.environ.get(name, "0") == "0" for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID"))
    log.handlers = [logging.StreamHandler(sys.stdout)]
    log.setLevel(logging.INFO if first else logging.WARNING)
    log.propagate = False


def show_corpus(corpus: Corpus) -> None:
    sizes = ", ".join(f"{len(dialogues):,} {split}" for split, dialogues in corpus.splits.items())
    edition = f" ({corpus.edition})" if corpus.edition else ""
    log.info(f"Data: {corpus.name}{edition}; dialogues: {sizes}.")
    for note in corpus.notes:
        log.info(f"Note: {note}")


def show_scores(scores: Mapping[str, float], model: DialogueModule) -> None:
    """Each task's main scores, as percentages. `metrics.json` has the rest."""
    splits = [split for split in ("val", "test") if f"{split}/score" in scores]
    table = Table("task", "metric", *splits, box=box.SIMPLE)
    for task, readout in model.readouts.items():
        for metric in dict.fromkeys((readout.task.metric, *readout.headline)):
            values = [scores.get(f"{split}/{task}/{metric}") for split in splits]
            if any(value is not None for value in values):
                table.add_row(
                    task, metric, *("" if v is None else f"{100 * v:.1f}" for v in values)
                )
    console().print(table)


def show_predictions(dialogues: Sequence[dict[str, Any]], kind: str) -> None:
    table = Table("from the test split", "predicted", "gold", box=box.SIMPLE)
    for row in islice(_examples(dialogues, kind), EXAMPLES_SHOWN):
        table.add_row(*row)
    if table.rows:
        console().print(table)


def _examples(dialogues: Sequence[dict[str, Any]], kind: str) -> Iterator[tuple[str, str, str]]:
    for dialogue in dialogues:
        for pair in dialogue.get("relations", []):
            if "predicted" in pair:
                answers = (", ".join(pair.get(key, [])) for key in ("predicted", "labels"))
                yield (f"{pair['subject']} -> {pair['object']}", *answers)  # type: ignore[misc]
        for turn in dialogue["turns"]:
            if "predicted" in turn:
                line = f"{turn['speaker']}: {turn['text']}" if "speaker" in turn else turn["text"]
                predicted, labels = turn["predicted"], turn.get("labels", {})
                if kind == "state":
                    yield line, _slots(predicted), _slots(turn.get("state", {}))
                else:
                    gold = (labels[task] for task in predicted if task in labels)
                    yield line, ", ".join(predicted.values()), ", ".join(gold)


def _slots(state: Mapping[str, str]) -> str:
    return ", ".join(f"{slot}={value}" for slot, value in sorted(state.items()))
