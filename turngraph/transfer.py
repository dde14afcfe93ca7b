"""Starting a new run from the weights of a finished one."""

import logging
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from torch import Tensor, nn

from graphs.errors import TurngraphError
from graphs.schema import Schema, Task
from lightning_modules.base import DialogueModule
from lightning_modules.model_folder import Description, ModelFolder
from turngraph.classes import import_class, options_of

# What describes the encoder, which comes whole from the finished run.
INHERITED_SETTINGS = ("encoder", "embedding_size", "hidden_size")
FITTED_STATE = "_extra_state"
log = logging.getLogger("turngraph")


def model_starting_from(run: str, section: dict[str, Any], schema: Schema) -> DialogueModule:
    """The model of a config's `model` section, with the encoder, vocabulary and weights of `run`.

    A task that both have keeps the run's labels in their order, and the data's new labels follow.
    """
    if not (saved := ModelFolder.find(Path(run).expanduser())):
        raise TurngraphError(f"--init_from {run} holds no trained model. Give a finished run.")
    source = saved.description()
    method = import_class(section["class_path"], DialogueModule)
    if source.class_path not in (f"{each.__module__}.{each.__qualname__}" for each in method.mro()):
        raise TurngraphError(
            f"--init_from {run} is a {source.class_path.rpartition('.')[2]}, not a "
            f"{method.__name__}. To take its encoder alone, use --model.encoder {run}."
        )

    asked = section.get("init_args", {})
    inherited = {
        name: source.settings[name] for name in INHERITED_SETTINGS if name in options_of(method)
    }
    for name, value in inherited.items():
        if asked.get(name, value) != value:
            log.info(f"model.{name} is {value}, as in {run}, and not {asked[name]}.")
    copies = saved.own_copies()
    tasks = _continued(source.schema, method.tasks_in(schema))
    model: DialogueModule = method.from_copies(tasks, copies, **{**asked, **inherited})
    model.hparams.update({name: source.settings[name] for name in copies})

    fresh = _inherit(model, source, saved.weights(), run)
    log.info(f"Starting from {run}. New: {'; '.join(fresh) or 'nothing'}.")
    return model


def _continued(old: Schema, new: Schema) -> Schema:
    """The new tasks, with shared tasks and labels in the places that their weights have."""
    shared, others = {}, []
    for task in new.tasks:
        if (place := _place_of(task, old)) is None:
            others.append(task)
        else:
            labels = dict.fromkeys(chain(old.tasks[place].labels, task.labels))
            shared[place] = replace(task, labels=tuple(labels))
    tasks = []
    for place in range(len(old.tasks)):
        if place in shared or others:
            tasks.append(shared.get(place) or others.pop(0))
    return Schema((*tasks, *others))


def _place_of(task: Task, schema: Schema) -> int | None:
    same = (
        n for n, old in enumerate(schema.tasks) if (old.name, old.kind) == (task.name, task.kind)
    )
    return next(same, None)


def _inherit(
    model: DialogueModule, source: Description, stored: dict[str, Tensor], run: str
) -> list[str]:
    """Copies every weight that fits, and describes what does not come from the run."""
    old_tasks, tasks = source.schema.tasks, model.schema.tasks
    places = [_place_of(task, source.schema) for task in tasks]
    notes, grew = [], False
    for task, place in zip(tasks, places, strict=True):
        if place is None:
            notes.append(f"the task {task.name}")
        elif added := task.labels[len(old_tasks[place].labels) :]:
            notes.append(f"{task.name}'s {', '.join(added)}")
            grew = True
    tasks_changed = bool(notes) or len(tasks) != len(old_tasks)

    model.set_extra_state(stored[FITTED_STATE])
    stored = _renumbered(stored, model, places, len(old_tasks))
    fresh = []
    for name, tensor in model.state_dict().items():
        if name.startswith("encoder.") or name == FITTED_STATE:
            continue
        old = stored.get(name)
        if old is None or _scores_a_new_task(name, tensor, model, places):
            fresh.append(name)
        elif old.shape == tensor.shape:
            tensor.copy_(old)
        elif not tasks_changed:
            raise _mismatch(model, source, name, run)
        elif grew and old.shape[1:] == tensor.shape[1:] and len(old) < len(tensor):
            tensor[: len(old)] = old
        else:
            fresh.append(name)
    parts = dict.fromkeys(name.rpartition(".")[0] or name for name in fresh)
    return [*notes, f"the weights of {', '.join(parts)}"] if parts else notes


def _scores_a_new_task(
    name: str, tensor: Tensor, model: DialogueModule, places: list[int | None]
) -> bool:
    """A head is known by having a row for each label, and in a list of heads by its place."""
    child, _, rest = name.partition(".")
    members = getattr(model, child)
    listed = isinstance(members, nn.ModuleList) and len(members) == len(places)
    numbers = [int(rest.partition(".")[0])] if listed else range(len(places))
    return any(
        places[number] is None and tensor.shape[:1] == (len(model.schema.tasks[number].labels),)
        for number in numbers
    )


def _renumbered(
    stored: dict[str, Tensor], model: DialogueModule, places: list[int | None], old_count: int
) -> dict[str, Tensor]:
    """Moves the members of each list that has a module per task to their task's new place."""
    for name, child in model.named_children():
        own = [key.split(".", 2) for key in stored if key.startswith(f"{name}.")]
        per_task = isinstance(child, nn.ModuleList) and len(child) == len(places) != old_count
        if per_task and len({parts[1] for parts in own}) == old_count:
            moving = {
                (int(place), rest): stored.pop(f"{name}.{place}.{rest}") for _, place, rest in own
            }
            for (place, rest), tensor in moving.items():
                if place in places:
                    stored[f"{name}.{places.index(place)}.{rest}"] = tensor
    return stored


def _mismatch(model: DialogueModule, source: Description, name: str, run: str) -> TurngraphError:
    before = [
        f"--model.{key} {value}"
        for key, value in source.settings.items()
        if model.settings.get(key, value) != value and not isinstance(value, float)
    ]
    return TurngraphError(
        f"The weights {name} of {run} have another size. That run had {', '.join(before)}: "
        f"use the same, or take its encoder alone with --model.encoder {run}."
    )
