"""Predictions as a dialogue file."""

from collections.abc import Iterable
from typing import IO, Any

import msgspec

from datamodules.readers.user_files import Found

# A dialogue as it was read, and in file form with the model's answers.
Answered = tuple[Found, dict[str, Any]]


def as_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def write_lines(file: IO[str], answered: Iterable[Answered]) -> None:
    file.writelines(f"{as_json(record)}\n" for _, record in answered)
