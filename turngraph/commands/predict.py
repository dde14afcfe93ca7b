"""`turngraph predict`"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING

from datamodules.readers.custom import stream_input
from graphs.errors import TurngraphError
from graphs.files import written_whole
from turngraph.commands.parsing import CommandParser
from turngraph.commands.reading import column_names
from turngraph.memory import lasting_imports

if TYPE_CHECKING:
    import torch

    from turngraph.outputs import Answered

SUFFIXES = (".jsonl", ".csv", ".html")


def main(arguments: list[str]) -> None:
    parser = CommandParser(
        prog="turngraph predict", description="Label new dialogues with a finished run."
    )
    add = parser.add_argument
    add("run", help="a run folder, or its model/ folder")
    add("input", type=Path, help="JSON Lines, JSON, CSV, TSV or XLSX, or a folder or archive")
    add("--output", type=Path, required=True, metavar="FILE", help=", ".join(SUFFIXES))
    add("--batch_size", type=int, metavar="N", help="graphs at once; by default, set by length")
    add("--device", help="cpu, cuda, cuda:1 and so on; by default, a CUDA GPU if there is one")
    add("--devices", type=int, default=1, metavar="N", help="share the work: devices on each node")
    add("--nodes", type=int, default=1, metavar="N", help="under Slurm or torchrun")
    add("--columns", metavar="ROLE=NAME,...", help="your names, as in text=Body,dialogue_id=Ticket")
    add("--encoding", help="of text files that are not Unicode, as in cp1252")
    add("--explain", type=int, default=200, metavar="N", help="dialogues with graphs on a page")
    add("--trust_code", action="store_true", help="import the run's own class")
    options = parser.parse_args(arguments)
    source, output = options.input.expanduser(), options.output.expanduser()
    _check_output(output, source)
    if min(options.devices, options.nodes) < 1:
        raise TurngraphError("--devices and --nodes must be 1 or more.")
    read = partial(
        stream_input, source, columns=column_names(options.columns), encoding=options.encoding
    )
    # Finds a bad last row before the model spends any time, and gives the progress bar its end.
    total = sum(1 for _ in read())

    with lasting_imports():
        from turngraph import outputs
        from turngraph.loading import load
        from turngraph.shared_prediction import start_ranks, stream_on_all_ranks
        from turngraph.trainer import quieten_lightning

    device = _device(options.device)
    model = load(options.run, options.trust_code)
    label: Callable[..., Iterator[dict]] = model.stream
    writes = True
    if options.devices * options.nodes > 1:
        quieten_lightning()
        ranks = start_ranks(device, options.devices, options.nodes)
        device, writes = ranks.device, ranks.is_global_zero
        label = partial(stream_on_all_ranks, model)
    model.to(device)
    if not writes:
        dialogues = (found.dialogue for found in read(model.schema))
        # The first rank hears of a refusal too, and reports it.
        with suppress(TurngraphError):
            deque(label(dialogues, options.batch_size), maxlen=0)
        return
    inputs, ahead = tee(read(model.schema))
    records = label((found.dialogue for found in ahead), options.batch_size)
    answered = _with_progress(zip(inputs, records, strict=True), total)
    with written_whole(output) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        match output.suffix.lower():
            case ".jsonl":
                outputs.write_lines(file, answered)
            case ".csv":
                outputs.write_table(file, answered, model.schema)
            case ".html":
                outputs.write_page(file, answered, model, source.name, options.explain)
    print(f"Wrote {total:,} labelled dialogue{'s' * (total != 1)} to {output}.")


def _check_output(output: Path, source: Path) -> None:
    if output.suffix.lower() not in SUFFIXES or output.is_dir():
        raise TurngraphError(f"--output must be a file that ends in {' or '.join(SUFFIXES)}.")
    if output.exists() and source.exists() and output.samefile(source):
        raise TurngraphError(f"{output} is the input. Choose another --output.")
    if source.resolve() in output.resolve().parents:
        raise TurngraphError(f"{output} would be read as input. Put it outside {source}.")


def _device(name: str | None) -> torch.device:
    import torch

    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise TurngraphError(f"--device {name} does not work here. Try cpu.") from error
    return device


def _with_progress(answered: Iterator[Answered], total: int) -> Iterator[Answered]:
    from rich.console import Console
    from rich.progress import track

    yield from track(answered, "Predicting", total, console=Console(stderr=True))
