"""`turngraph list`"""

from datamodules.readers import CORPORA
from lightning_modules import METHODS
from turngraph.commands.parsing import CommandParser
from turngraph.recipes import recipes, summary


def main(arguments: list[str]) -> None:
    description = "Show the recipes, methods and corpora."
    CommandParser(prog="turngraph list", description=description).parse_args(arguments)
    sections = {
        "Recipes (--config)": {name: summary(file) for name, file in recipes().items()},
        "Methods (--model)": {name: about for name, (_, about) in METHODS.items()},
        "Corpora (--data)": CORPORA,
    }
    for title, entries in sections.items():
        width = max(map(len, entries))
        print(title, *(f"  {name:<{width}}  {about}" for name, about in entries.items()), sep="\n")
        print()
