"""Encoders by name. Transformers is imported only if one of its models is asked for."""

from difflib import get_close_matches
from pathlib import Path

from graphs.errors import unknown_name
from lightning_modules.encoders.base import Encoder
from lightning_modules.encoders.words import DESCRIPTION_FILE, WordEncoder
from lightning_modules.layers.recurrent import Cell
from lightning_modules.model_folder import ModelFolder

__all__ = ["Encoder", "make_encoder", "restore_encoder"]

WORD_ENCODERS: dict[str, Cell] = {"bilstm": "lstm", "bigru": "gru"}


def make_encoder(name: str, embedding_size: int, width: int, dropout: float) -> Encoder:
    """`bilstm`, `bigru`, a finished run, or a Hugging Face name or folder.

    The sizes are those of a new word encoder; the others bring their own.
    """
    if name.lower() in WORD_ENCODERS:
        return WordEncoder(WORD_ENCODERS[name.lower()], embedding_size, width, dropout)
    if saved := ModelFolder.find(Path(name)):
        encoder = restore_encoder(saved.encoder_folder, dropout)
        encoder.load_state_dict(saved.weights(prefix="encoder."))
        return encoder
    if not Path(name).exists() and get_close_matches(name.lower(), WORD_ENCODERS, cutoff=0.75):
        raise unknown_name("encoder", name, WORD_ENCODERS)

    from lightning_modules.encoders.transformer import TransformerEncoder

    return TransformerEncoder.from_pretrained(name)


def restore_encoder(folder: Path, dropout: float) -> Encoder:
    """What `Encoder.save` wrote, with its weights yet to be loaded."""
    if (folder / DESCRIPTION_FILE).exists():
        return WordEncoder.restore(folder, dropout)

    from lightning_modules.encoders.transformer import TransformerEncoder

    return TransformerEncoder.restore(folder)
