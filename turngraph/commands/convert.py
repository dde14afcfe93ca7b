"""`turngraph convert`: write any corpus as dialogue files."""

from pathlib import Path

from datamodules.writer import write_corpus
from turngraph.commands.parsing import CommandParser
from turngraph.commands.reading import (
    add_reading_options,
    read_as_released,
)


def main(arguments: list[str]) -> None:
    parser = CommandParser(
        prog="turngraph convert",
        description="Write train.jsonl, val.jsonl and test.jsonl, with the tasks in schema.json.",
    )
    add_reading_options(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    options = parser.parse_args(arguments)

    corpus = read_as_released(options)
    for split, path in write_corpus(corpus, options.output.expanduser()).items():
        print(f"{path}: {len(corpus.splits[split]):,} dialogues")
    for note in corpus.notes:
        print(f"Note: {note}")
