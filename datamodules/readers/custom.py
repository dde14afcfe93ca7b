"""The user's own dialogues: one file, or a folder with a file for each split."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from datamodules.archives import find_files
from datamodules.corpus import SPLITS, Corpus
from datamodules.files import File
from datamodules.readers import custom_tasks
from datamodules.readers.user_files import JSON_SUFFIXES, TABLE_SUFFIXES, Found, read_file
from datamodules.splits import SPLIT_NAMES, hold_out, split_in_name, with_val
from datamodules.writer import SCHEMA_FILE
from graphs.dialogue import Dialogue
from graphs.errors import TurngraphError
from graphs.records import Layout
from graphs.schema import Schema, Task

FILES = rf"[^/]+({'|'.join(map(re.escape, JSON_SUFFIXES + TABLE_SUFFIXES))})"


def stream_dialogues(
    path: str | Path,
    *,
    schema: Schema | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Iterator[Dialogue]:
    """The dialogues at `path` in input order, labelled or not, with other columns in `extra`.

    With a model's `schema`, the columns named after its tasks become labels, in its spelling.
    """
    return (found.dialogue for found in stream_input(path, schema, columns, encoding))


def stream_input(
    path: str | Path,
    schema: Schema | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> Iterator[Found]:
    """What `stream_dialogues` gives, each with the rows that it was made from."""
    layout = Layout(columns, for_prediction=True)
    for file in _find(Path(path).expanduser(), encoding)[0]:
        for found in read_file(file, layout):
            if schema:
                custom_tasks.take_labels(found.dialogue, _turn_task_names(schema.tasks))
                for task in schema.tasks:
                    custom_tasks.respell(task, [found.dialogue])
            yield found


def read(
    path: Path,
    *,
    labels: Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    schema: Schema | None = None,
    default_split: str | None = None,
    split_seed: int = 0,
    as_released: bool = False,
) -> Corpus:
    """Read the user's data as a corpus. `CustomDataModule` describes the common options.

    Args:
        schema: A trained model's tasks and labels, used in place of any found in the data.
        default_split: Where dialogues go that have no split, in place of a seeded split.
        as_released: For looking rather than training: labels and a val split are not required.
    """
    files, described = _find(path, encoding)
    corpus = described or Corpus("custom", Schema(()), {})
    given = _read_splits(path, files, Layout(columns), corpus.notes)
    dialogues = [dialogue for part in given.values() for dialogue in part]
    tasks = _tasks(dialogues, labels, schema or corpus.schema, corpus.notes)
    if not tasks and not as_released:
        raise TurngraphError(
            f"Found no labels in {path}. Name the label columns: --data.labels '[act,sentiment]'."
        )

    def is_labelled(dialogue: Dialogue) -> bool:
        return not tasks or any(task.is_labelled_in(dialogue) for task in tasks)

    if as_released and len(files) == 1:
        default_split = default_split or SPLIT_NAMES.get(files[0].path.stem.lower())
    if list(given) == [None] and not default_split:
        splits = hold_out(dialogues, ["val", "test"], split_seed, is_labelled)
        corpus.notes.append(
            "No split is given: a tenth of the dialogues each is drawn for val and for test "
            f"(split_seed {split_seed})."
        )
    else:
        splits = {}
        for split, part in given.items():
            splits.setdefault(split or default_split or "train", []).extend(part)
    if not as_released:
        splits = with_val(splits, corpus.notes, split_seed, is_labelled)
    corpus.splits = {split: splits[split] for split in SPLITS if split in splits}

    train = splits.get("train", dialogues)
    tasks = [task if task.labels else custom_tasks.with_labels_from(task, train) for task in tasks]
    if not as_released and (empty := [task.name for task in tasks if not task.labels]):
        raise TurngraphError(
            f"{path}: no dialogue in train is labelled for '{empty[0]}'. Label some, or leave "
            "it out of --data.labels."
        )
    corpus.schema = Schema(tuple(tasks))
    corpus.notes += custom_tasks.unseen_label_notes(corpus.schema, corpus.splits)
    return corpus


def _find(path: Path, encoding: str | None) -> tuple[list[File], Corpus | None]:
    """The data files, and the description that `convert` leaves beside them."""
    found = find_files(path, FILES, "a JSON Lines, JSON, CSV, TSV or XLSX file")
    descriptions = [file for file in found if file.path.name == SCHEMA_FILE]
    files = [replace(file, encoding=encoding) for file in found if file not in descriptions]
    if not files:
        raise TurngraphError(f"{path} has only {SCHEMA_FILE}. Give the folder with the dialogues.")
    return files, descriptions[0].json(Corpus) if descriptions else None


def _read_splits(
    path: Path, files: list[File], layout: Layout, notes: list[str]
) -> dict[str | None, list[Dialogue]]:
    groups: dict[str | None, list[File]] = {}
    for file in files:
        groups.setdefault(_split_of(file, path), []).append(file)
    if len(groups) > 1 and (unnamed := groups.pop(None, None)):
        notes.append(f"Not read, as their names give no split: {_names(unnamed, path)}.")
    splits: dict[str | None, list[Dialogue]] = {}
    for split, group in groups.items():
        if len(group) > 1:
            _check_are_parts(group, split, path)
            notes.append(f"Read together: {_names(group, path)}.")
        for file in group:
            for found in read_file(file, layout):
                splits.setdefault(found.split or split, []).append(found.dialogue)
    return splits


def _split_of(file: File, path: Path) -> str | None:
    if path not in file.path.parents:  # Given alone, a file is all the data, whatever its name.
        return None
    return split_in_name(file.path.name) or _split_of_folder(file, path)


def _split_of_folder(file: File, path: Path) -> str | None:
    return None if file.path.parent == path else SPLIT_NAMES.get(file.path.parent.name.lower())


def _check_are_parts(files: list[File], split: str | None, path: Path) -> None:
    """`train_1.csv` and `train_2.csv` add up; `train.csv` and `train_old.csv` probably do not."""
    stems = {file.path.stem for file in files}
    numbered = len({re.sub(r"\d+", "0", stem) for stem in stems}) == 1
    in_own_folder = all(_split_of_folder(file, path) for file in files)
    if len(stems) < len(files) or not (split is None or numbered or in_own_folder):
        raise TurngraphError(
            f"{path} has several files that may be the same data: {_names(files, path)}. "
            "Keep one, or number them if they are parts."
        )


def _names(files: list[File], path: Path) -> str:
    names = [str(file.path.relative_to(path)) for file in files]
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def _turn_task_names(tasks: Sequence[Task]) -> list[str]:
    return [task.name for task in tasks if task.kind == "turn"]


def _tasks(
    dialogues: list[Dialogue], labels: Sequence[str] | None, known: Schema, notes: list[str]
) -> list[Task]:
    """Settle the tasks, and put each dialogue's labels under their names in one spelling."""
    described = {task.name: task for task in known.tasks}
    names = list(labels or described or custom_tasks.tasks_in(dialogues))
    if not names and (names := custom_tasks.label_columns(dialogues)):
        notes.append(f"Taken as labels: {', '.join(names)}. Set `labels` to choose other columns.")
    for dialogue in dialogues:
        custom_tasks.take_labels(dialogue, names)
    kinds = custom_tasks.select_tasks(dialogues, [name for name in names if name not in described])
    tasks = [
        described.get(name) or custom_tasks.new_task(name, kinds[name])
        for name in dict.fromkeys(names)
    ]
    for task in tasks:
        custom_tasks.respell(task, dialogues)
    return tasks
