"""What the user's data is labelled for: which columns are labels, and how each is spelled."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from graphs.dialogue import Dialogue
from graphs.errors import LONGEST_LIST_OF_NAMES, TurngraphError, unknown_name
from graphs.schema import Schema, Task, TaskKind
from graphs.spelling import as_typed, folded, plain_name

METRICS: dict[TaskKind, str] = {"turn": "weighted_f1", "relation": "f1", "state": "joint_accuracy"}
USUAL_TASKS = ("act", "emotion", "intent", "label", "sentiment")
# The last words of names such as `turn_id`, `StartTime` or `created_at`.
BOOKKEEPING = re.compile(
    r"id|index|no|number|turn|position|time|timestamp|date|at|start|end|duration|season|episode"
    r"|notes?|comments?|name|user|role|annotator|url|file|predicted|probabilities|unnamed"
)
FEW_VALUES = 20


def label_columns(dialogues: Iterable[Dialogue]) -> list[str]:
    """The other columns that look like labels: a few values, each used again and again."""
    values: dict[str, Counter[str]] = {}
    for dialogue in dialogues:
        for turn in dialogue.turns:
            for column, value in turn.extra.items():
                if not isinstance(value, list | dict) and (label := folded(as_typed(value))):
                    values.setdefault(column, Counter())[label] += 1
    names: dict[str, str] = {}
    for column, counts in values.items():
        last_word = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", column)[-1:] or [column]
        repeats = 1 < len(counts) <= max(FEW_VALUES, counts.total() // 4)
        if plain_name(column) in USUAL_TASKS or (
            repeats and not BOOKKEEPING.fullmatch(last_word[0].lower())
        ):
            names.setdefault(plain_name(column), column.lower())
    return sorted(names.values())


def take_labels(dialogue: Dialogue, tasks: Sequence[str]) -> None:
    """Move the columns named `tasks` from each turn's `extra` to its labels."""
    names = {plain_name(task): task for task in tasks}
    for turn in dialogue.turns:
        turn.labels = {names.get(plain_name(key), key): label for key, label in turn.labels.items()}
        for column in [column for column in turn.extra if plain_name(column) in names]:
            value = turn.extra.pop(column)
            if isinstance(value, list | dict):
                raise TurngraphError(
                    f"Dialogue '{dialogue.id}': '{column}' must be one label a turn, not {value}."
                )
            if label := as_typed(value).strip():
                turn.labels.setdefault(names[plain_name(column)], label)


def tasks_in(dialogues: Sequence[Dialogue]) -> dict[str, TaskKind]:
    """The name and kind of each task that some dialogue is labelled for."""
    names: dict[str, str] = {}
    for dialogue in dialogues:
        for turn in dialogue.turns:
            for name in turn.labels:
                names.setdefault(plain_name(name), name)
    tasks: dict[str, TaskKind] = dict.fromkeys(sorted(names.values()), "turn")
    if any(pair.labels for dialogue in dialogues for pair in dialogue.relations or ()):
        tasks["relation"] = "relation"
    if any(turn.state for dialogue in dialogues for turn in dialogue.turns):
        tasks["state"] = "state"
    return tasks


def select_tasks(dialogues: Sequence[Dialogue], names: Sequence[str]) -> dict[str, TaskKind]:
    tasks = tasks_in(dialogues)
    for name in names:
        if name not in tasks:
            columns = (key for each in dialogues for turn in each.turns for key in turn.extra)
            raise unknown_name("or empty label column", name, dict.fromkeys([*tasks, *columns]))
    return {name: tasks[name] for name in names}


def labels_of(task: Task, dialogues: Iterable[Dialogue]) -> Iterator[str]:
    """Every use of a class, relation or slot of `task`."""
    for dialogue in dialogues:
        if task.kind == "relation":
            yield from (label for pair in dialogue.relations or () for label in pair.labels or ())
        elif task.kind == "state":
            yield from (slot for turn in dialogue.turns for slot in turn.state or ())
        else:
            yield from (
                turn.labels[task.name] for turn in dialogue.turns if task.name in turn.labels
            )


def respell(task: Task, dialogues: Sequence[Dialogue]) -> None:
    """Write labels that differ only in case one way: as `task` does, or else as most do."""
    counts = Counter(labels_of(task, dialogues))
    # Among equally common spellings, lower case sorts last and wins.
    ranked = [*sorted(counts, key=lambda label: (counts[label], label)), *task.labels]
    spellings = {folded(label): label.strip() for label in ranked}

    def spelled(label: str) -> str:
        return spellings.get(folded(label), label)

    for dialogue in dialogues:
        if task.kind == "relation":
            for pair in dialogue.relations or ():
                pair.labels = pair.labels and list(dict.fromkeys(map(spelled, pair.labels)))
                pair.triggers = {spelled(label): words for label, words in pair.triggers.items()}
                pair.evidence = {spelled(label): turns for label, turns in pair.evidence.items()}
        for turn in dialogue.turns:
            if task.kind == "state" and turn.state:
                turn.state = {spelled(slot): value for slot, value in turn.state.items()}
            elif task.kind == "turn" and task.name in turn.labels:
                turn.labels[task.name] = spelled(turn.labels[task.name])


def new_task(name: str, kind: TaskKind) -> Task:
    return Task(name, kind, (), METRICS[kind])


def with_labels_from(task: Task, train: Sequence[Dialogue]) -> Task:
    """`task` with the labels that occur in train, in alphabetical order."""
    labels = tuple(sorted(set(labels_of(task, train)), key=folded))
    neutral = (label for label in labels if task.kind == "turn" and folded(label) == "neutral")
    return replace(task, labels=labels, neutral=next(neutral, None))


def unseen_label_notes(schema: Schema, splits: dict[str, list[Dialogue]]) -> Iterator[str]:
    for task in schema.tasks:
        known = set(task.labels)
        for split, dialogues in splits.items():
            unseen = Counter(label for label in labels_of(task, dialogues) if label not in known)
            if unseen:
                shown = unseen.most_common(LONGEST_LIST_OF_NAMES)
                listed = ", ".join(f"'{label}' ({count})" for label, count in shown)
                yield (
                    f"{task.name}: {split} has labels that a model does not learn from train, "
                    f"scored as missed: {listed}"
                    f"{' and more' if len(unseen) > len(shown) else ''}."
                )
