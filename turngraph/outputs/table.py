"""Predictions as CSV: the input's own rows and columns, then the answers."""

import csv
import heapq
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec

from graphs.schema import Schema
from graphs.spelling import as_typed
from turngraph.outputs.lines import Answered, as_json

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?")
PAIR_COLUMNS = ("dialogue_id", "subject", "object")

Cells = dict[str, Any]


def write_table(file: IO[str], answered: Iterable[Answered], schema: Schema) -> None:
    """A row per turn or, for relations, per pair."""
    task = schema.tasks[0]
    by_pair = task.kind == "relation"
    rows = _pair_rows(answered, task.name) if by_pair else _turn_rows(answered, schema)
    given: Cells = dict.fromkeys(PAIR_COLUMNS if by_pair else ())
    added: Cells = {}
    # The header is known only after the last row, so the rows wait on disk.
    with tempfile.TemporaryFile() as waiting:
        for own, answers in rows:
            given |= own
            added |= answers
            waiting.write(msgspec.json.encode(own | answers) + b"\n")
        columns = [*(name for name in given if name not in added), *added]
        writer = csv.writer(file)
        writer.writerow(map(inert, columns))
        waiting.seek(0)
        for row in map(msgspec.json.decode, waiting):
            writer.writerow([inert(row.get(name)) for name in columns])


def inert(value: Any) -> str:
    """A cell's text, with an apostrophe before anything that a spreadsheet would calculate."""
    text = as_json(value) if isinstance(value, list | dict) else as_typed(value)
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def _turn_rows(answered: Iterable[Answered], schema: Schema) -> Iterator[tuple[Cells, Cells]]:
    """In the input's order, even where its dialogues are interleaved or their turns unsorted."""
    early: list[tuple[int, Cells, Cells]] = []
    start = -1
    for found, record in answered:
        # Dialogues come in the order of their first rows, and each file counts from 0.
        before, start = start, min((position for position, _ in found.rows), default=-1)
        while early and (start <= before or early[0][0] < start):
            yield heapq.heappop(early)[1:]
        for at, turn in enumerate(record["turns"]):
            if found.rows:
                heapq.heappush(early, (*found.rows[at], _answers(turn, schema)))
            else:
                yield _cells(record, turn), _answers(turn, schema)
    yield from (row[1:] for row in sorted(early))


def _cells(record: Cells, turn: Cells) -> Cells:
    own = {"dialogue_id": record["id"], "speaker": turn.get("speaker"), "text": turn["text"]}
    state = {"state": turn["state"]} if "state" in turn else {}
    others = record.get("extra", {}) | turn.get("extra", {})
    return _beside(own | turn.get("labels", {}) | state, others)


def _beside(own: Cells, others: Cells) -> Cells:
    return own | {f"extra_{name}" if name in own else name: cell for name, cell in others.items()}


def _answers(turn: Cells, schema: Schema) -> Cells:
    cells: Cells = {}
    for task in schema.tasks:
        predicted, probability = turn.get("predicted"), turn.get("probabilities")
        if task.kind == "turn":
            predicted = turn["predicted"][task.name]
            probability = (probability or {}).get(task.name, {}).get(predicted)
        cells |= {f"predicted_{task.name}": predicted, f"probability_{task.name}": probability}
    return cells


def _pair_rows(answered: Iterable[Answered], task: str) -> Iterator[tuple[Cells, Cells]]:
    for _, record in answered:
        for pair in record.get("relations", []):
            own = dict(
                zip(PAIR_COLUMNS, (record["id"], pair["subject"], pair["object"]), strict=True)
            )
            own |= {task: "; ".join(pair["labels"])} if "labels" in pair else {}
            chances = (str(pair["probabilities"][label]) for label in pair["predicted"])
            answers: Cells = {
                f"predicted_{task}": "; ".join(pair["predicted"]),
                f"probability_{task}": "; ".join(chances),
            }
            if "predicted_evidence" in pair:
                answers["predicted_evidence"] = pair["predicted_evidence"] or None
            yield _beside(own, record.get("extra", {}) | pair.get("extra", {})), answers
