"""Knowledge sources by name."""

from pathlib import Path
from typing import Any, Literal

from graphs.errors import unknown_name
from lightning_modules.knowledge.atomic import AtomicKnowledge
from lightning_modules.knowledge.base import KIND_FILE, KnowledgeSource
from lightning_modules.knowledge.controls import ShuffledKnowledge, ZeroedKnowledge
from lightning_modules.knowledge.seq2seq import Seq2SeqKnowledge

__all__ = ["Control", "KnowledgeSource", "make_knowledge"]

Control = Literal["none", "zeroed", "shuffled"]
KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (AtomicKnowledge, Seq2SeqKnowledge, ShuffledKnowledge, ZeroedKnowledge)
}


def make_knowledge(name: str, retriever: str, control: Control = "none") -> KnowledgeSource:
    """`atomic`, ATOMIC's CSV files, a saved source, or a sequence-to-sequence name or folder."""
    source = _source(name, retriever)
    if control == "zeroed":
        return ZeroedKnowledge(source.width)
    if control == "shuffled" and not isinstance(source, ShuffledKnowledge):
        return ShuffledKnowledge(source)
    return source


def _source(name: str, retriever: str) -> KnowledgeSource:
    if name.lower() == "atomic":
        return AtomicKnowledge.from_files(None, retriever)
    path = Path(name).expanduser()
    if (path / KIND_FILE).is_file():
        if (kind := (path / KIND_FILE).read_text()) not in KINDS:
            raise unknown_name(f"kind of knowledge in {path}", kind, KINDS)
        restored: KnowledgeSource = KINDS[kind].restore(path)
        return restored
    if path.suffix == ".csv" or (path.is_dir() and not (path / "config.json").exists()):
        return AtomicKnowledge.from_files(path, retriever)
    return Seq2SeqKnowledge(str(path) if path.exists() else name)
