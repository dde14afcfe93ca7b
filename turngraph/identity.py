"""The settings that decide what a run learns, as opposed to where and how it is watched."""

import json
from pathlib import Path
from typing import Any

from datamodules.base import DialogueDataModule
from datamodules.cache import content_digest
from lightning_modules.base import DialogueModule

TRAINER_KEYS = ("accumulate_grad_batches", "gradient_clip_val", "gradient_clip_algorithm")


def run_identity(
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
    plain: dict[str, Any] = json.loads(json.dumps(identity))
    return plain


def default_run_folder(config: dict[str, Any], identity: dict[str, Any], corpus: str) -> Path:
    """Named after the settings, so all ranks agree on it and the same command resumes it."""
    extent = {
        key: value
        for key, value in config["trainer"].items()
        if key.startswith(("max_epochs", "max_steps", "limit_", "fast_dev", "precision"))
    }
    digest = content_digest([identity, extent, config["patience"]])[:8]
    return Path("runs") / f"{identity['model'].lower()}-{corpus}-{digest}"
