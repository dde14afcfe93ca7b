"""A model's most confident mistakes, from dialogues that hold its predictions."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any

from graphs.schema import TaskKind

MISTAKE_COLUMNS = ("dialogue", "text", "task", "gold", "predicted", "confidence")
Mistake = tuple[str, str, str, str, float]


def worst_mistakes(
    answers: Sequence[dict[str, Any]], kind: TaskKind, count: int
) -> list[list[Any]]:
    find = {"turn": _wrong_labels, "relation": _wrong_relations, "state": _wrong_slots}[kind]
    rows = ([dialogue.get("id", ""), *row] for dialogue in answers for row in find(dialogue))
    return heapq.nlargest(count, rows, key=lambda row: row[-1])


def _wrong_labels(dialogue: dict[str, Any]) -> Iterator[Mistake]:
    for turn in dialogue["turns"]:
        for task, answer in turn.get("predicted", {}).items():
            if (gold := turn.get("labels", {}).get(task, answer)) != answer:
                chance = turn.get("probabilities", {}).get(task, {}).get(answer, 0.0)
                yield turn["text"], task, gold, str(answer), chance


def _wrong_relations(dialogue: dict[str, Any]) -> Iterator[Mistake]:
    for pair in dialogue.get("relations", []):
        if "labels" in pair and (wrong := {*pair["labels"]} ^ {*pair.get("predicted", [])}):
            chances = pair.get("probabilities", {})
            miss = max(abs((label in pair["labels"]) - chances.get(label, 0.0)) for label in wrong)
            gold, predicted = (", ".join(pair.get(key, [])) for key in ("labels", "predicted"))
            yield f"{pair['subject']} -> {pair['object']}", "relation", gold, predicted, miss


def _wrong_slots(dialogue: dict[str, Any]) -> Iterator[Mistake]:
    for turn in dialogue["turns"]:
        if "state" in turn and "predicted" in turn:
            for slot in sorted({*turn["state"], *turn["predicted"]}):
                gold, answer = (turn[key].get(slot, "none") for key in ("state", "predicted"))
                if gold != answer:
                    yield turn["text"], slot, gold, answer, turn["probabilities"].get(slot, 0.0)
