"""Tables as text for a terminal, Markdown or LaTeX. Names from a run stay plain text in each."""

import re
from collections.abc import Callable

import rich.box
import rich.table
from rich.console import Console

from turngraph.reporting.tables import Table

LATEX_CHARACTERS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "-": "{-}",
    "\n": " ",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]"},
}


def terminal(table: Table) -> str:
    columns = (rich.table.Column(name, overflow="fold") for name in table.header)
    drawn = rich.table.Table(*columns, box=rich.box.SIMPLE, pad_edge=False)
    for row in table.rows:
        drawn.add_row(*row)
    console = Console(markup=False, emoji=False, color_system=None)
    console.width = console.width if console.is_terminal else 200
    with console.capture() as captured:
        console.print(table.title, drawn)
    return "\n".join(map(str.rstrip, captured.get().splitlines()))


def markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word is not emphasis.
        return re.sub(
            r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split())
        )

    rows = [map(escaped, table.header), ["---"] * len(table.header)]
    lines = (
        f"| {' | '.join(row)} |" for row in [*rows, *(map(escaped, row) for row in table.rows)]
    )
    return "\n".join([f"### {escaped(table.title)}", "", *lines, ""])


def latex(table: Table) -> str:
    """Needs the booktabs package."""

    def escaped(text: str) -> str:
        return text.translate(str.maketrans(LATEX_CHARACTERS))

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in [table.header, *table.rows])
    return "\n".join(
        [
            rf"\begin{{table}}\centering\caption{{{escaped(table.title)}}}",
            rf"\begin{{tabular}}{{{'l' * len(table.header)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}\end{table}",
            "",
        ]
    )


FORMATS: dict[str, Callable[[Table], str]] = {
    "terminal": terminal,
    "markdown": markdown,
    "latex": latex,
}
