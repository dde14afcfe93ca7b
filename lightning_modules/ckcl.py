"""CKCL: Context or Knowledge is Not Always Necessary: A Contrastive Learning Framework for
Emotion Recognition in Conversations (Tu, Liang, Mao, Yang and Xu, Findings of ACL 2023)."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphs.edges import EdgeRule
from graphs.errors import TurngraphError
from graphs.feature_graph import knowledge_graph_rules
from graphs.graph import UNLABELLED
from graphs.schema import Schema, Task
from lightning_modules.backbones import Backbone, Cosmic, KnowledgeGraphNetwork, Turns
from lightning_modules.backbones.cosmic import Attention, ContextMask
from lightning_modules.base import Output
from lightning_modules.contrastive import GlobalBatch, contrastive_loss
from lightning_modules.explanation import Reason
from lightning_modules.losses import Loss
from lightning_modules.readouts import Readout
from lightning_modules.readouts.weighted import ClassWeights, WeightedTurnReadout
from lightning_modules.settings import POSITIVE, Range, at_least, require
from lightning_modules.two_stage import TwoStageModule

COSMIC_SETTINGS = (
    *("hidden_size", "state_size", "emotion_size", "attention", "final_attention", "residual"),
    *("dropout", "recurrent_dropout", "context_mask"),
)


class CKCL(TwoStageModule):
    """Labels each turn with a backbone, which three contrastive terms help to train.

        h   = backbone(text, knowledge),   o = log_softmax(Linear h)
        z^c = whether the prediction stays the same with the context masked
        z^k = whether it stays the same with the knowledge masked
        L   = L_cls + γ_e CL(o, gold) + γ_c CL(f, z^c) + γ_k CL(f, z^k),   f = h or o

    To put it on another model, override `make_backbone`, and `edge_rules` if that needs edges.

    Args:
        backbone: COSMIC, or a relational network over speaker, temporal and knowledge edges.
        emotion_weight: γ_e. A term with weight 0 is not computed.
        context_weight: γ_c.
        knowledge_weight: γ_k.
        temperature: τ of all three terms.
        contrast: What f is: the backbone's `hidden` vector h, or the `output` o.
        context_mask: Each `turn` as its own dialogue, or only COSMIC's `attention` as released.
        reference: The prediction that masked ones are compared with: the `training` pass's, as
            released, or a `clean` one without dropout.
        class_weights: Of the emotion term: equal, balanced by train's counts, or label to weight.
        weighted_classification: Use the class weights in L_cls too.
        state_size: COSMIC's g, q, r and n.
        emotion_size: COSMIC's e.
        attention: How COSMIC scores earlier context states.
        final_attention: Let COSMIC's emotion states attend to each other.
        residual: Add the turn's own vector to COSMIC's h.
        recurrent_dropout: The rate on COSMIC's states after each turn.
        graph_layers: The depth of the graph backbone.
        graph_reach: How many turns on each side its speaker and temporal edges span.
        l2: If above 0, train with Adam and this penalty at a constant rate, as released.
    """

    def __init__(
        self,
        schema: Schema,
        backbone: Literal["cosmic", "graph"] = "cosmic",
        emotion_weight: float = 0.2,
        context_weight: float = 0.1,
        knowledge_weight: float = 0.3,
        temperature: float = 0.07,
        contrast: Literal["hidden", "output"] = "hidden",
        context_mask: ContextMask = "turn",
        reference: Literal["clean", "training"] = "clean",
        class_weights: ClassWeights = "equal",
        weighted_classification: bool = False,
        state_size: int = 150,
        emotion_size: int = 450,
        attention: Attention = "simple",
        final_attention: bool = False,
        residual: bool = True,
        recurrent_dropout: float = 0.0,
        graph_layers: int = 2,
        graph_reach: int = 4,
        l2: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, **kwargs)
        self._check_settings()
        self.backbone = self.make_backbone()
        self.heads = nn.ModuleList(
            nn.Linear(self.hparams["hidden_size"], len(task.labels)) for task in self.schema.tasks
        )

    def make_backbone(self) -> Backbone:
        settings, sizes = self.hparams, (self.encoder.width, self.knowledge.width)
        if settings["backbone"] == "cosmic":
            options = {name: settings[name] for name in COSMIC_SETTINGS}
            return Cosmic(*sizes, bidirectional=settings["context"] == "full", **options)
        return KnowledgeGraphNetwork(
            *sizes,
            settings["hidden_size"],
            len(self.builder.edge_kinds),
            settings["graph_layers"],
            settings["dropout"],
        )

    def edge_rules(self) -> dict[str, EdgeRule]:
        graph = self.hparams["backbone"] == "graph"
        return knowledge_graph_rules(self.hparams["graph_reach"]) if graph else {}

    def make_readout(self, task: Task) -> Readout:
        weights, in_loss = self.hparams["class_weights"], self.hparams["weighted_classification"]
        return WeightedTurnReadout(task, self.schema.tasks.index(task), weights, in_loss)

    def knowledge_of(self, batch: Batch) -> Tensor:
        return self.backbone.project_knowledge(super().knowledge_of(batch))

    def forward(self, batch: Batch) -> Output:
        turns = self.turns(batch)
        hidden = self.backbone(turns)
        return Output(self._classify(hidden), {"hidden": hidden, "knowledge": turns.knowledge})

    def losses(self, batch: Batch, output: Output) -> dict[str, Loss]:
        settings, terms = self.hparams, super().losses(batch, output)
        masks = [name for name in ("context", "knowledge") if settings[f"{name}_weight"]]
        if not masks and not settings["emotion_weight"]:
            return terms
        pool = GlobalBatch(len(batch.y), self.device)

        def contrast(name: str, vectors: Tensor, labels: Tensor, weights: Tensor | None) -> Loss:
            loss = contrastive_loss(vectors, labels, weights, settings["temperature"], pool)
            return Loss(loss.total, loss.count, settings[f"{name}_weight"])

        outputs = [logits.float().log_softmax(1) for logits in output.logits.values()]
        if settings["emotion_weight"]:
            for o, each in zip(outputs, self._weighted_readouts, strict=True):
                gold = batch.y[:, each.column]
                terms[f"{each.task.name}_scl"] = contrast("emotion", o, gold, each.class_weights)
        f = output.features["hidden"] if settings["contrast"] == "hidden" else torch.cat(outputs, 1)
        for name, z in self.pseudo_labels(batch, output, masks).items():
            labels = torch.full_like(z, UNLABELLED) if batch.filler else z
            terms[f"{name}_cl"] = contrast(name, f, labels, None)
            terms[f"{name}_independent"] = Loss.over(z, weight=0)
        return terms

    @torch.no_grad()
    def pseudo_labels(
        self, batch: Batch, output: Output, masks: Sequence[str]
    ) -> dict[str, Tensor]:
        """For each mask, 1 where it changes none of a turn's predictions. One pass serves all."""
        if not masks:
            return {}
        was_training, clean = self.backbone.training, self.hparams["reference"] == "clean"
        turns = self.turns(batch, training=False, knowledge=output.features.get("knowledge"))
        copies = [getattr(self.backbone, f"mask_{name}")(turns) for name in masks] + [turns] * clean
        try:
            hidden = self.backbone.eval()(Turns.join(copies))
        finally:
            self.backbone.train(was_training)
        predicted = _best(self._classify(hidden)).unflatten(0, (len(copies), len(turns)))
        unchanged = (predicted == (predicted[-1] if clean else _best(output.logits))).all(2)
        return dict(zip(masks, unchanged.long(), strict=False))

    def explain(self, batch: Batch) -> Iterator[Reason]:
        for mask, same in self.pseudo_labels(batch, self(batch), ("context", "knowledge")).items():
            for turn, stays in enumerate(same.tolist()):
                yield Reason(turn, f"Without {mask}, the answer {'stays' if stays else 'changes'}.")

    def _classify(self, hidden: Tensor) -> dict[str, Tensor]:
        # In bf16, close logits tie and pseudo-labels flip.
        with torch.autocast(self.device.type, enabled=False):
            heads = zip(self.schema.tasks, self.heads, strict=True)
            return {task.name: head(hidden.float()) for task, head in heads}

    @property
    def _weighted_readouts(self) -> list[WeightedTurnReadout]:
        return cast(list[WeightedTurnReadout], list(self.readouts.values()))

    def configure_optimizers(self) -> Any:
        if not (penalty := self.hparams["l2"]):
            return super().configure_optimizers()
        trained = [each for each in self.parameters() if each.requires_grad]
        rate = self.hparams["learning_rate"]
        return torch.optim.Adam(trained, rate, weight_decay=penalty, fused=True)

    def _check_settings(self) -> None:
        settings = self.hparams
        require(settings, POSITIVE, "temperature", "state_size", "emotion_size")
        require(settings, POSITIVE, "graph_layers", "graph_reach")
        require(settings, at_least(0), "emotion_weight", "context_weight", "knowledge_weight", "l2")
        require(settings, Range(lambda rate: rate < 1, "below 1"), "recurrent_dropout")
        if settings["backbone"] == "graph" and settings["context_mask"] == "attention":
            raise TurngraphError(
                "Only COSMIC has an attention mask. Set --model.context_mask turn."
            )
        if settings["l2"] and (settings["warmup"] or settings["schedule"] != "constant"):
            raise TurngraphError(
                "--model.l2 trains at a constant rate. Set it to 0 for a schedule."
            )


def _best(logits: dict[str, Tensor]) -> Tensor:
    """The predicted classes, [turns, tasks]."""
    return torch.stack([each.argmax(1) for each in logits.values()], dim=1)
