"""Knowledge retrieved from ATOMIC (Sap et al., AAAI 2019), with nothing trained. Not COMET."""

import csv
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import torch
import torch.nn.functional as F
from filelock import FileLock
from safetensors.torch import load_file, save_file
from torch import Tensor

from graphs.errors import TurngraphError
from graphs.feature_graph import RELATIONS
from graphs.files import written_whole
from lightning_modules.encoders import Encoder, make_encoder, restore_encoder
from lightning_modules.encoders.digest import digest, encoder_digest
from lightning_modules.knowledge.base import KnowledgeSource
from lightning_modules.layers.packing import Packing, mean_by

INDEX_FILE, RETRIEVER_FILE = "index.safetensors", "retriever.safetensors"
NEIGHBOURS, TEMPERATURE = 8, 0.05
LONGEST_TEXT, TEXTS_AT_ONCE = 64, 512
PERSON = re.compile(r"\bperson ?[xyz]\b", re.IGNORECASE)

Index = dict[str, Tensor]


class AtomicKnowledge(KnowledgeSource):
    """Finds the events nearest to a turn, and averages what people inferred from them.

    The index holds each event's embedding, and for each relation the mean embedding of its
    inferences. These are centred and scaled, so that zero stands for "nothing in particular".
    """

    def __init__(self, retriever: Encoder, index: Index | None = None) -> None:
        self.retriever, self.width = retriever.eval(), retriever.width
        self.files: list[Path] = []
        self._index = index
        self._cache: Path | None = None

    @classmethod
    def from_files(cls, path: Path | None, retriever: str) -> Self:
        """From a CSV file or a folder of them. With no path, `prepare` downloads them."""
        source = cls(make_encoder(retriever, embedding_size=2, width=2, dropout=0))
        if not len(source.retriever.tokenizer.frame.closing):
            raise TurngraphError(f"--model.retriever takes a sentence encoder, not '{retriever}'.")
        source.files = _csv_files(path) if path else []
        return source

    def prepare(self, cache: Path, download: Callable[[str], Path]) -> None:
        self._cache = cache
        if self._index is None and not self.files:
            self.files = _csv_files(download("atomic"))

    @cached_property
    def cache_key(self) -> Any:
        sources = [file.read_bytes() for file in (*self.files, Path(__file__))]
        restored = [] if self.files else list(self.index().values())
        return digest([encoder_digest(self.retriever).encode(), *sources, *restored])

    def infer(self, texts: Sequence[str], device: torch.device) -> Tensor:
        if next(self.retriever.parameters()).device != device:
            self.retriever.to(device)
        self._index = {name: each.to(device, torch.float32) for name, each in self.index().items()}
        similarity = self._embed(texts) @ self._index["events"].T
        nearest, events = similarity.topk(min(NEIGHBOURS, similarity.size(1)))
        shares = (nearest / TEMPERATURE).softmax(1)
        return torch.einsum("tn,tnrw->trw", shares, self._index["inferences"][events])

    def index(self) -> Index:
        """Made on first use, on the retriever's device, by one of the jobs that share a cache."""
        if self._index is not None:
            return self._index
        if not self.files:
            raise TurngraphError("Only the command downloads ATOMIC. Give its folder as knowledge.")
        if self._cache is None:
            self._index = self._make_index()
            return self._index
        self._cache.mkdir(parents=True, exist_ok=True)
        path = self._cache / f"atomic-{self.cache_key}.safetensors"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with written_whole(path) as draft:
                    save_file(self._make_index(), draft)
        self._index = load_file(path)
        return self._index

    @torch.no_grad()
    def _make_index(self) -> Index:
        events: dict[str, int] = {}
        phrases: dict[str, int] = {}
        pairs = [
            (
                events.setdefault(event, len(events)) * len(RELATIONS) + RELATIONS.index(relation),
                phrases.setdefault(phrase, len(phrases)),
            )
            for event, relation, phrase in read_atomic(self.files)
        ]
        cell, phrase = torch.tensor(pairs).T
        embedded = self._embed(list(phrases)).cpu()
        means = mean_by(embedded[phrase], cell, len(events) * len(RELATIONS))
        means = means.view(len(events), len(RELATIONS), self.width)
        known = means.any(2, keepdim=True)
        means = (means - means.sum(0) / known.sum(0).clamp(min=1)) * known
        means /= means.square().mean((0, 2), keepdim=True).sqrt().clamp(min=1e-6)
        return {"events": self._embed(list(events)).cpu().half(), "inferences": means.half()}

    def _embed(self, texts: Sequence[str]) -> Tensor:
        """The mean of each text's token states, at unit length."""
        tokenizer, device = self.retriever.tokenizer, next(self.retriever.parameters()).device
        frame, means = tokenizer.frame, []
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            sequences = [
                [*frame.opening, *ids[:LONGEST_TEXT], *frame.closing]
                for ids in tokenizer.encode(texts[start : start + TEXTS_AT_ONCE])
            ]
            packing = Packing([len(ids) for ids in sequences], device)
            tokens = torch.tensor([token for ids in sequences for token in ids], device=device)
            states = self.retriever(tokens, packing)
            means.append(torch.segment_reduce(states, "mean", offsets=packing.boundaries))
        return F.normalize(torch.cat(means))

    def write(self, folder: Path) -> None:
        self.retriever.save(folder)
        weights = self.retriever.state_dict()
        save_file({name: each.cpu() for name, each in weights.items()}, folder / RETRIEVER_FILE)
        index = {name: each.cpu().half() for name, each in self.index().items()}
        save_file(index, folder / INDEX_FILE)

    @classmethod
    def restore(cls, folder: Path) -> Self:
        retriever = restore_encoder(folder, dropout=0)
        retriever.load_state_dict(load_file(folder / RETRIEVER_FILE))
        return cls(retriever, load_file(folder / INDEX_FILE))


def read_atomic(files: Sequence[Path]) -> list[tuple[str, str, str]]:
    """The distinct (event, relation, inference) triples in plain words, without those of "none"."""
    triples = []
    for file in files:
        with file.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
            rows = csv.DictReader(lines, restval="")
            try:
                triples += [
                    (_plain(row["event"]), relation, _plain(phrase))
                    for row in rows
                    for relation in RELATIONS
                    for phrase in msgspec.json.decode(row[relation], type=list[str])
                ]
            except (KeyError, csv.Error, msgspec.DecodeError) as error:
                raise TurngraphError(
                    f"{file}, row {rows.line_num}: not ATOMIC's format ({error}). It needs the "
                    f"column event, and a JSON list under each of {', '.join(RELATIONS)}."
                ) from error
    if not (useful := [each for each in dict.fromkeys(triples) if each[2] not in ("", "none")]):
        raise TurngraphError(f"{files[0]} holds no inferences. Give ATOMIC's CSV files.")
    return useful


def _plain(text: str) -> str:
    return PERSON.sub("someone", text).replace("___", "something").lower().strip(" .")


def _csv_files(path: Path) -> list[Path]:
    if not (files := [path] if path.is_file() else sorted(path.glob("*.csv"))):
        raise TurngraphError(f"No CSV file at {path}. Give ATOMIC's files as --model.knowledge.")
    return files
