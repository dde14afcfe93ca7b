"""The settings that decide what a run learns, as opposed to where and how it is watched."""

import inspect
import json
from typing import Any

from datamodules.base import DialogueDataModule
from datamodules.cache import content_digest
from lightning_modules.base import DialogueModule
from turngraph.provenance import code_version
from turngraph.run_folder import RunRecord

TRAINER_KEYS = ("accumulate_grad_batches", "gradient_clip_val", "gradient_clip_algorithm")


def describe_run(
    config: dict[str, Any], model: DialogueModule, data: DialogueDataModule
) -> RunRecord:
    identity, extent, corpus = _identity(config, model, data), _extent(config), data.corpus
    # Defaults are left out, so that a release that adds an option renames no folder.
    defaults = default_identity(model).items()
    chosen = {key: value for key, value in identity.items() if (key, value) not in defaults}
    digest = content_digest([{**chosen, "seed_everything": None}, extent])[:8]
    return RunRecord(
        group=f"{identity['model'].lower()}-{corpus.name}-{digest}",
        identity=identity,
        extent=extent,
        schema=model.schema,
        corpus=corpus.name,
        recipe=config["recipe"],
        at_default=[key for key in identity if key not in chosen],
        edition=corpus.edition,
        licence=corpus.licence,
        notes=corpus.notes,
        version=code_version(),
    )


def default_identity(model: DialogueModule) -> dict[str, Any]:
    """The model's part of it, had no option been given."""
    constructors = (vars(each).get("__init__") for each in reversed(type(model).mro()))
    defaults = {
        f"model.{name}": parameter.default
        for constructor in filter(inspect.isfunction, constructors)
        for name, parameter in inspect.signature(constructor).parameters.items()
        if name in model.settings and parameter.default is not parameter.empty
    }
    return _plain(defaults)


def _identity(
    config: dict[str, Any], model: DialogueModule, data: DialogueDataModule
) -> dict[str, Any]:
    """A run may be resumed only where all of this is unchanged."""
    identity = {
        "model": type(model).__name__,
        **{f"model.{name}": value for name, value in model.settings.items()},
        "tasks": [f"{task.name} ({task.metric})" for task in model.schema.tasks],
        "data content": data.digest,
        "data.batch_size": data.batch_size,
        **{key: config[key] for key in ("seed_everything", "init_from")},
        **{f"trainer.{key}": config["trainer"][key] for key in TRAINER_KEYS},
    }
    return _plain(identity)


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = json.loads(json.dumps(settings))
    return plain


def _extent(config: dict[str, Any]) -> dict[str, Any]:
    """How long and how exactly a run trains, which may change when it is resumed."""
    prefixes = ("max_epochs", "max_steps", "max_time", "limit_", "fast_dev", "precision")
    chosen = {
        key: value
        for key, value in config["trainer"].items()
        if key.startswith(prefixes) and value is not None
    }
    return {**chosen, "patience": config["patience"]}
