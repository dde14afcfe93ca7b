import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch

from graphs.edges import same_speaker
from graphs.graph import DialogueGraph
from graphs.pair_graph import PairGraphBuilder
from graphs.store import GraphStore
from graphs.tokenizers import WordTokenizer
from graphs.turn_graph import TurnGraphBuilder
from tests.samples import TURN_TASKS, dialogues


@given(
    st.lists(dialogues, min_size=1, max_size=4),
    st.sampled_from([TurnGraphBuilder, PairGraphBuilder]),
    st.data(),
)
def test_batches_equal_pygs_own(records, kind, data):
    builder = kind(TURN_TASKS, WordTokenizer(), {"speaker": same_speaker()})
    builder.fit(records)
    graphs = [graph for record in records for graph in builder.build(record)]
    chosen = data.draw(st.lists(st.integers(0, len(graphs) - 1), min_size=1, max_size=6))
    ours = GraphStore.from_graphs(map(builder.build, records)).batch(chosen)
    stock = Batch.from_data_list([graphs[number] for number in chosen])
    assert (ours.num_graphs, ours.num_nodes) == (stock.num_graphs, stock.num_nodes)
    for name in {*stock.keys()} - {"num_nodes"}:
        torch.testing.assert_close(ours[name], stock[name])


def test_graphs_stored_in_parts_keep_their_values(monkeypatch):
    monkeypatch.setattr("graphs.store.GRAPHS_AT_ONCE", 1)
    values = [200, -1, 2**60 + 1, 40_000]
    store = GraphStore.from_graphs([DialogueGraph.of(1, tokens=[n], item=[0])] for n in values)
    assert store.batch(range(4)).tokens.tolist() == values


def test_only_names_that_promise_it_are_shifted(tmp_path):
    values = {"speaker_index": [0, 1], "reply_node": [0, 1], "first_token": [2], "big": [-1, 2**40]}
    graph = DialogueGraph.of(nodes=2, tokens=[5, 6, 70_000], item=[0], **values)
    GraphStore.from_graphs([[graph], [graph]]).save(tmp_path / "graphs")
    batch = GraphStore.load(tmp_path / "graphs").batch([0, 1])
    assert {name: batch[name].tolist() for name in [*values, "tokens", "dialogue"]} == {
        "speaker_index": [0, 1, 0, 1],
        "reply_node": [0, 1, 2, 3],
        "first_token": [2, 5],
        "big": [-1, 2**40] * 2,
        "tokens": [5, 6, 70_000] * 2,
        "dialogue": [0, 1],
    }
    moved = batch.to("meta")
    assert (moved.tokens.device.type, moved.node_count.device.type) == ("meta", "cpu")
