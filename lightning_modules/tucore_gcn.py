"""TUCORE-GCN: Graph Based Network with Contextualized Representations of Turns in Dialogue
(Lee and Choi, EMNLP 2021)."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphs.builder import GraphBuilder
from graphs.edges import same_speaker
from graphs.pair_graph import SPEAKER_IDS, PairGraphBuilder
from graphs.schema import Schema, Task
from lightning_modules.base import DialogueModule, Output
from lightning_modules.layers.attention import TurnAttention
from lightning_modules.layers.dropout import Dropout
from lightning_modules.layers.packing import Packing, mean_by
from lightning_modules.layers.recurrent import PackedRNN
from lightning_modules.layers.relational import RelationalConvolution
from lightning_modules.readouts import OneVersusRestReadout, Readout


class TucoreGCN(DialogueModule):
    """Finds the relations between a subject and an object, or a turn's label from its speaker
    and its text.

        H       = encoder(words + speakers)              [tokens, d]
        Z       = turn attention(H)
        h⁰      = mean of Z over each turn and argument; the summary of Z for the dialogue
        h^(l+1) = ReLU(RGCN(h^l, its turn nodes passed through a BiLSTM))
        y       = Linear(the dialogue, subject and object nodes of every h^l)

    Edges link the dialogue with each turn, the turns of one speaker, and each argument with the
    turns in which it speaks or is named.

    Args:
        layers: The graph layers.
        turn_window: How many turns on each side a token attends to.
        graph_dropout: The rate after each graph convolution.
        lstm_dropout: The rate after each BiLSTM; between its two layers it is half that.
        lstm_crosses_turns: False reads each turn as a sequence of one, as the authors' code does.
        turn_loss: For labelling turns; the paper trains each class against the rest.
    """

    kinds = ("relation", "turn")

    def __init__(
        self,
        schema: Schema,
        layers: int = 2,
        turn_window: int = 1,
        graph_dropout: float = 0.6,
        lstm_dropout: float = 0.4,
        lstm_crosses_turns: bool = True,
        turn_loss: Literal["softmax", "one_versus_rest"] = "softmax",
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, **kwargs)
        width, dropout = self.encoder.width, self.hparams["dropout"]
        kinds = len(self.builder.edge_kinds)
        self.speakers = nn.Embedding(SPEAKER_IDS, self.encoder.embedding_size)
        nn.init.normal_(self.speakers.weight, std=0.02)
        self.turn_attention = TurnAttention(width, self.encoder.heads, turn_window, dropout)
        self.layers = nn.ModuleList(
            TurnGraphLayer(width, kinds, lstm_dropout, graph_dropout) for _ in range(layers)
        )
        self.dropout = Dropout(dropout)
        self.classifiers = nn.ModuleList(
            nn.Linear(3 * (layers + 1) * width, len(task.labels)) for task in self.schema.tasks
        )

    def make_builder(self) -> GraphBuilder:
        return PairGraphBuilder(edge_rules={"speaker": same_speaker()}, **self.builder_settings())

    def make_readout(self, task: Task) -> Readout:
        if task.kind == "turn" and self.hparams["turn_loss"] == "one_versus_rest":
            return OneVersusRestReadout(task, self.schema.tasks.index(task))
        return super().make_readout(task)

    def forward(self, batch: Batch) -> Output:
        sequences = Packing(batch.token_count, self.device)
        nodes = NodePlaces(batch.node_count, self.device, self.hparams["lstm_crosses_turns"])

        speakers = self.speakers(batch.node_speaker[batch.token_node])
        states = self.encoder(batch.tokens, sequences, batch.segments, added=speakers)
        turn = torch.where(batch.node_turn[batch.token_node] < 0, -1, batch.token_node)
        states = self.turn_attention(states, turn, sequences)

        h = mean_by(states, batch.token_node, batch.num_nodes)
        summaries = self.encoder.summarise(states, sequences).to(h.dtype)
        h = h.index_copy(0, nodes.read[:, 0], summaries)
        read = [h[nodes.read]]
        for layer in self.layers:
            h = layer(h, nodes, batch.edge_index, batch.edge_type)
            read.append(h[nodes.read])

        pairs = self.dropout(torch.cat(read, dim=1).flatten(1))
        classifiers = zip(self.schema.tasks, self.classifiers, strict=True)
        return Output({task.name: linear(pairs) for task, linear in classifiers}, {"pairs": pairs})


class NodePlaces:
    """Where the nodes of each kind lie in a batch.

    Attributes:
        read: [graphs, 3] The dialogue, subject and object nodes.
        turns: [all turns] The turn nodes.
        turn_sequences: How the BiLSTM groups them.
    """

    def __init__(self, node_count: Tensor, device: torch.device, crosses_turns: bool) -> None:
        graphs = Packing(node_count, device)
        ends = graphs.starts + graphs.lengths
        read = np.stack([graphs.starts, ends - 2, ends - 1], axis=1)
        turns = np.delete(np.arange(graphs.total), read.ravel())
        self.read, self.turns = graphs.to_device(read), graphs.to_device(turns)
        lengths = graphs.lengths - 3 if crosses_turns else np.ones_like(turns)
        self.turn_sequences = Packing(lengths, device)


class TurnGraphLayer(nn.Module):
    """A BiLSTM along the turns, then a convolution over the whole graph."""

    def __init__(self, width: int, kinds: int, lstm_dropout: float, graph_dropout: float) -> None:
        super().__init__()
        self.lstm = PackedRNN(width, width, layers=2, dropout=lstm_dropout / 2)
        self.merge = nn.Sequential(Dropout(lstm_dropout), nn.Linear(2 * width, width))
        self.convolution = RelationalConvolution(width, kinds)
        self.dropout = Dropout(graph_dropout)

    def forward(
        self, h: Tensor, nodes: NodePlaces, edge_index: Tensor, edge_type: Tensor
    ) -> Tensor:
        turns = self.merge(self.lstm(h.index_select(0, nodes.turns), nodes.turn_sequences))
        h = h.index_copy(0, nodes.turns, turns.to(h.dtype))
        return self.dropout(self.convolution(h, edge_index, edge_type).relu())
