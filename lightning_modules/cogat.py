"""Co-GAT: A Co-Interactive Graph Attention Network for Joint Dialog Act Recognition and
Sentiment Classification (Qin, Li, Che, Ni and Liu, AAAI 2021)."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphs.builder import GraphBuilder
from graphs.edges import EdgeRule, complete, no_edges, same_speaker
from graphs.schema import Schema
from graphs.script_graph import Reading, turn_builder
from lightning_modules.base import DialogueModule, Output
from lightning_modules.explanation import Reason, inputs_of
from lightning_modules.layers.dense_graphs import DenseGraphs
from lightning_modules.layers.dropout import Dropout
from lightning_modules.layers.graph_attention import GraphAttentionBlock, co_attention
from lightning_modules.layers.packing import Packing
from lightning_modules.layers.products import Linear
from lightning_modules.layers.recurrent import PackedRNN
from lightning_modules.settings import at_least, require

CROSS_TURN, CROSS_TASK = 0, 1
SPEAKER_KINDS = slice(2, None)


class CoGAT(DialogueModule):
    """Labels each turn for K tasks at once, letting the tasks inform each other.

    For a dialogue of N turns:

        E   = encoder(turns)                  [N, d]
        H   = E + GAT(E)                      on the speaker graph
        V_k = H + BiLSTM_k(H)                 each task's view of the turns
        V'  = V + GAT(V)                      on the co-interactive graph, [N × K, d]
        y_k = Linear(H + decoder_k(V'_k))

    The builder's edges join turns. A `cross_turn` edge links their nodes of the same task, and a
    `cross_task` edge their nodes of different tasks. Any other kind is part of the speaker graph.

    Args:
        layers: The depth of the co-interactive graph network, 2 or more.
        heads: The attention heads in each graph network.
        graph_dropout: The rate in the co-interactive graph network.
        speaker_reach: How many of a speaker's own turns on each side a turn hears; null for all.
        recurrent_tasks: The tasks decoded by an LSTM; the others take a linear layer.
        speaker_graph: Ablation: false gives H = E.
        cross_turn_edges: Ablation: false leaves a node only itself within its task.
        cross_task_edges: Ablation: false keeps the tasks apart.
        interaction: Ablation: `separate` sums a network per edge kind; `co_attention` is DCR-Net's.
        reads: What the encoder is given: each `turn` alone, or the `dialogue` with its speakers.
    """

    def __init__(
        self,
        schema: Schema,
        layers: int = 2,
        heads: int = 8,
        graph_dropout: float = 0.1,
        speaker_reach: int | None = 1,
        recurrent_tasks: Sequence[str] = ("act",),
        speaker_graph: bool = True,
        cross_turn_edges: bool = True,
        cross_task_edges: bool = True,
        interaction: Literal["joint", "separate", "co_attention"] = "joint",
        reads: Reading = "turn",
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, **kwargs)
        require(self.settings, at_least(2), "layers")
        width, dropout = self.hparams["hidden_size"], self.hparams["dropout"]
        tasks = self.schema.tasks
        both_ways = self.hparams["context"] == "full"
        self.interaction = interaction
        self.dropout = Dropout(dropout)

        fits = self.encoder.width == width and not self.encoder.pretrained
        self.project = nn.Identity() if fits else nn.Linear(self.encoder.width, width)
        self.speaker_block = (
            GraphAttentionBlock(width, heads, 2, dropout) if speaker_graph else None
        )
        self.views = nn.ModuleList(
            PackedRNN(width, width // 2 if both_ways else width, both_ways) for _ in tasks
        )
        self.task_blocks = nn.ModuleList(
            GraphAttentionBlock(width, heads, layers, graph_dropout)
            for _ in range({"joint": 1, "separate": 2, "co_attention": 0}[interaction])
        )
        self.decoders = nn.ModuleList(
            PackedRNN(width, width, bidirectional=False)
            if task.name in recurrent_tasks
            else Linear(width, width)
            for task in tasks
        )
        self.classifiers = nn.ModuleList(nn.Linear(width, len(task.labels)) for task in tasks)

    def make_builder(self) -> GraphBuilder:
        settings = self.hparams
        edge_rules: dict[str, EdgeRule] = {
            "cross_turn": complete if settings["cross_turn_edges"] else no_edges,
            "cross_task": complete if settings["cross_task_edges"] else no_edges,
        }
        if settings["speaker_graph"]:
            edge_rules["speaker"] = same_speaker(settings["speaker_reach"])
        return turn_builder(settings["reads"], edge_rules=edge_rules, **self.builder_settings())

    def forward(self, batch: Batch) -> Output:
        dialogues = Packing(batch.node_count, self.device)
        kinds = len(self.builder.edge_kinds)
        graphs = DenseGraphs.from_edges(batch.edge_index, batch.edge_type, kinds, dialogues)

        turns = self.project(self.encode_sequences(batch))
        if self.speaker_block is not None:
            speaker_graphs = graphs.map(lambda links: links[SPEAKER_KINDS].any(0))
            turns = turns + self.speaker_block(turns, speaker_graphs)

        views = torch.stack(
            [turns + view(self.dropout(turns), dialogues) for view in self.views], 1
        )
        views = views + self.interact(views.flatten(0, 1), graphs).view_as(views)

        logits = {}
        for task, view, decoder, classifier in zip(
            self.schema.tasks,
            self.dropout(views).unbind(1),
            self.decoders,
            self.classifiers,
            strict=True,
        ):
            decoded = decoder(view, dialogues) if isinstance(decoder, PackedRNN) else decoder(view)
            logits[task.name] = classifier(turns + decoded)
        return Output(logits, {"turns": turns, "views": views})

    def interact(self, nodes: Tensor, graphs: DenseGraphs) -> Tensor:
        """What each of the N × K nodes learns from the others."""
        same_task = torch.eye(len(self.schema.tasks), dtype=torch.bool, device=nodes.device)
        cross_turn = graphs.map(lambda links: _per_task(links[CROSS_TURN], same_task))
        cross_task = graphs.map(lambda links: _per_task(links[CROSS_TASK], ~same_task))
        if self.interaction == "co_attention":
            return co_attention(nodes, cross_task)
        if self.interaction == "separate":
            return self.task_blocks[0](nodes, cross_turn) + self.task_blocks[1](nodes, cross_task)
        union = list(map(torch.logical_or, cross_turn.links, cross_task.links, strict=True))
        return self.task_blocks[0](nodes, DenseGraphs(graphs.packing, union))

    def explain(self, batch: Batch) -> Iterator[Reason]:
        """The multi-head layers' attention: the mean of the heads, summed over a turn's nodes."""
        names = [task.name for task in self.schema.tasks]
        kinds = [""] if self.interaction == "joint" else [" within its task", " across tasks"]
        views = [
            (block, [f"Attention for {name}{kind}" for name in names])
            for block, kind in zip(self.task_blocks, kinds, strict=False)
        ]
        if self.speaker_block is not None:
            views.append((self.speaker_block, ["Attention in the speaker graph"]))
        for block, titles in views:
            with inputs_of(cast(GraphAttentionBlock, block).spread.dropout) as seen:
                self(batch)
            turns, each = batch.num_nodes, len(titles)
            weights = seen[0][0].float().mean(0).view(turns, each, turns, each).sum(3)
            for turn, rows in enumerate(weights):
                yield from (Reason(turn, *shown) for shown in zip(titles, rows, strict=True))


def _per_task(turn_links: Tensor, task_links: Tensor) -> Tensor:
    """[graphs, N, N] and [K, K] to links between (turn, task) nodes, [graphs, N × K, N × K]."""
    links = turn_links[:, :, None, :, None] & task_links[:, None, :]
    return links.flatten(3).flatten(1, 2)
