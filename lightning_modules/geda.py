"""GEDA: Graph Enhanced Dual Attention Network for Document-Level Relation Extraction
(Li et al., COLING 2020). The authors published no code: this is a reconstruction."""

from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphs.builder import GraphBuilder
from graphs.entity_graph import RANK_IDS, TYPE_IDS, EntityGraphBuilder
from graphs.errors import TurngraphError
from graphs.schema import Schema, Task
from lightning_modules.base import DialogueModule, Output
from lightning_modules.encoders import Encoder
from lightning_modules.explanation import Reason
from lightning_modules.layers.dense_graphs import DenseGraphs
from lightning_modules.layers.dropout import Dropout
from lightning_modules.layers.dual_attention import (
    LOG_ZERO,
    GraphConvolution,
    PairBilinear,
    PairGrid,
    PairTurnScores,
    log_softmax_over,
    take,
)
from lightning_modules.layers.packing import Packing, mean_by
from lightning_modules.losses import Loss
from lightning_modules.readouts import Decoded, Readout
from lightning_modules.readouts.facts import AllPairsReadout, ListedPairsReadout, table_of
from lightning_modules.settings import at_least, require

EVIDENCE_SHARE = 0.5


class GEDA(DialogueModule):
    """Finds the relations of all pairs of entities, and their evidence, in one pass over a text.

        H    = encoder(words + entity types + entity ranks)
        S, E = maximum of H over each turn; mean over each entity's mentions
        T    = Bilinear(E, E)                                  [pairs, d]
        A    = softmax over pairs(S W₁ Tᵀ / √d)                sentence to relation
        Ê, Ŝ = ReLU(GCN([E W₂; A T]))
        T̂    = Bilinear(Ê, Ê)
        G    = softmax over turns(T̂ W₄ Ŝᵀ / √d)                relation to sentence
        y    = Linear([T; T̂; G Ŝ])

    Edges link turns that share an entity, entities that share a turn, and each entity with the
    turns that mention it. A pair's evidence is the turns to which G gives most weight.

    Args:
        pair_size: d, the width of the pair vectors and the graph. Each bilinear map has d³ weights.
        sentence_to_relation: Whether turns attend to pairs; if not, they enter the graph as S W.
        graph: Whether the convolution refines entities and turns.
        relation_to_sentence: Whether pairs attend to turns; if not, no evidence is given.
        residual: Add S W to A T, and the convolution's input to its output.
        entity_embeddings: Add each entity's type and order of appearance to its tokens.
        classify_from: All of [T; T̂; G Ŝ], or G Ŝ alone.
        duality_weight: Of the loss that asks A to agree with Gᵀ.
        evidence_weight: Of the loss that draws G to the gold evidence, or to a trigger's turns.
        uniform_evidence: Also draw G to equal weights for pairs that have no evidence.
    """

    kinds = ("relation",)
    prior: Tensor

    def __init__(
        self,
        schema: Schema,
        pair_size: int = 128,
        sentence_to_relation: bool = True,
        graph: bool = True,
        relation_to_sentence: bool = True,
        residual: bool = True,
        entity_embeddings: bool = True,
        classify_from: Literal["all", "attention"] = "all",
        duality_weight: float = 1.0,
        evidence_weight: float = 0.1,
        uniform_evidence: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, **kwargs)
        require(self.settings, at_least(1), "pair_size")
        if not (graph or relation_to_sentence):
            raise TurngraphError(
                "Nothing would read the turns. Turn on --model.graph or "
                "--model.relation_to_sentence."
            )
        if classify_from == "attention" and not (sentence_to_relation and relation_to_sentence):
            raise TurngraphError("`classify_from: attention` needs both attentions. Use `all`.")
        (self.task,) = self.schema.tasks
        encoder, size = self.encoder, pair_size
        width = self.hparams["hidden_size"] if encoder.pretrained else encoder.width

        self.entity_marks = EntityMarks(encoder) if entity_embeddings else None
        self.project = nn.Linear(encoder.width, width) if encoder.pretrained else nn.Identity()
        self.unmentioned = nn.Parameter(torch.zeros(width))
        self.pairs = PairBilinear(width, size)
        self.turns_to_pairs = PairTurnScores(width, size) if sentence_to_relation else None
        self.entity_input = nn.Linear(width, size)
        self.turn_input = nn.Linear(width, size) if residual or not sentence_to_relation else None
        self.convolution = GraphConvolution(size) if graph else None
        self.refined_pairs = PairBilinear(size, size)
        self.pairs_to_turns = PairTurnScores(size, size) if relation_to_sentence else None
        parts = 1 if classify_from == "attention" else 2 + relation_to_sentence
        self.dropout = Dropout(self.hparams["dropout"])
        self.classifier = nn.Linear(parts * size, len(self.task.labels))
        self.register_buffer("prior", torch.zeros(len(self.task.labels)))

    @classmethod
    def handles(cls, task: Task) -> bool:
        return True

    def make_builder(self) -> GraphBuilder:
        return EntityGraphBuilder(edges=self.hparams["graph"], **self.builder_settings())

    def make_readout(self, task: Task) -> Readout:
        return AllPairsReadout(task) if task.all_pairs else ListedPairsReadout(task)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        # Starting from each relation's odds in train saves the steps spent learning to say no.
        if stage == "fit" and (shares := self.builder.fitted.get("shares")):
            self.prior.copy_(torch.tensor(shares).logit())

    def forward(self, batch: Batch) -> Output:
        grid = PairGrid(batch.node_count, batch.entity_count, self.device)
        cells = grid.cells(batch.head_node, batch.tail_node)
        entities, turns = self._entities_and_turns(batch, grid)
        pairs = self.pairs(entities, grid)

        turn_inputs = [self.turn_input(turns)] if self.turn_input else []
        if self.turns_to_pairs:
            scores = self.turns_to_pairs(pairs, turns, grid)
            a = [x.exp() for x in log_softmax_over(scores, grid.real_pairs, dim=1)]
            turn_inputs.append(grid.turns.unpad([x.mT @ t for x, t in zip(a, pairs, strict=True)]))
        entities, turns = self.entity_input(entities), sum(turn_inputs[1:], turn_inputs[0])

        if self.convolution:
            kinds = len(self.builder.edge_kinds)
            graphs = DenseGraphs.from_edges(batch.edge_index, batch.edge_type, kinds, grid.nodes)
            nodes = grid.join(entities, turns)
            heard = self.convolution(nodes, graphs).relu()
            entities, turns = grid.split(nodes + heard if self.hparams["residual"] else heard)
        refined = self.refined_pairs(entities, grid)

        parts = [pairs, refined] if self.hparams["classify_from"] == "all" else []
        features = {}
        if self.pairs_to_turns:
            scores = self.pairs_to_turns(refined, turns, grid)
            log_g = log_softmax_over(scores, grid.real_turns, dim=2)
            g = [x.exp() for x in log_g]
            parts.append([x @ s for x, s in zip(g, grid.turns.pad(turns), strict=True)])
            features["log_attention"] = take(log_g, cells)
            if self.turns_to_pairs:
                features["disagreement"] = _disagreement(a, g, grid)
        features["pairs"] = self.dropout(torch.cat([take(part, cells) for part in parts], dim=1))
        return Output({self.task.name: self.classifier(features["pairs"]) + self.prior}, features)

    def _entities_and_turns(self, batch: Batch, grid: PairGrid) -> tuple[Tensor, Tensor]:
        marks = self.entity_marks(batch) if self.entity_marks else None
        states = self.encoder(batch.tokens, Packing(batch.token_count, self.device), added=marks)
        states = mean_by(self.project(self.dropout(states)), batch.home_token, len(states))

        text = states.index_select(0, batch.text_token)
        turns = Packing(batch.turn_token_count, self.device).max(text)
        shares = states.index_select(0, batch.mention_token) * batch.mention_weight[:, None]
        nodes = shares.new_zeros(batch.num_nodes, shares.size(1))
        entities = nodes.index_add_(0, batch.mention_node, shares).index_select(
            0, grid.entity_nodes
        )
        return torch.where(batch.unmentioned[:, None], self.unmentioned, entities), turns

    def losses(self, batch: Batch, output: Output) -> dict[str, Loss]:
        terms, features = super().losses(batch, output), output.features
        if "disagreement" in features:
            weight = self.hparams["duality_weight"]
            terms["duality"] = Loss.over(features["disagreement"], weight=weight)
        if "log_attention" in features:
            terms["evidence"] = self._evidence_loss(batch, features["log_attention"])
        return terms

    def _evidence_loss(self, batch: Batch, log_attention: Tensor) -> Loss:
        """KL(q ‖ G), where q is spread evenly over the evidence of all of a pair's relations."""
        row, _, turn = table_of(batch, "evidence")
        cell = row * log_attention.size(1) + turn
        gold = row.new_zeros(log_attention.numel(), dtype=torch.bool).index_fill_(0, cell, True)
        gold = gold.view_as(log_attention)
        if self.hparams["uniform_evidence"]:
            spread = ~gold.any(1, keepdim=True) & (batch.y >= 0).any(1, keepdim=True)
            if not self.task.all_pairs:
                # Half of DialogRE's related pairs have no trigger, yet some turn supports them.
                spread &= (batch.y == 0).all(1, keepdim=True)
            gold = gold | (spread & (log_attention > LOG_ZERO / 2))
        turns = gold.sum(1).clamp(min=1)
        divergence = -(gold * log_attention).sum(1) / turns - turns.log()
        return Loss.over(divergence, gold.any(1), self.hparams["evidence_weight"])

    def decode(self, batch: Batch, output: Output) -> dict[str, Decoded]:
        decoded = super().decode(batch, output)
        if "log_attention" in output.features:
            attention = output.features["log_attention"].exp()
            supports = attention >= EVIDENCE_SHARE * attention.amax(1, keepdim=True)
            decoded[self.task.name]["evidence"] = supports
        return decoded

    def explain(self, batch: Batch) -> Iterator[Reason]:
        if self.pairs_to_turns:
            attention = self(batch).features["log_attention"].exp()
            for item, weights in zip(batch.item.tolist(), attention, strict=True):
                yield Reason(item, "Attention from the pair to the turns", weights)


class EntityMarks(nn.Module):
    """Tells the encoder which tokens name an entity, of what type, and which name the same one."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.types = nn.Embedding(TYPE_IDS, encoder.embedding_size)
        self.ranks = nn.Embedding(RANK_IDS, encoder.embedding_size)
        # Faint at first beside pretrained embeddings, whose meaning they must not drown.
        for table in (self.types, self.ranks):
            nn.init.normal_(table.weight, std=0.005 if encoder.pretrained else 0.5)

    def forward(self, batch: Batch) -> Tensor:
        return self.types(batch.entity_type) + self.ranks(batch.entity_rank)


def _disagreement(a: list[Tensor], g: list[Tensor], grid: PairGrid) -> Tensor:
    """The mean of (A - Gᵀ)² over each document's pairs and turns, [documents] in block order."""
    means = []
    for first, second, pairs, turns in zip(a, g, grid.real_pairs, grid.real_turns, strict=True):
        real = pairs & turns
        means.append(((first - second).square() * real).sum((1, 2)) / real.sum((1, 2)))
    return torch.cat(means)
