"""FSDP: each rank holds a slice of every weight. Without it, these functions change nothing."""

import math
from collections.abc import Mapping

import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FSDPModule, fully_shard
from torch.distributed.tensor import DTensor, Shard, distribute_tensor


def shard(model: nn.Module, mesh: DeviceMesh) -> None:
    """Transformer layers are gathered one at a time; all else stays gathered for a whole step."""
    if isinstance(model, FSDPModule):
        return
    layers = {
        name for part in model.modules() for name in getattr(part, "_no_split_modules", None) or ()
    }
    for part in list(model.modules()):
        # Encoders call their word embeddings directly, so those belong with the rest.
        if type(part).__name__ in layers and not any(
            isinstance(each, nn.Embedding) for each in part.modules()
        ):
            fully_shard(part, mesh=mesh)
    fully_shard(model, mesh=mesh, reshard_after_forward=False)


def original_class(model: nn.Module) -> type:
    """Sharding gives a module a class of FSDP's own making."""
    return next(each for each in type(model).mro() if not issubclass(each, FSDPModule))


def own_shard(tensor: Tensor) -> Tensor:
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def whole(tensor: Tensor) -> Tensor:
    """A copy on the CPU. All ranks must call it."""
    if isinstance(tensor, DTensor):
        tensor = _all_rows(tensor) if tensor.placements == (Shard(0),) else tensor.full_tensor()
    return tensor.to("cpu", copy=True)


def _all_rows(tensor: DTensor) -> Tensor:
    """`full_tensor` without its coalesced gather, which can crash a CPU rank: two of Gloo's
    threads store that operation's long name with no lock, and may free one string twice."""
    mesh, own = tensor.device_mesh, tensor.to_local().detach()
    blocks = own.new_zeros(mesh.size(), math.ceil(len(tensor) / mesh.size()), *own.shape[1:])
    padded = blocks[0].clone()
    padded[: len(own)] = own
    dist.all_gather(list(blocks), padded, mesh.get_group())
    return blocks.flatten(0, 1)[: len(tensor)]


def sharded_like(example: Tensor | None, tensor: Tensor) -> Tensor:
    if isinstance(example, DTensor):
        return distribute_tensor(tensor, example.device_mesh, example.placements)
    return tensor


def whole_weights(model: nn.Module) -> dict[str, Tensor]:
    return {name: whole(tensor) for name, tensor in model.state_dict().items()}


def load_whole_weights(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    present = model.state_dict()
    model.load_state_dict(
        {name: sharded_like(present.get(name), each) for name, each in weights.items()}
    )
