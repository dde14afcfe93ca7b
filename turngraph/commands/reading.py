"""The options that say what to read, shared by the commands that take a path."""

from argparse import ArgumentParser, Namespace

from datamodules.corpus import Corpus
from datamodules.readers import CORPORA, read_corpus
from graphs.errors import TurngraphError


def add_reading_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", help="a file, folder or archive; without it, the corpus is downloaded"
    )
    parser.add_argument(
        "--corpus", default="custom", metavar="NAME", help=f"{', '.join(CORPORA)} (the default)"
    )
    parser.add_argument("--edition", help="which release to download")
    own = parser.add_argument_group("your own data")
    own.add_argument("--labels", metavar="A,B", help="the label columns, as in act,sentiment")
    own.add_argument(
        "--columns", metavar="ROLE=NAME,...", help="your names, as in text=Body,dialogue_id=Ticket"
    )
    own.add_argument("--encoding", help="of text files that are not Unicode, as in cp1252")
    own.add_argument("--split_seed", type=int, default=0, help="for data that gives no split")


def read_as_released(options: Namespace) -> Corpus:
    name = options.corpus.lower()
    if name == "custom" and not options.path:
        raise TurngraphError("Give the path of your data, or name a corpus with --corpus.")
    own = {
        "labels": _items(options.labels),
        "columns": column_names(options.columns),
        "encoding": options.encoding,
    }
    given = {option: value for option, value in own.items() if value}
    if given and name != "custom":
        raise TurngraphError(f"--{next(iter(given))} is for your own data: leave out --corpus.")
    return read_corpus(
        name,
        options.path,
        edition=options.edition,
        split_seed=options.split_seed,
        as_released=True,
        **given,
    )


def column_names(option: str | None) -> dict[str, str]:
    return dict(map(_pair, _items(option)))


def _items(text: str | None) -> list[str]:
    """`a,b`, also in the brackets that `fit` takes."""
    items = (item.strip(" '\"") for item in (text or "").strip("[]{} ").split(","))
    return [item for item in items if item]


def _pair(item: str) -> tuple[str, str]:
    role, _, name = item.partition("=" if "=" in item else ":")
    if not name:
        raise TurngraphError(f"--columns takes ROLE=NAME, as in text=Body, not '{item}'.")
    return role.strip(" '\""), name.strip(" '\"")
