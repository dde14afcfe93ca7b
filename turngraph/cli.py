"""The `turngraph` command: picks the subcommand and turns users' errors into one line."""

import importlib
import io
import sys
import warnings

from graphs.errors import TurngraphError, unknown_name
from turngraph.memory import lasting_imports, reuse_freed_memory

COMMANDS = {
    "fit": "train a recipe, then score the best weights on val and test",
    "test": "score a finished run on a test split",
    "predict": "label new dialogues with a finished run, as JSON Lines, CSV or a page",
    "inspect": "show a corpus's counts, labels, lengths and overlap between splits",
    "convert": "write any corpus as dialogue files",
    "prepare": "download and cache a recipe's corpus and encoder, for offline nodes",
    "submit": "check a recipe, then queue it on Slurm, a job for each seed",
    "report": "compare runs: mean and deviation over seeds, paired test, learning curves",
    "list": "show the recipes, methods and corpora",
}
RUN_A_MODEL = ("fit", "test", "predict", "prepare")
FIRST_RUN = ["fit", "--config", "cogat/sample"]
USAGE_ERROR = 2


def main(arguments: list[str] | None = None) -> None:
    command, *options = (sys.argv[1:] if arguments is None else arguments) or FIRST_RUN
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Labels may be in any script, and a pipe on Windows is not Unicode.
        sys.stdout.reconfigure(errors="backslashreplace")
    # PyG sets this off on import, for a class that turngraph never uses.
    warnings.filterwarnings("ignore", message="`torch.jit.script` is")
    if command in RUN_A_MODEL:
        reuse_freed_memory()
    try:
        if command in ("-h", "--help", "help"):
            print(_usage())
        elif command in COMMANDS:
            with lasting_imports():
                module = importlib.import_module(f"turngraph.commands.{command}")
            module.main(options)
        elif command.startswith("-"):
            raise TurngraphError(f"Put a command before '{command}', as in `turngraph fit ...`.")
        else:
            raise unknown_name("command", command, COMMANDS)
    except (TurngraphError, OSError) as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(USAGE_ERROR)


def _usage() -> str:
    commands = "\n".join(f"  {name:<9}{summary}" for name, summary in COMMANDS.items())
    return (
        f"usage: turngraph COMMAND [OPTIONS]\n\n{commands}\n\n"
        "With no command, trains on the bundled sample. `turngraph COMMAND --help` says more."
    )
