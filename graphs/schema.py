"""What a corpus asks a model to predict. The data supplies it; the model is built from it."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from graphs.dialogue import Dialogue, Record
from graphs.errors import unknown_name

TaskKind = Literal["turn", "relation", "state"]


class Task(Record, frozen=True):  # type: ignore[misc]
    """One thing to predict.

    Attributes:
        kind: A label per turn, relations per pair, or a state per turn.
        labels: The classes, relations or slots, in a fixed order.
        metric: The name of the official score.
        neutral: The class that the `*_without_neutral` scores leave out.
        all_pairs: Every ordered pair of entities is judged, and an unlisted pair has no relation.
        conversational: Testing also scores every prefix of a dialogue (DialogRE's F1c).
    """

    name: str
    kind: TaskKind
    labels: tuple[str, ...]
    metric: str
    neutral: str | None = None
    all_pairs: bool = False
    conversational: bool = False

    @property
    def neutral_class(self) -> int | None:
        return self.labels.index(self.neutral) if self.neutral in self.labels else None

    def is_labelled_in(self, dialogue: Dialogue) -> bool:
        if self.kind == "turn":
            return any(self.name in turn.labels for turn in dialogue.turns)
        if self.kind == "state":
            return any(turn.state is not None for turn in dialogue.turns)
        if dialogue.relations is None:
            return False
        return self.all_pairs or any(pair.labels is not None for pair in dialogue.relations)


class Schema(Record, frozen=True):  # type: ignore[misc]
    tasks: tuple[Task, ...]

    def __getitem__(self, name: str) -> Task:
        for task in self.tasks:
            if task.name == name:
                return task
        raise unknown_name("task", name, (task.name for task in self.tasks))

    def select(self, names: Sequence[str]) -> Schema:
        return Schema(tuple(self[name] for name in dict.fromkeys(names)))

    def of_kind(self, kind: TaskKind) -> Schema:
        return Schema(tuple(task for task in self.tasks if task.kind == kind))

    def with_metrics(self, metrics: Mapping[str, str]) -> Schema:
        """The same tasks, those named in `metrics` with another official score."""
        changed = {name: replace(self[name], metric=metric) for name, metric in metrics.items()}
        return Schema(tuple(changed.get(task.name, task) for task in self.tasks))
