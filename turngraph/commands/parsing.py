"""An argument parser whose errors are one line long."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from graphs.errors import TurngraphError, unknown_name


class CommandParser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def parse_args(self, args: Sequence[str]) -> argparse.Namespace:  # type: ignore[override]
        check_options(args, self._option_string_actions)
        return super().parse_args(args)

    def error(self, message: str) -> NoReturn:
        raise TurngraphError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def check_options(arguments: Iterable[str], valid: Iterable[str]) -> None:
    options = list(valid)
    for argument in arguments:
        name = argument.partition("=")[0]
        if name.startswith("--") and name != "--" and name not in options:
            raise unknown_name("option", name, options)
