"""`turngraph report`"""

import sys
from pathlib import Path

from graphs.files import written_whole
from turngraph.commands.parsing import CommandParser
from turngraph.reporting.formats import FORMATS
from turngraph.reporting.systems import find_systems
from turngraph.reporting.tables import comparison_table, score_tables

FORMAT_OF_SUFFIX = {".md": "markdown", ".tex": "latex"}
# A zero-shot score means little without that of predicting nothing.
USUAL = [
    *("f1c", "ign_f1", "evidence_f1", "empty_joint_accuracy"),
    *("other_domains/joint_accuracy", "other_domains/empty_joint_accuracy"),
]


def main(arguments: list[str]) -> None:
    parser = CommandParser(
        prog="turngraph report",
        description="Mean and standard deviation over seeds, and a paired test of each system "
        "against the first one on the same data.",
    )
    parser.add_argument("runs", nargs="+", type=Path, help="run folders, or folders that hold them")
    parser.add_argument("--format", choices=FORMATS, help="by default, as --output's name says")
    parser.add_argument("--output", type=Path, help="a file to write instead of printing")
    parser.add_argument("--metrics", nargs="+", default=USUAL, help="beside the official ones")
    parser.add_argument("--curves", type=Path, help="a picture for the learning curves")
    options = parser.parse_args(arguments)

    systems, remarks = find_systems(options.runs)
    for remark in remarks:
        print(f"Note: {remark}", file=sys.stderr)
    suffix = options.output.suffix.lower() if options.output else ""
    render = FORMATS[options.format or FORMAT_OF_SUFFIX.get(suffix, "terminal")]
    tables = [*score_tables(systems, options.metrics), comparison_table(systems)]
    text = "\n".join(render(table) for table in tables if table.rows)
    if options.output:
        with written_whole(options.output) as draft:
            draft.write_text(text, encoding="utf-8")
    else:
        print(text)
    if options.curves:
        from turngraph.reporting.curves import draw_curves

        draw_curves(systems, options.curves)
