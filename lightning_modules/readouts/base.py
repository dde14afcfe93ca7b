"""From a task's logits to its loss, its answers and its scores."""

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn
from torch_geometric.data import Batch

from graphs.errors import unknown_name
from graphs.schema import Task
from lightning_modules.losses import Loss

Decoded = dict[str, Tensor]
PROBABILITY_DECIMALS = 4


class Readout(nn.Module, ABC):
    """What is common to all methods for one task. Its buffers are saved with the weights.

    Attributes:
        headline: The scores that a run prints beside the official one.
    """

    headline: tuple[str, ...] = ()

    def __init__(self, task: Task, scores: tuple[str, ...]) -> None:
        """`scores` names those that can be the task's official one."""
        super().__init__()
        if task.metric not in scores:
            raise unknown_name(f"metric for {task.name}", task.metric, scores)
        self.task = task

    @abstractmethod
    def loss(self, logits: Tensor, batch: Batch) -> Loss: ...

    @abstractmethod
    def decode(self, logits: Tensor) -> Decoded:
        """Tensors with a row for each of the batch's `item`s."""

    @abstractmethod
    def records(self, decoded: Decoded) -> list[dict[str, Any]]:
        """Each row as a user reads it: `predicted`, and what stands beside it."""

    @abstractmethod
    def update(self, decoded: Decoded, batch: Batch) -> None:
        """Count a batch towards the scores."""

    @abstractmethod
    def scores(self, calibrate: bool) -> dict[str, float]:
        """The scores of what was counted, on all ranks; none if it had no labels.

        With `calibrate`, first fit any threshold to it.
        """

    def exports(self, answers: list[dict[str, Any]]) -> dict[str, Any]:
        """File name to JSON content, for files to write beside the annotated test dialogues."""
        return {}

    def reset(self) -> None:
        for metric in self.children():
            metric.reset()  # type: ignore[operator]

    def named_probabilities(self, probabilities: Tensor) -> list[dict[str, float]]:
        rows = probabilities.cpu().double().round(decimals=PROBABILITY_DECIMALS).tolist()
        return [dict(zip(self.task.labels, row, strict=True)) for row in rows]
