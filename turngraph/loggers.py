"""CSV logs always, and Weights & Biases on request."""

from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from datamodules.cache import content_digest
from turngraph.run_folder import RunFolder


def make_loggers(folder: RunFolder, config: dict[str, Any]) -> list[Logger]:
    """Each start of a run writes its own `logs/version_N/metrics.csv`."""
    loggers: list[Logger] = [CSVLogger(folder.path, name="logs")]
    if config["wandb"]["project"]:
        loggers.append(
            WandbLogger(
                name=folder.path.name,
                save_dir=folder.path,
                id=content_digest(str(folder.path.resolve())),
                config=config,
                **config["wandb"],
            )
        )
    return loggers
