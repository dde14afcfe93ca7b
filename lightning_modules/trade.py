"""TRADE: Transferable Multi-Domain State Generator for Task-Oriented Dialogue Systems
(Wu, Madotto, Hosseini-Asl, Xiong, Socher and Fung, ACL 2019)."""

from collections.abc import Iterator
from typing import Any, Literal, cast

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphs.errors import TurngraphError
from graphs.schema import Schema, Task
from graphs.state_graph import POINTER, StateGraphBuilder
from graphs.state_text import Spelling
from graphs.tokenizers import WordTokenizer
from lightning_modules.base import DialogueModule, Output
from lightning_modules.encoders.words import WordEncoder
from lightning_modules.explanation import Reason
from lightning_modules.layers.dropout import Dropout
from lightning_modules.layers.packing import Packing
from lightning_modules.layers.pointer_generator import (
    Attention,
    Histories,
    Lexicon,
    PointerGenerator,
    Rows,
)
from lightning_modules.layers.relational import RelationalConvolution
from lightning_modules.losses import Loss
from lightning_modules.plateau import HalveOnPlateau
from lightning_modules.readouts import Decoded
from lightning_modules.readouts.state import StateReadout
from lightning_modules.retention import ElasticWeights, EpisodicMemory
from lightning_modules.settings import POSITIVE, SHARE, require

GATES = 3


class TRADE(DialogueModule):
    """Writes the value of every slot after a turn, with one decoder that all slots share.

    For a turn with L words of history, J slots, and d the `embedding_size`:

        H, h = encoder(history)               [L, d], [d]
        w_j  = domain_j + name_j              [J, d]
        h_j  = GRU(w_j, h)
        c_j  = softmax(H h_j) H
        G_j  = softmax(Linear(c_j))           pointer, dontcare or none

    Where the gate says pointer, the `PointerGenerator` goes on from h_j to write the value.

    Args:
        spelling: `multiwoz` normalises text and values as the paper does; `plain` lower-cases.
        history_turns: How many of the latest turns to read; null for all.
        max_value_words: The longest value to write.
        embedding_scale: The deviation of new word, domain and slot-name vectors.
        word_dropout: The share of history words that a word encoder reads as unknown in training.
        teacher_forcing: The share of steps that feed back gold words, and not the model's own.
        gate_weight: Of the gate's loss.
        value_weight: Of the values' loss.
        gated_values: Train the decoder to write `none` and `dontcare` too, as the paper does.
        gate_sees_slot: Not in the paper: the gate also reads h_j and w_j, through a hidden layer.
        slot_messages: Not in the paper: related slots exchange messages before the gate.
        halve_on_plateau: Halve the learning rate when val stops improving.
        retention: How a run from --init_from keeps the domains outside --data.domains.
        ewc_weight: EWC's λ.
        ewc_turns: The old turns on which EWC measures how much each weight matters.
        gem_fraction: The share of old dialogues that GEM remembers.
        gem_turns: How many remembered turns GEM consults in each step.
    """

    kinds = ("state",)
    builder: StateGraphBuilder
    slot_domain: Tensor
    slot_name: Tensor

    def __init__(
        self,
        schema: Schema,
        spelling: Spelling = "plain",
        history_turns: int | None = None,
        max_value_words: int = 10,
        embedding_scale: float = 0.3,
        word_dropout: float = 0.1,
        teacher_forcing: float = 1.0,
        gate_weight: float = 1.0,
        value_weight: float = 1.0,
        gated_values: bool = True,
        gate_sees_slot: bool = False,
        slot_messages: bool = False,
        halve_on_plateau: bool = False,
        retention: Literal["naive", "ewc", "gem"] = "naive",
        ewc_weight: float = 1000.0,
        ewc_turns: int = 10_000,
        gem_fraction: float = 0.01,
        gem_turns: int = 64,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, **kwargs)
        _check(self.settings)
        builder, encoder = self.builder, self.encoder
        self.task, width = self.schema.tasks[0].name, encoder.embedding_size
        if isinstance(encoder, WordEncoder):
            encoder.embedding_scale = embedding_scale
        else:
            width = self.hparams["embedding_size"]
            self.value_words = nn.Embedding(0, width)
        # The paper adds the two directions, each as wide as the embeddings.
        adds = builder.reads_words and encoder.width == 2 * width
        self.project = None if adds else nn.Linear(encoder.width, width)

        self.domains = self._table("slot_domain", builder.slot_domains, width)
        self.names = self._table("slot_name", builder.slot_names, width)
        self.dropout = Dropout(self.hparams["dropout"])
        self.generator = PointerGenerator(width)
        self.gate = nn.Linear(width, GATES)
        self.gate_layer = nn.Linear(4 * width, width) if gate_sees_slot else None
        self.messages = None
        if slot_messages:
            self.messages = RelationalConvolution(width, len(builder.edge_kinds))
            nn.init.zeros_(self.messages.linear.weight)
        self.elastic = ElasticWeights(ewc_weight, ewc_turns) if retention == "ewc" else None

    def make_builder(self) -> StateGraphBuilder:
        return StateGraphBuilder(
            self.hparams["spelling"],
            self.hparams["history_turns"],
            gated_values=self.hparams["gated_values"],
            slot_edges=self.hparams["slot_messages"],
            **self.builder_settings(),
        )

    def make_readout(self, task: Task) -> StateReadout:
        return StateReadout(task, self.builder)

    def forward(self, batch: Batch) -> Output:
        """Every slot's first step, which decides its gate."""
        history, summary = self.encode(batch)
        turns, slots = batch.y.shape
        names = self.domains(self.slot_domain) + self.names(self.slot_name)
        # Only dropout makes the first inputs differ between turns.
        names = self.dropout(names.repeat(turns if self.training else 1, 1, 1))
        first = self.generator.start(names, summary)
        inputs = first.input
        context = Attention(first.state, first.owner, self._histories(batch, history)).context
        if self.messages is not None:
            heard = self.messages(context + inputs, batch.edge_index, batch.edge_type)
            context = context + heard.tanh()
        if self.gate_layer is not None:
            seen = torch.cat([context, first.state, inputs, context * inputs], dim=1)
            context = context + self.gate_layer(seen).relu()
        gates = self.gate(context).view(turns, slots, GATES)
        return Output(
            {self.task: gates}, {"history": history, "inputs": inputs, "states": first.state}
        )

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """H for the words of all histories, and each history's summary h."""
        tokens, packing = batch.tokens, Packing(batch.token_count, self.device)
        if self.builder.reads_words:
            if self.training:
                dropped = torch.rand(len(tokens), device=self.device) < self.hparams["word_dropout"]
                tokens = tokens.masked_fill(dropped, WordTokenizer.UNKNOWN)
            states = self.encoder(tokens, packing)
            half = self.encoder.width // 2
            summary = torch.cat(
                [packing.last(states)[:, :half], packing.first(states)[:, half:]], 1
            )
        else:
            states = self.encoder(tokens, packing)
            summary = self.encoder.summarise(states, packing)
            states = states.index_select(0, batch.word_token)
        merge = _add_halves if self.project is None else self.project
        return merge(states), merge(summary)

    def task_losses(self, batch: Batch, output: Output) -> dict[str, Loss]:
        gate = self.readouts[self.task].loss(output.logits[self.task], batch)
        forced = not self.training or bool(torch.rand(()) < self.hparams["teacher_forcing"])
        likelihoods = self.generator.log_likelihood(
            *self._decoder_start(batch, output),
            batch.value_words,
            batch.value_count.numpy(),
            forced,
        )
        return {
            "gate": Loss(gate.total, gate.count, self.hparams["gate_weight"]),
            "value": Loss.over(-likelihoods, weight=self.hparams["value_weight"]),
        }

    def losses(self, batch: Batch, output: Output) -> dict[str, Loss]:
        terms = self.task_losses(batch, output)
        if self.elastic and self.elastic.tensors:
            terms["ewc"] = self.elastic.penalty(self)
        return terms

    def decode(self, batch: Batch, output: Output) -> dict[str, Decoded]:
        """Gates first: only the slots that need a value are decoded, each until it ends."""
        readout = cast(StateReadout, self.readouts[self.task])
        decoded = readout.decode(output.logits[self.task])
        pointing = np.flatnonzero(decoded["gates"].cpu().numpy() == POINTER)
        first, histories, lexicon = self._decoder_start(batch, output)
        most = self.hparams["max_value_words"]
        values = np.full((len(first.owner), most), lexicon.end)
        steps = self.generator.write(first.select(pointing), histories, lexicon, most)
        for step, (rows, words) in enumerate(steps):
            values[pointing[rows], step] = words
        by_slot = torch.from_numpy(values).to(self.device).view(*batch.y.shape, most)
        return {self.task: readout.with_values(decoded, by_slot, batch)}

    def explain(self, batch: Batch) -> Iterator[Reason]:
        """For each slot that is written, the probability of copying each word as its first."""
        output = self(batch)
        first, histories, lexicon = self._decoder_start(batch, output)
        attention, switch = self.generator.attend(first, histories)
        copied = switch.new_zeros(len(switch), len(lexicon.table) + histories.spare_words)
        attention.add_weights(copied, (-switch).sigmoid())
        said, spare = batch.words.unique(), bytes(batch.spare.tolist()).decode().split()
        words = [self.builder.word(number, spare) for number in said.tolist()]
        gates = output.logits[self.task][0].argmax(1).tolist()
        for slot, gate, weights in zip(self.builder.slots, gates, copied[:, said], strict=True):
            if gate == POINTER:
                yield Reason(int(batch.item), f"Copy weights for {slot}", weights, words)

    def _histories(self, batch: Batch, vectors: Tensor) -> Histories:
        # A spare word takes two bytes at least, its space included.
        spare_words = (int(batch.spare_count.max()) + 1) // 2
        return Histories(vectors, batch.words, Packing(batch.word_count, self.device), spare_words)

    def _decoder_start(self, batch: Batch, output: Output) -> tuple[Rows, Histories, Lexicon]:
        features, (turns, slots) = output.features, batch.y.shape
        first = Rows(features["inputs"], features["states"], np.arange(turns).repeat(slots))
        encoder = self.encoder
        table = encoder.embedding if isinstance(encoder, WordEncoder) else self.value_words

        def embed(words: Tensor) -> Tensor:
            words = words.masked_fill(words >= table.num_embeddings, WordTokenizer.UNKNOWN)
            return table(encoder.hide_rare(words) if isinstance(encoder, WordEncoder) else words)

        lexicon = Lexicon(table.weight, embed, self.builder.end)
        return first, self._histories(batch, features["history"]), lexicon

    def _table(self, buffer: str, name_of_slot: list[str], width: int) -> nn.Embedding:
        """A vector for each distinct name, and in `buffer` each slot's row."""
        names = list(dict.fromkeys(name_of_slot))
        rows = torch.tensor([names.index(name) for name in name_of_slot])
        self.register_buffer(buffer, rows, persistent=False)
        return self._embedding(len(names), width)

    def _embedding(self, size: int, width: int) -> nn.Embedding:
        vectors = torch.randn(size, width) * self.hparams["embedding_scale"]
        return nn.Embedding.from_pretrained(vectors, freeze=False)

    def _follow_vocabulary(self) -> None:
        """A sub-word encoder has no vectors for whole words, so the decoder keeps its own."""
        size = self.builder.first_spare
        if not self.builder.reads_words and self.value_words.num_embeddings != size:
            self.value_words = self._embedding(size, self.gate.in_features).to(self.gate.weight)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self._follow_vocabulary()

    def set_extra_state(self, state: Tensor) -> None:
        super().set_extra_state(state)
        self.builder.follow_fitted()
        self._follow_vocabulary()

    def configure_callbacks(self) -> list[pl.Callback]:
        settings, callbacks = self.hparams, list[pl.Callback]()
        if settings["halve_on_plateau"]:
            callbacks.append(HalveOnPlateau())
        if settings["retention"] == "gem":
            callbacks.append(EpisodicMemory(settings["gem_fraction"], settings["gem_turns"]))
        return [*callbacks, self.elastic] if self.elastic else callbacks


def _add_halves(x: Tensor) -> Tensor:
    return torch.add(*x.chunk(2, dim=1))


def _check(settings: dict[str, Any]) -> None:
    require(settings, SHARE, "teacher_forcing", "gem_fraction")
    require(settings, POSITIVE, "history_turns", "max_value_words")
    require(settings, POSITIVE, "ewc_turns", "gem_turns", "gem_fraction")
    if settings["halve_on_plateau"] and (settings["schedule"] != "constant" or settings["warmup"]):
        raise TurngraphError(
            "--model.halve_on_plateau needs --model.schedule constant and --model.warmup 0."
        )
