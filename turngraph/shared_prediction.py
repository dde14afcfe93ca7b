"""Labelling one stream of dialogues on several devices."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import torch
import torch.distributed as dist
from lightning_fabric import Fabric
from lightning_fabric.utilities.exceptions import MisconfigurationException

from graphs.dialogue import Dialogue
from graphs.errors import TurngraphError
from lightning_modules.base import DialogueModule

# For each rank. More makes fuller batches; fewer holds less in memory.
DIALOGUES_A_ROUND = 1024


def start_ranks(device: torch.device, devices: int, nodes: int) -> Fabric:
    """Lightning starts the other processes, or joins those that Slurm or torchrun started."""
    try:
        fabric = Fabric(accelerator=device.type, strategy="ddp", devices=devices, num_nodes=nodes)
        fabric.launch()
    except (MisconfigurationException, ValueError) as error:
        raise TurngraphError(f"--devices and --nodes do not work here: {error}") from error
    return fabric


def stream_on_all_ranks(
    model: DialogueModule, dialogues: Iterable[Dialogue], batch_size: int | None
) -> Iterator[dict[str, Any]]:
    """Every rank reads all dialogues, labels its share, and gets all the answers in order."""
    rank, ranks, remaining = dist.get_rank(), dist.get_world_size(), iter(dialogues)
    while dealt := list(islice(remaining, DIALOGUES_A_ROUND * ranks)):
        own: list[dict[str, Any]] | str
        try:
            own = model.predict(dealt[rank::ranks], batch_size)
        except TurngraphError as error:
            # The other ranks would wait for this one, and then fail with no word of the cause.
            own = str(error)
        shares: list[Any] = [None] * ranks
        dist.all_gather_object(shares, own)
        if refusals := [share for share in shares if isinstance(share, str)]:
            raise TurngraphError(refusals[0])
        yield from (shares[place % ranks][place // ranks] for place in range(len(dealt)))
