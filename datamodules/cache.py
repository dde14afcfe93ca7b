"""Graphs on disk, keyed on the dialogues and on everything that shapes their graphs."""

import hashlib
import inspect
import io
import pickle
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, Protocol, runtime_checkable

import msgspec
from filelock import FileLock

import graphs
from datamodules.collector import collector_paused
from datamodules.paths import cache_root
from graphs.builder import GraphBuilder
from graphs.dialogue import Dialogue
from graphs.files import written_whole
from graphs.graph import DialogueGraph
from graphs.store import GraphStore

Build = Callable[[Dialogue], Iterable[DialogueGraph]]


def cached_graphs(dialogues: Sequence[Dialogue], build: Build) -> GraphStore:
    """The graphs that `build` makes. Of several ranks or jobs, one builds while the rest wait."""
    with _entry(dialogues, build, ".safetensors") as path:
        if path.exists():
            return GraphStore.load(path)
        with collector_paused():
            store = GraphStore.from_graphs(map(build, dialogues))
        with written_whole(path) as draft:
            store.save(draft)
        return store


@runtime_checkable
class SlowToFit(Protocol):
    """A builder that can give, and take back, all that `fit` learns as JSON values."""

    def fit_state(self) -> Any: ...

    def load_fit_state(self, state: Any) -> None: ...


def cached_fit(builder: GraphBuilder, train: Sequence[Dialogue]) -> None:
    if not isinstance(builder, SlowToFit):
        builder.fit(train)
        return
    with _entry(train, builder.fit, ".json") as path:
        if not path.exists():
            builder.fit(train)
            with written_whole(path) as draft:
                draft.write_bytes(msgspec.json.encode(builder.fit_state()))
        builder.load_fit_state(msgspec.json.decode(path.read_bytes()))


@contextmanager
def _entry(dialogues: Sequence[Dialogue], work: Callable, suffix: str) -> Iterator[Path]:
    """The file for the result of that work on those dialogues, held against other processes."""
    path = cache_root() / "graphs" / f"{content_digest(dialogues)}-{_code_digest(work)}{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        yield path


def content_digest(content: Any) -> str:
    return _digest(msgspec.json.encode(content))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]


def _code_digest(work: Callable) -> str:
    """Covers the builder's settings and source, so that editing a rule rebuilds its graphs."""
    description = io.BytesIO()
    _Describer(description).dump((_graphs_source(), work))
    return _digest(description.getvalue())


class _Describer(pickle.Pickler):
    """Pickles classes and functions as their source. The result is hashed, never loaded.

    An object with a `cache_key`, such as a frozen network, is pickled as that and its class.
    """

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        # The memo records which objects are identical, which varies between equal builders.
        self.fast = True

    def reducer_override(self, obj: Any) -> Any:
        description = None if obj is tuple else self._describe(obj)
        return NotImplemented if description is None else (tuple, (description,))

    def _describe(self, obj: Any) -> Any:
        if isinstance(obj, FunctionType):
            closure = [cell.cell_contents for cell in obj.__closure__ or ()]
            place = (obj.__qualname__, obj.__code__.co_firstlineno, obj.__code__.co_code)
            return _module_source(obj.__module__), place, obj.__defaults__, closure
        if isinstance(obj, type):
            return obj.__qualname__, [_module_source(base.__module__) for base in obj.__mro__]
        if hasattr(type(obj), "cache_key"):
            return type(obj), obj.cache_key
        return None


def _module_source(name: str) -> str:
    try:
        return _digest(inspect.getsource(sys.modules[name]).encode())
    except OSError, TypeError:
        # Code typed into a notebook has no file to watch, so its graphs are never reused.
        return uuid.uuid4().hex if name == "__main__" else name


@cache
def _graphs_source() -> str:
    files = sorted(Path(graphs.__file__).parent.rglob("*.py"))
    return _digest(b"".join(file.read_bytes() for file in files))
