"""The base of methods that learn on top of a frozen encoder and a knowledge source."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphs.builder import GraphBuilder
from graphs.edges import EdgeRule
from graphs.errors import TurngraphError
from graphs.feature_graph import RELATIONS, FeatureGraphBuilder
from graphs.schema import Schema
from lightning_modules.backbones import Turns
from lightning_modules.base import DialogueModule
from lightning_modules.encoders import make_encoder
from lightning_modules.frozen import FrozenReaders
from lightning_modules.knowledge import Control, KnowledgeSource, make_knowledge
from lightning_modules.layers.standardise import Standardise
from lightning_modules.settings import at_least, require


class TwoStageModule(DialogueModule):
    """The first stage fine-tunes the encoder on single turns; this module is the second.

    Its graphs carry the vectors, so no step runs the encoder. The state dict leaves the encoder
    out, which keeps checkpoints small; a saved model has it.

    Args:
        knowledge: atomic (downloaded), a folder of ATOMIC's CSV files, or the Hugging Face name
            or folder of a COMET-style sequence-to-sequence model.
        retriever: The sentence encoder that searches ATOMIC.
        knowledge_control: Replace the knowledge with zeros, or with that of unrelated turns.
        encoder_epochs: The length of the first stage. It is skipped with 0, or where `encoder`
            is a finished run.
        encoder_batch_size: Dialogues per step of the first stage.
        standardise: Centre and scale the vectors by train's statistics: text to a deviation of 1.
        knowledge_spread: And knowledge to this one. Small, as it is noisy and five times as wide.
        normalise_layers: Batch-normalise each of the encoder's last layers before their mean.
    """

    def __init__(
        self,
        schema: Schema,
        knowledge: str = "atomic",
        retriever: str = "sentence-transformers/all-MiniLM-L6-v2",
        knowledge_control: Control = "none",
        encoder_epochs: int = 4,
        encoder_batch_size: int = 4,
        standardise: bool = True,
        knowledge_spread: float = 0.05,
        normalise_layers: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, **kwargs)
        require(self.settings, at_least(0), "encoder_epochs")
        require(self.settings, at_least(1), "encoder_batch_size")
        self.scale_text = Standardise((self.encoder.width,))
        self.scale_knowledge = Standardise((len(RELATIONS), self.knowledge.width), knowledge_spread)
        self.norm = None
        if normalise_layers:
            probe = self.readers.text(torch.zeros(1, dtype=torch.long), torch.tensor([1]))
            self.norm = nn.BatchNorm1d(probe.numel())
        self.register_state_dict_post_hook(_drop_encoder)
        self.register_load_state_dict_post_hook(_excuse_encoder)

    def edge_rules(self) -> dict[str, EdgeRule]:
        return {}

    def make_knowledge(self) -> KnowledgeSource:
        names = ("knowledge", "retriever", "knowledge_control")
        # Loading a network draws random numbers, and the backbone should not depend on which.
        with torch.random.fork_rng(devices=[]):
            return make_knowledge(*(self.hparams[name] for name in names))

    def make_builder(self, source: KnowledgeSource | None = None) -> GraphBuilder:
        average = not self.hparams["normalise_layers"]
        readers = FrozenReaders(self.encoder, source or self.make_knowledge(), average)
        return FeatureGraphBuilder(readers, edge_rules=self.edge_rules(), **self.builder_settings())

    def use_encoder_of(self, run: str) -> None:
        """Take the encoder that the first stage trained, in place of the one it started from."""
        sizes = (self.hparams[name] for name in ("embedding_size", "hidden_size", "dropout"))
        self.encoder = make_encoder(run, *sizes)
        self.builder = self.make_builder(self.knowledge)

    @property
    def readers(self) -> FrozenReaders:
        return cast(FrozenReaders, cast(FeatureGraphBuilder, self.builder).networks)

    @property
    def knowledge(self) -> KnowledgeSource:
        return self.readers.source

    @property
    def attachments(self) -> dict[str, KnowledgeSource]:
        """What a saved model carries beside its weights, by the setting that names it."""
        return {"knowledge": self.knowledge}

    def knowledge_of(self, batch: Batch) -> Tensor:
        return self.scale_knowledge(batch.knowledge)

    def turns(self, batch: Batch, training: bool = True, knowledge: Tensor | None = None) -> Turns:
        """A backbone's input. With `training` false it is what evaluation would give.

        Args:
            knowledge: That of an earlier call for this batch, to save working it out again.
        """
        return Turns(
            text=self.scale_text(self._normalised(batch.text, training and self.training).mean(1)),
            knowledge=self.knowledge_of(batch) if knowledge is None else knowledge,
            speaker=batch.speaker,
            attends=batch.text.new_ones(len(batch.text)),
            edge_index=batch.edge_index,
            edge_type=batch.edge_type,
            turn_count=batch.node_count,
            speaker_count=batch.speaker_count,
        )

    def _normalised(self, layers: Tensor, training: bool) -> Tensor:
        if (norm := self.norm) is None:
            return layers
        state = (norm.running_mean, norm.running_var, norm.weight, norm.bias)
        # One turn has no variance.
        return F.batch_norm(layers.flatten(1), *state, training and len(layers) > 1).view_as(layers)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.encoder.requires_grad_(False)  # A word encoder may have just made new embeddings.

    def on_train_start(self) -> None:
        if self.hparams["standardise"]:
            train = cast(Any, self.trainer.train_dataloader).store.arrays
            self.scale_knowledge.fit(torch.from_numpy(train["values/knowledge"]))
            if self.norm is None:
                self.scale_text.fit(torch.from_numpy(train["values/text"])[:, 0])

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["encoder_digest"] = self.readers.encoder_digest

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["encoder_digest"] != self.readers.encoder_digest:
            raise TurngraphError(
                "The encoder's weights have changed since this run's checkpoint was made. "
                "Put them back, or choose another --run_dir."
            )


def _drop_encoder(module: nn.Module, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    for name in [name for name in state if name.startswith(f"{prefix}encoder.")]:
        del state[name]


def _excuse_encoder(module: nn.Module, keys: Any) -> None:
    keys.missing_keys[:] = [name for name in keys.missing_keys if not name.startswith("encoder.")]
