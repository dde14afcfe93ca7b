"""A paired bootstrap between two systems, over the dialogues of their shared test split."""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from graphs.schema import Task
from lightning_modules.metrics.turn import scores_from_confusion
from turngraph.reporting.systems import FinishedRun, System

RESAMPLES = 2000
Answer = dict[str, Any]


class Difference(NamedTuple):
    """In the mean score over seeds, with its 95% interval and two-sided p-value."""

    estimate: float
    low: float
    high: float
    p_value: float


def paired_bootstrap(first: System, second: System, task: Task) -> Difference | None:
    """`second` minus `first`, on the same draws of dialogues; the seeds are held fixed.

    `None` where a run's predictions are missing or do not give its stored score.
    """
    means = []
    for system in (first, second):
        scores = [_resampled_scores(run, task) for run in system.runs.values()]
        if any(each is None for each in scores):
            return None
        means.append(np.mean(np.array(scores), axis=0))
    estimate, *draws = means[1] - means[0]
    low, high = np.quantile(draws, [0.025, 0.975])
    as_extreme = np.sum(np.abs(np.array(draws) - estimate) >= abs(estimate))
    return Difference(estimate, low, high, (1 + as_extreme) / (1 + RESAMPLES))


def _resampled_scores(run: FinishedRun, task: Task) -> np.ndarray | None:
    """The score on the whole split, then on each draw."""
    if not run.folder.predictions.exists():
        return None
    count, score = _scorer(run.record.schema[task.name])
    lines = run.folder.predictions.read_bytes().splitlines()
    counts = np.array([count(json.loads(line)) for line in lines], dtype=float)
    size = len(counts)
    draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), RESAMPLES)
    scores = np.array([score(totals) for totals in np.vstack([np.ones(size), draws]) @ counts])
    stored = run.scores.get(f"test/{task.name}/score", math.nan)
    return scores if math.isclose(scores[0], stored, abs_tol=1e-6) else None


def _scorer(task: Task) -> tuple[Callable[[Answer], Any], Callable[[np.ndarray], float]]:
    """What to count in one dialogue, and the score that sums of such counts give."""
    if task.kind == "relation":
        return _fact_counts, lambda totals: 2 * totals[0] / max(totals[1], 1)
    if task.kind == "state":
        return lambda each: _state_counts(each, task), lambda totals: totals[0] / max(totals[1], 1)

    def score(totals: np.ndarray) -> float:
        confusion = torch.from_numpy(totals).view(len(task.labels) + 1, -1)
        return scores_from_confusion(confusion, task.neutral_class)[task.metric].item()

    return lambda each: _confusion(each, task).ravel(), score


def _confusion(dialogue: Answer, task: Task) -> np.ndarray:
    ids = {label: number for number, label in enumerate(task.labels)}
    confusion = np.zeros((len(ids) + 1,) * 2)
    for turn in dialogue["turns"]:
        if task.name in turn.get("labels", {}) and "predicted" in turn:
            confusion[
                ids.get(turn["labels"][task.name], -1), ids[turn["predicted"][task.name]]
            ] += 1
    return confusion


def _fact_counts(dialogue: Answer) -> tuple[int, int]:
    """The correct relations; the predicted and the gold ones together."""
    pairs = [
        ({*pair["labels"]}, {*pair.get("predicted", [])})
        for pair in dialogue.get("relations", [])
        if "labels" in pair
    ]
    return sum(len(a & b) for a, b in pairs), sum(len(a) + len(b) for a, b in pairs)


def _state_counts(dialogue: Answer, task: Task) -> tuple[int, int]:
    """The turns whose whole state is right; all tracked turns."""
    right = [
        turn["predicted"]
        == {
            slot: value
            for slot, value in turn["state"].items()
            if slot in task.labels and value != "none"
        }
        for turn in dialogue["turns"]
        if "state" in turn and "predicted" in turn
    ]
    return sum(right), len(right)
