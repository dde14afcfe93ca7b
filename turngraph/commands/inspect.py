"""`turngraph inspect`: a corpus's counts, labels, lengths and overlap between splits."""

from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console
from rich.table import Column, Table

from datamodules import statistics
from datamodules.corpus import Corpus
from graphs.schema import Task
from turngraph.commands.parsing import CommandParser
from turngraph.commands.reading import (
    add_reading_options,
    read_as_released,
)

MOST_LABELS_SHOWN = 100


def main(arguments: list[str]) -> None:
    parser = CommandParser(
        prog="turngraph inspect",
        description="Show a corpus's counts, labels, lengths and overlap between splits.",
    )
    add_reading_options(parser)
    corpus = read_as_released(parser.parse_args(arguments))

    # Labels and notes are the user's text, in which brackets and colons mean nothing.
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(f"{corpus.name} ({corpus.edition})" if corpus.edition else corpus.name)
    console.print(_counts(corpus), _lengths(corpus))
    for task in corpus.schema.tasks:
        console.print(_labels(corpus, task))
    for line in _remarks(corpus):
        console.print(line, soft_wrap=True)


def _table(title: str, columns: Iterable[str], rows: dict[str, list[str]]) -> Table:
    numbers = (Column(name, justify="right", no_wrap=True) for name in columns)
    table = Table(Column(title, overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
    for name, cells in rows.items():
        table.add_row(name, *cells)
    return table


def _counts(corpus: Corpus) -> Table:
    splits = [statistics.counts(dialogues, corpus.schema) for dialogues in corpus.splits.values()]
    rows = {
        name: [f"{count:,}" for count in (*found, sum(found))]
        for name in splits[0]
        if any(found := [split[name] for split in splits])
    }
    return _table("count", [*corpus.splits, "all"], rows)


def _lengths(corpus: Corpus) -> Table:
    splits = [statistics.lengths(dialogues) for dialogues in corpus.splits.values()]
    rows = {name: ["{:g} / {:,}".format(*split[name]) for split in splits] for name in splits[0]}
    return _table("median / longest", corpus.splits, rows)


def _labels(corpus: Corpus, task: Task) -> Table:
    splits = [statistics.label_counts(dialogues, task) for dialogues in corpus.splits.values()]
    totals = [split.total() or 1 for split in splits]
    labels = list(dict.fromkeys([*task.labels, *(label for split in splits for label in split)]))
    labels.sort(key=lambda label: -splits[0][label])
    rows = {
        label: [
            f"{split[label]:,} {split[label] / total:6.1%}"
            for split, total in zip(splits, totals, strict=True)
        ]
        for label in labels[:MOST_LABELS_SHOWN]
    }
    if hidden := labels[MOST_LABELS_SHOWN:]:
        rows[f"and {len(hidden):,} more"] = []
    return _table(f"{task.name} ({task.metric})", corpus.splits, rows)


def _remarks(corpus: Corpus) -> Iterator[str]:
    repeats = {pair: count for pair, count in statistics.repeats(corpus.splits).items() if count}
    for (split, other), count in repeats.items():
        where = "earlier in it" if split == other else f"in {other}"
        yield f"Repeated: {count:,} of {split}'s dialogues also occur {where}, word for word."
    if not repeats:
        yield "No dialogue is repeated."
    if not corpus.schema.tasks:
        yield "No labels were found. Name the label columns with --labels."
    if corpus.licence:
        yield f"Licence: {corpus.licence}."
    yield from (f"Note: {note}" for note in corpus.notes)
