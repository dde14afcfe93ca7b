"""A model's most confident mistakes, from dialogues that hold its predictions."""

import heapq
from collections.abc import Iterator, Sequence
from typing import Any

MISTAKE_COLUMNS = ("dialogue", "text", "task", "gold", "predicted", "confidence")


def worst_mistakes(answers: Sequence[dict[str, Any]], count: int) -> list[list[Any]]:
    rows = ([dialogue.get("id", ""), *row] for dialogue in answers for row in _mistakes(dialogue))
    return heapq.nlargest(count, rows, key=lambda row: row[-1])


def _mistakes(dialogue: dict[str, Any]) -> Iterator[tuple[str, str, str, str, float]]:
    for turn in dialogue["turns"]:
        predicted, chances = turn.get("predicted", {}), turn.get("probabilities", {})
        if "state" in turn and "predicted" in turn and "labels" not in turn:
            for slot in sorted({*predicted, *turn["state"]}):
                if (gold := turn["state"].get(slot, "none")) != predicted.get(slot, "none"):
                    yield turn["text"], slot, gold, predicted.get(slot, "none"), 1.0
        for task, gold in turn.get("labels", {}).items():
            if (answer := predicted.get(task, gold)) != gold:
                yield turn["text"], task, gold, answer, chances[task][answer]
    for pair in dialogue.get("relations", []):
        if "labels" in pair and (
            wrong := {*pair["labels"]} ^ {*pair.get("predicted", pair["labels"])}
        ):
            chances = pair.get("probabilities", {})
            miss = max(abs((label in pair["labels"]) - chances.get(label, 0)) for label in wrong)
            text = f"{pair['subject']} -> {pair['object']}"
            yield text, "relation", ", ".join(pair["labels"]), ", ".join(pair["predicted"]), miss
