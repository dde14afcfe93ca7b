"""The LightningModule that every method extends."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self, cast

import msgspec
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphs.builder import Context, GraphBuilder
from graphs.controls import check_control
from graphs.errors import TurngraphError
from graphs.predictions import Prediction
from graphs.schema import Schema, Task, TaskKind
from lightning_modules import json_state
from lightning_modules.encoders import make_encoder
from lightning_modules.explanation import Reason
from lightning_modules.layers.packing import Packing, mean_by
from lightning_modules.losses import Loss, combine
from lightning_modules.optimisation import Schedule, adamw, rate_factor
from lightning_modules.prediction import PREDICTION_TOKENS as PREDICTION_TOKENS
from lightning_modules.prediction import GivenDialogue, stream_predictions
from lightning_modules.readouts import Decoded, Readout, RelationReadout, TurnReadout
from lightning_modules.settings import check_settings
from lightning_modules.sharding import shard


@dataclass
class Output:
    """What `forward` gives: each task's logits [rows, labels], and whatever extra losses need."""

    logits: dict[str, Tensor]
    features: dict[str, Tensor] = field(default_factory=dict)


class DialogueModule(pl.LightningModule):
    """Trains, scores and predicts with whatever `make_builder` and `forward` define.

    A method may also extend `losses`, `decode`, `make_readout` and `explain`.

    Args:
        schema: The data's tasks. The method takes those of the first of its `kinds` present.
        encoder: bilstm, bigru, a Hugging Face name or folder, or a finished run.
        context: Whether a turn's label may depend on later turns (full) or not (past).
        embedding_size: The size of a word encoder's embeddings.
        word_vectors: A text file of vectors for a word encoder's embeddings to start from.
        hidden_size: The width of a word encoder, and of the layers that a method adds.
        dropout: The rate in those layers.
        max_tokens: The longest sequence given to the encoder.
        learning_rate: For the weights that are trained from scratch.
        encoder_learning_rate: For a pretrained encoder.
        weight_decay: AdamW's.
        warmup: The share of all steps over which the rates rise.
        schedule: What the rates do after that.
        loss_reduction: Whether each loss term is averaged or summed over a batch.
        edges: A control on the graph: all, none, shuffled, or without_KIND to drop one kind.
        class_balance: For turn labels: how far to favour rare classes. With 0 the model learns
            train's frequencies, and with 1 it takes all classes to be equally common.
    """

    kinds: ClassVar[tuple[TaskKind, ...]] = ("turn",)
    _own_copies: Mapping[str, str] = {}

    def __init__(
        self,
        schema: Schema | dict[str, Any],
        encoder: str = "bilstm",
        context: Context = "full",
        embedding_size: int = 128,
        word_vectors: str | None = None,
        hidden_size: int = 256,
        dropout: float = 0.1,
        max_tokens: int = 512,
        learning_rate: float = 1e-3,
        encoder_learning_rate: float = 3e-5,
        weight_decay: float = 0.01,
        warmup: float = 0.0,
        schedule: Schedule = "constant",
        loss_reduction: Literal["mean", "sum"] = "mean",
        edges: str = "all",
        class_balance: float = 0.0,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.schema = self.tasks_in(msgspec.convert(schema, Schema))
        # A checkpoint must hold plain values to load without running code.
        self.hparams["schema"] = self.schema.to_dict()
        if context == "past" and self.schema.tasks[0].kind == "relation":
            raise TurngraphError("`context: past` is for labelling turns; relations use all turns.")
        check_settings(self.settings)
        self.hparams.update(self._own_copies)
        encoder = self._own_copies.get("encoder", encoder)
        self.encoder = make_encoder(encoder, embedding_size, hidden_size, dropout)
        self.builder = self.make_builder()
        check_control(edges, self.builder.edge_kinds)
        self._readouts = nn.ModuleList(map(self.make_readout, self.schema.tasks))
        self.scores: dict[str, float] = {}
        self._loss_sums: dict[str, Tensor] = {}
        self._loss_weights: dict[str, float] = {}

    @classmethod
    def from_copies(cls, schema: Schema, copies: Mapping[str, str], **settings: Any) -> Self:
        """Reads `copies` in place of what those settings name, even where a subclass fixes them."""
        model = cls.__new__(cls)
        model._own_copies = copies
        cls.__init__(model, schema, **settings)
        return model

    # What a method defines

    def make_builder(self) -> GraphBuilder:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Output:
        raise NotImplementedError

    def losses(self, batch: Batch, output: Output) -> dict[str, Loss]:
        """The terms of the training loss, each logged as `train/loss/NAME`."""
        return {name: each.loss(output.logits[name], batch) for name, each in self.readouts.items()}

    def decode(self, batch: Batch, output: Output) -> dict[str, Decoded]:
        """Each task's answers."""
        return {name: each.decode(output.logits[name]) for name, each in self.readouts.items()}

    def make_readout(self, task: Task) -> Readout:
        if task.kind == "relation":
            return RelationReadout(task)
        return TurnReadout(task, self.schema.tasks.index(task))

    def explain(self, batch: Batch) -> Iterable[Reason]:
        """What the page shows beside the answers for a batch of one graph."""
        return ()

    @classmethod
    def tasks_in(cls, schema: Schema) -> Schema:
        """The tasks that this method would learn from such data."""
        for kind in cls.kinds:
            if tasks := tuple(filter(cls.handles, schema.of_kind(kind).tasks)):
                return Schema(tasks)
        found = ", ".join(task.name for task in schema.tasks) or "none"
        raise TurngraphError(f"{cls.__name__} cannot learn any task of this data ({found}).")

    @classmethod
    def handles(cls, task: Task) -> bool:
        return not task.all_pairs

    # What a method may use

    @property
    def readouts(self) -> dict[str, Readout]:
        return {each.task.name: each for each in cast(Iterable[Readout], self._readouts)}

    @property
    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, but for the schema."""
        return {name: value for name, value in self.hparams.items() if name != "schema"}

    def builder_settings(self) -> dict[str, Any]:
        """The arguments that every `GraphBuilder` takes."""
        shared = {name: self.hparams[name] for name in ("context", "max_tokens")}
        shared["edge_control"] = self.hparams["edges"]
        return {"schema": self.schema, "tokenizer": self.encoder.tokenizer, **shared}

    def encode_sequences(self, batch: Batch) -> Tensor:
        """One vector for each token sequence of the batch, or for each line of its scripts."""
        packing = Packing(batch.token_count, self.device)
        states = self.encoder(batch.tokens, packing, getattr(batch, "segments", None))
        if "line_token" in batch:
            lines = states.index_select(0, batch.line_token)
            return mean_by(lines, batch.line_node, batch.num_nodes)
        return self.encoder.summarise(states, packing)

    def predict(
        self, dialogues: Iterable[GivenDialogue], batch_size: int | None = None
    ) -> list[dict[str, Any]]:
        """The dialogues in file form, with `predicted` and `probabilities` filled in.

        Args:
            dialogues: Each a list of (speaker, text), a record in file form, or a `Dialogue`.
            batch_size: Graphs at once; by default, as many as hold `PREDICTION_TOKENS`.
        """
        return list(self.stream(dialogues, batch_size))

    def stream(
        self, dialogues: Iterable[GivenDialogue], batch_size: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """The same one by one, reading only a few batches ahead."""
        return stream_predictions(self, dialogues, batch_size)

    # Lightning's hooks

    def setup(self, stage: str) -> None:
        self.encoder.follow_tokenizer(self.hparams["word_vectors"])
        counts = self.builder.fitted.get("class_counts", {})
        for name, readout in self.readouts.items():
            if isinstance(readout, TurnReadout) and name in counts:
                readout.balance(counts[name], self.hparams["class_balance"])

    def configure_model(self) -> None:
        if self.device_mesh is not None:
            shard(self, self.device_mesh["data_parallel"])

    def get_extra_state(self) -> Tensor:
        return json_state.to_tensor(self.builder.fitted)

    def set_extra_state(self, state: Tensor) -> None:
        self.builder.fitted = json_state.from_tensor(state)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        terms = self.losses(batch, self(batch))
        average = self.hparams["loss_reduction"] == "mean"
        loss, sums = combine(terms, average, filler=getattr(batch, "filler", False))
        for (name, term), total_and_count in zip(terms.items(), sums.T, strict=True):
            self._loss_sums[name] = total_and_count + self._loss_sums.get(name, 0)
            self._loss_weights[name] = term.weight
        interval = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if (self.global_step + 1) % max(1, interval) == 0:
            self._log_losses()
        return loss

    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        if batch_idx + 1 == self.trainer.num_training_batches:
            self._log_losses(on_step=False, on_epoch=True)

    def _log_losses(self, **when: Any) -> None:
        """Means since the last time. Reading them waits for the device, so it is done rarely."""
        sums = {name: pair.tolist() for name, pair in self._loss_sums.items()}
        self._loss_sums = {}
        if means := {name: total / count for name, (total, count) in sums.items() if count}:
            whole = sum(self._loss_weights[name] * mean for name, mean in means.items())
            if not math.isfinite(whole):
                raise TurngraphError(
                    f"The loss became {whole} by step {self.global_step}. Lower the learning rate."
                )
            self.log("train/loss", whole, prog_bar=True, batch_size=1, **when)
            terms = {f"train/loss/{name}": mean for name, mean in means.items()}
            self.log_dict(terms, batch_size=1, **when)

    def validation_step(self, batch: Batch, *_: int) -> None:
        self._count(batch)

    def test_step(self, batch: Batch, *_: int) -> list[Prediction]:  # type: ignore[override]
        decoded = self._count(batch)
        return [] if "prefix_turns" in batch else self._predictions(batch, decoded)

    def predict_step(self, batch: Batch, *_: int) -> list[Prediction]:
        return self._predictions(batch, self.decode(batch, self(batch)))

    def _count(self, batch: Batch) -> dict[str, Decoded]:
        decoded = self.decode(batch, self(batch))
        for name, readout in self.readouts.items():
            readout.update(decoded[name], batch)
        return decoded

    def _predictions(self, batch: Batch, decoded: dict[str, Decoded]) -> list[Prediction]:
        if batch.filler:
            return []
        places = list(zip(batch.dialogue.tolist(), batch.item.tolist(), strict=True))
        return [
            Prediction(dialogue, item, name, fields)
            for name, readout in self.readouts.items()
            for (dialogue, item), fields in zip(places, readout.records(decoded[name]), strict=True)
        ]

    def on_validation_epoch_start(self) -> None:
        for readout in self.readouts.values():
            readout.reset()

    def on_test_epoch_start(self) -> None:
        self.on_validation_epoch_start()

    def on_validation_epoch_end(self) -> None:
        self._score("val", calibrate=True)

    def on_test_epoch_end(self) -> None:
        self._score("test", calibrate=False)

    def _score(self, split: str, calibrate: bool) -> None:
        """Sets `scores`, which keeps the precision that logging rounds away."""
        self.scores, official = {}, []
        for name, readout in self.readouts.items():
            if scores := readout.scores(calibrate):
                official.append(scores[readout.task.metric])
                scores = {"score": official[-1], **scores}
                self.scores |= {f"{split}/{name}/{key}": value for key, value in scores.items()}
        self.log_dict(self.scores)
        if official:
            self.scores[f"{split}/score"] = sum(official) / len(official)
            self.log(f"{split}/score", self.scores[f"{split}/score"], prog_bar=True)

    def configure_optimizers(self) -> Any:
        settings = self.hparams
        gentle: dict[nn.Module, float] = (
            {self.encoder: settings["encoder_learning_rate"]} if self.encoder.pretrained else {}
        )
        optimizer = adamw(self, settings["learning_rate"], settings["weight_decay"], gentle)
        if settings["schedule"] == "constant" and not settings["warmup"]:
            return optimizer
        steps = self.trainer.estimated_stepping_batches
        factor = rate_factor(settings["schedule"], settings["warmup"], steps)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Lightning refuses to clip for a fused optimiser under mixed precision."""
        if not gradient_clip_val:
            return
        if scaler := getattr(self.trainer.precision_plugin, "scaler", None):
            scaler.unscale_(optimizer)
        by_value = gradient_clip_algorithm == "value"
        clip = nn.utils.clip_grad_value_ if by_value else nn.utils.clip_grad_norm_
        clip(
            [each for group in optimizer.param_groups for each in group["params"]],
            gradient_clip_val,
        )
