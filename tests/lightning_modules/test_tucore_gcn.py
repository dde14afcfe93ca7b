import pytest
import torch

from graphs.errors import TurngraphError
from lightning_modules import TucoreGCN
from lightning_modules.layers.packing import Packing
from lightning_modules.tucore_gcn import NodePlaces, TurnGraphLayer
from tests.samples import RELATION_TASK, SCENES, SMALL
from turngraph.checks import batch_of, prepared

CPU = torch.device("cpu")


def by_the_paper(model, graph):
    one = Packing([len(graph.tokens)], CPU)
    node, nodes = graph.token_node.tolist(), graph.num_nodes
    speakers = model.speakers(graph.node_speaker[node])
    turn = torch.tensor([each if 0 < each < nodes - 2 else -1 for each in node])
    z = model.turn_attention(model.encoder(graph.tokens, one, graph.segments, speakers), turn, one)
    h = torch.stack([z[0], *(z[graph.token_node == each].mean(0) for each in range(1, nodes))])
    read = [h[0], h[-2], h[-1]]
    for layer in model.layers:
        lower, upper = layer.lstm.layers
        h = torch.cat([h[:1], layer.merge(upper(lower(h[1:-2])[0])[0]), h[-2:]])
        h = layer.convolution(h, graph.edge_index, graph.edge_type).relu()
        read += [h[0], h[-2], h[-1]]
    return model.classifiers[0](torch.cat(read))


def test_batched_model_equals_the_equations(tiny_encoder):
    model = prepared(TucoreGCN(RELATION_TASK, encoder=tiny_encoder("bert")), SCENES).double()
    graphs = [graph for scene in SCENES for graph in model.builder.build(scene)]
    expected = torch.stack([by_the_paper(model, graph) for graph in graphs])
    torch.testing.assert_close(model(batch_of(model, SCENES)).logits["relation"], expected)


@pytest.mark.parametrize("crosses_turns", [True, False])
def test_the_lstm_carries_one_turn_to_the_others(crosses_turns):
    layer = TurnGraphLayer(8, kinds=1, lstm_dropout=0, graph_dropout=0)
    h = torch.randn(6, 8, requires_grad=True)
    no_edges = torch.zeros(2, 0, dtype=torch.long)
    output = layer(h, NodePlaces(torch.tensor([6]), CPU, crosses_turns), no_edges, no_edges[0])
    (influence,) = torch.autograd.grad(output[2].sum(), h)
    assert influence.any(1).tolist() == [False, crosses_turns, True, crosses_turns, False, False]


def test_relations_have_no_past_context():
    with pytest.raises(TurngraphError, match="labelling turns"):
        TucoreGCN(RELATION_TASK, context="past", **SMALL)
