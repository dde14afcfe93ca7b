"""A file on disk or inside an archive, read as bytes, text or typed JSON."""

import io
import json
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import msgspec

from graphs.errors import TurngraphError

# zipfile raises RuntimeError for a password and for compression that it does not know.
UNREADABLE = (OSError, EOFError, RuntimeError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class File:
    """Something to read.

    Attributes:
        path: For messages and for its name. It may lead through an archive: `a.zip/dev.json`.
        opener: Gives a fresh stream of the bytes.
        encoding: By default UTF-8, or what a byte order mark says.
    """

    path: Path
    opener: Callable[[], Any]
    encoding: str | None = None

    @classmethod
    def on_disk(cls, path: Path) -> File:
        return cls(path, lambda: path.open("rb"))

    @classmethod
    def in_memory(cls, path: Path, content: bytes) -> File:
        return cls(path, lambda: io.BytesIO(content))

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def error(self, problem: str, place: str = "") -> TurngraphError:
        return TurngraphError(f"{self.path}{', ' if place else ''}{place}: {problem}")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except UNREADABLE as error:
            cause = getattr(error, "strerror", None) or error
            raise self.error(f"cannot be read ({cause}). Check it or copy it again.") from error

    def content(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        with self.open() as stream:
            buffered = io.BufferedReader(stream)  # type: ignore[type-var]
            encoding = self.encoding or json.detect_encoding(buffered.peek(4)[:4])
            try:
                yield io.TextIOWrapper(buffered, encoding)
            except LookupError as error:
                raise self.error(f"'{encoding}' is not an encoding. Try cp1252.") from error
            except UnicodeError as error:
                raise self.error(
                    f"is not {encoding} text. Save it as UTF-8 or, for your own data, set the "
                    "option `encoding` (Excel on Windows writes cp1252)."
                ) from error

    def lines(self) -> Iterator[str]:
        """Unlike `str.splitlines`, this does not break a line at U+0085 or U+2028."""
        with self.open_text() as stream:
            yield from stream

    def text(self) -> str:
        with self.open_text() as stream:
            return stream.read()

    def json[T](self, shape: type[T]) -> T:
        """The whole file, checked against the type `shape`."""
        try:
            return msgspec.json.decode(self.text(), type=shape, strict=False)
        except msgspec.ValidationError as error:
            raise self.error(f"is not in this corpus's format: {error}.") from error
        except (msgspec.DecodeError, RecursionError) as error:
            raise self.error(f"{error}. Is the file complete?") from error
