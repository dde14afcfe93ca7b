"""JSON values as byte tensors, so that they travel inside a state dict and a safetensors file."""

from typing import Any

import msgspec
import torch
from torch import Tensor


def to_tensor(value: Any) -> Tensor:
    return torch.frombuffer(bytearray(msgspec.json.encode(value)), dtype=torch.uint8)


def from_tensor(tensor: Tensor) -> Any:
    return msgspec.json.decode(tensor.cpu().numpy().tobytes())
