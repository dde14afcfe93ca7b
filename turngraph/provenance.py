"""Which code and which hardware a run used."""

import hashlib
import platform
from importlib import metadata
from pathlib import Path

import pytorch_lightning as pl
import torch

PACKAGES = ("datamodules", "graphs", "lightning_modules", "turngraph")


def code_version() -> str:
    """The release, and a hash of the source, which also tells edited checkouts apart."""
    root = Path(__file__).parents[1]
    files = sorted(file for package in PACKAGES for file in (root / package).rglob("*.py"))
    source = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]
    release = next((each.version for each in metadata.distributions(name="turngraph")), "source")
    return f"{release}+{source}"


def hardware(trainer: pl.Trainer) -> str:
    device = trainer.strategy.root_device
    if device.type == "cuda":
        return f"{trainer.world_size} x {torch.cuda.get_device_name(device)}"
    threads = trainer.world_size * torch.get_num_threads()
    return f"{platform.machine()} {device.type.upper()}, {threads} thread(s)"
