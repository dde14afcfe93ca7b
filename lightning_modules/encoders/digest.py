"""Short names for weights and files, to key caches on."""

import hashlib
from collections.abc import Iterable

from torch import Tensor

from graphs.tokenizers import RESERVED_MARKERS
from lightning_modules.encoders.base import Encoder


def digest(parts: Iterable[Tensor | bytes]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part if isinstance(part, bytes) else part.cpu().contiguous().numpy().data)
    return hashed.hexdigest()[:20]


def encoder_digest(encoder: Encoder) -> str:
    """Leaves out the markers' embeddings, which start at random and which no text reaches."""
    words = len(encoder.tokenizer)
    return digest(
        weights[:words] if weights.shape[:1] == (words + RESERVED_MARKERS,) else weights
        for weights in encoder.state_dict().values()
    )
