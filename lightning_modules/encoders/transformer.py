"""Any Hugging Face encoder, run without padding where its architecture allows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import tokenizers
import torch
import transformers
from torch import Tensor
from transformers import AttentionInterface, AutoConfig, AutoModel, AutoTokenizer

from graphs.errors import TurngraphError
from graphs.tokenizers import RESERVED_MARKERS, SubwordTokenizer
from lightning_modules.encoders.base import Encoder, has_bf16
from lightning_modules.encoders.fused_gelu import fuse_gelu
from lightning_modules.layers.attention import packed_attention
from lightning_modules.layers.cpu_bf16 import round_rows
from lightning_modules.layers.dropout import replace_dropout
from lightning_modules.layers.packing import Packing
from lightning_modules.layers.products import replace_linear

PACKED_ATTENTION = "turngraph_packed"
POSITIONS_AFTER_PADDING = {"camembert", "mpnet", "roberta", "xlm-roberta"}
# Architectures in which tokens meet only in attention, and positions are only embedded.
PACKABLE = {"bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"}
UNUSED_PARTS = ("pooler", "mask_emb")
UNLIMITED_POSITIONS = 2**20


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packing: Packing,
    dropout: float = 0.0,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    q, k, v = (each.squeeze(0).transpose(0, 1) for each in (query, key, value))
    return round_rows(packed_attention(q, k, v, packing, dropout, scaling)).unsqueeze(0), None


AttentionInterface.register(PACKED_ATTENTION, _attend)


class TransformerEncoder(Encoder):
    """A sequence's summary is its first token, or its last where the class token stands there."""

    tokenizer: SubwordTokenizer
    pretrained = True

    def __init__(self, model: Any, backend: tokenizers.Tokenizer) -> None:
        super().__init__()
        config = model.config
        self.packed = config.model_type in PACKABLE
        after_padding = config.model_type in POSITIONS_AFTER_PADDING
        self.first_position = config.pad_token_id + 1 if after_padding else 0
        self.has_segments = (
            getattr(config, "type_vocab_size", 0) > 1 or config.model_type == "xlnet"
        )
        positions = getattr(config, "max_position_embeddings", -1)
        longest = positions - self.first_position if positions > 0 else UNLIMITED_POSITIONS
        self.tokenizer = SubwordTokenizer(backend, longest)
        self.width, self.heads = config.hidden_size, config.num_attention_heads
        self.embedding_size = model.get_input_embeddings().embedding_dim

        if model.get_input_embeddings().num_embeddings < len(self.tokenizer) + RESERVED_MARKERS:
            model.resize_token_embeddings(
                len(self.tokenizer) + RESERVED_MARKERS, mean_resizing=False
            )
        # DDP refuses parameters that get no gradient.
        for part in UNUSED_PARTS:
            if hasattr(model, part):
                setattr(model, part, None)
        replace_dropout(model)
        if self.packed:
            replace_linear(model)
        if self.packed and getattr(config, "hidden_act", None) == "gelu":
            fuse_gelu(model)
        self.model = model.train()

    @classmethod
    def from_pretrained(cls, name: str) -> Self:
        """By hub name or folder. Code that comes with a model is never run."""
        try:
            with quiet_transformers():
                config = AutoConfig.from_pretrained(name, trust_remote_code=False)
                tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
                model, report = AutoModel.from_pretrained(
                    name, config=config, output_loading_info=True, **_model_options(config)
                )
        except (OSError, ValueError) as error:
            raise TurngraphError(
                f"Cannot load the encoder '{name}'. Give bilstm, bigru, a run folder, or the name "
                f"or folder of a Hugging Face encoder. ({str(error).splitlines()[0]})"
            ) from error
        if config.is_encoder_decoder:
            raise TurngraphError(f"'{name}' has a decoder; choose an encoder such as roberta-base.")
        if missing := [key for key in report["missing_keys"] if not key.startswith(UNUSED_PARTS)]:
            raise TurngraphError(f"The files of '{name}' lack weights, such as {missing[0]}.")
        return cls(model, tokenizer.backend_tokenizer)

    def save(self, folder: Path) -> None:
        self.model.config.save_pretrained(folder)
        self.tokenizer.backend.save(str(folder / "tokenizer.json"))

    @classmethod
    def restore(cls, folder: Path) -> Self:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        model = AutoModel.from_config(config, **_model_options(config))
        return cls(model, tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")))

    def forward(
        self,
        tokens: Tensor,
        packing: Packing,
        segments: Tensor | None = None,
        added: Tensor | None = None,
    ) -> Tensor:
        return self._last_layers(tokens, packing, segments, added, layers=1)

    def summarise_layers(self, tokens: Tensor, packing: Packing, layers: int) -> Tensor:
        states = self._last_layers(tokens, packing, None, None, layers)
        return self.summarise(states, packing).unflatten(1, (-1, self.width))

    def _last_layers(
        self,
        tokens: Tensor,
        packing: Packing,
        segments: Tensor | None,
        added: Tensor | None,
        layers: int,
    ) -> Tensor:
        """Their states side by side, [T, layers × width]."""

        def run(**inputs: Any) -> Tensor:
            if layers == 1:
                return self.model(**inputs).last_hidden_state
            _, *states = self.model(**inputs, output_hidden_states=True).hidden_states
            return torch.cat(states[-layers:], dim=2)

        embedded = self.model.get_input_embeddings()(tokens)
        inputs = {"inputs_embeds": embedded if added is None else embedded + added}
        if self.has_segments:
            inputs["token_type_ids"] = torch.zeros_like(tokens) if segments is None else segments
        if self.packed:
            inputs["position_ids"] = packing.positions + self.first_position
            row = {name: round_rows(tensor).unsqueeze(0) for name, tensor in inputs.items()}
            return run(**row, packing=packing).squeeze(0)[: packing.total]

        outputs = []
        for real, *block in zip(packing.masks, *map(packing.pad, inputs.values()), strict=True):
            mask = None if real is None else real.long()
            outputs.append(run(**dict(zip(inputs, block, strict=True)), attention_mask=mask))
        return packing.unpad(outputs)

    def summarise(self, states: Tensor, packing: Packing) -> Tensor:
        return packing.first(states) if self.tokenizer.frame.opening else packing.last(states)

    def gains_from_bf16(self, device: torch.device) -> bool:
        return has_bf16(device)


def _model_options(config: Any) -> dict[str, Any]:
    # Always named here: a config file could otherwise ask for a kernel to be downloaded and run.
    if config.model_type in PACKABLE:
        attention = PACKED_ATTENTION
    else:
        model_class = transformers.MODEL_MAPPING.get(type(config), None)
        attention = "sdpa" if getattr(model_class, "_supports_sdpa", False) else "eager"
    return {"attn_implementation": attention, "dtype": torch.float32, "trust_remote_code": False}


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hides the report that a pretraining head was left behind, which is always so here,
    and keeps progress bars out of log files."""
    verbosity = transformers.logging.get_verbosity()
    bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        if bars:
            transformers.logging.enable_progress_bar()
