"""Knowledge from a sequence-to-sequence model that is prompted as COMET-BART is."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from graphs.errors import TurngraphError
from graphs.feature_graph import RELATIONS
from lightning_modules.encoders.digest import digest
from lightning_modules.knowledge.base import KnowledgeSource
from lightning_modules.layers.packing import mean_by

PROMPT = "{sentence} {relation} [GEN]"
SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
SENTENCE_TOKENS, PROMPTS_AT_ONCE = 48, 128


class Seq2SeqKnowledge(KnowledgeSource):
    """The decoder's first state for each sentence and relation, averaged over a turn's sentences.

    Nothing is generated. The vectors are commonsense only if the model was trained on it.
    """

    def __init__(self, name: str) -> None:
        from transformers import AutoModel, AutoTokenizer

        from lightning_modules.encoders.transformer import quiet_transformers

        try:
            with quiet_transformers():
                self.model, report = AutoModel.from_pretrained(
                    name,
                    trust_remote_code=False,
                    attn_implementation="eager",
                    dtype=torch.float32,
                    output_loading_info=True,
                )
                self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise TurngraphError(
                f"Cannot load the knowledge '{name}'. Give atomic, a folder of ATOMIC's CSV files, "
                f"or a sequence-to-sequence model's name or folder. ({str(error).splitlines()[0]})"
            ) from error
        if not self.model.config.is_encoder_decoder:
            raise TurngraphError(f"'{name}' is no sequence-to-sequence model; give a BART or T5.")
        if report["missing_keys"]:
            missing = min(report["missing_keys"])
            raise TurngraphError(f"The files of '{name}' lack weights, such as {missing}.")
        self.width = self.model.config.hidden_size

    def infer(self, texts: Sequence[str], device: torch.device) -> Tensor:
        self.model.to(device)
        sentences = [SENTENCE_END.split(text.strip()) for text in texts]
        prompts = [
            PROMPT.format(sentence=sentence, relation=relation)
            for turn in sentences
            for sentence in map(self._shortened, turn)
            for relation in RELATIONS
        ]
        starts = range(0, len(prompts), PROMPTS_AT_ONCE)
        states = torch.cat([self._first_states(prompts[n : n + PROMPTS_AT_ONCE]) for n in starts])
        turns = torch.tensor([n for n, turn in enumerate(sentences) for _ in turn], device=device)
        means = mean_by(states.view(len(turns), -1), turns, len(texts))
        return means.view(len(texts), len(RELATIONS), self.width)

    def _shortened(self, sentence: str) -> str:
        """Cutting the whole prompt instead would lose its relation."""
        spans = self.tokenizer(
            sentence, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        return sentence[: spans[SENTENCE_TOKENS][0]] if len(spans) > SENTENCE_TOKENS else sentence

    def _first_states(self, prompts: list[str]) -> Tensor:
        inputs = self.tokenizer(prompts, padding=True, return_tensors="pt").to(self.model.device)
        ids, start = inputs["input_ids"], self.model.config.decoder_start_token_id
        output = self.model(
            input_ids=ids,
            attention_mask=inputs["attention_mask"],
            decoder_input_ids=ids.new_full((len(ids), 1), start),
            use_cache=False,
        )
        return output.last_hidden_state[:, 0]

    @cached_property
    def cache_key(self) -> Any:
        return digest(self.model.state_dict().values())

    def write(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    @classmethod
    def restore(cls, folder: Path) -> Self:
        return cls(str(folder))
