"""Co-GAT against the paper's equations, written out one dialogue and one node at a time."""

import pytest
import torch
import torch.nn.functional as F

from graphs.schema import Schema, Task
from lightning_modules import CoGAT
from tests.samples import CHATS, SMALL, TURN_TASKS
from turngraph.checks import batch_of, prepared

THREE_TASKS = Schema((*TURN_TASKS.tasks, Task("topic", "turn", ("a", "b"), "accuracy")))


def heads(layer, x, hears):
    z = layer.project(x).view(len(x), layer.heads, -1)
    p, q = layer.score.unbind(2)
    rows = []
    for i in range(len(x)):
        near = z[[j for j in range(len(x)) if i == j or hears(i, j)]]
        scores = F.leaky_relu(
            (p * z[i]).sum(1) + (q * near).sum(2) + layer.score_bias.flatten(), 0.2
        )
        rows.append((scores.softmax(0)[..., None] * near).sum(0).flatten())
    return torch.stack(rows)


def block(layers, x, hears):
    for single in layers.single_heads:
        x = heads(single, x, hears)
    return F.elu(heads(layers.merge, F.elu(heads(layers.spread, x, hears)), hears))


def by_the_paper(model, dialogue):
    settings, n = model.hparams, len(dialogue.turns)
    words = model.builder.tokenizer.encode([turn.text for turn in dialogue.turns])
    lstm, embedding = model.encoder.rnn.layers[0], model.encoder.embedding
    h = torch.stack([lstm(embedding(torch.tensor(ids)))[0].amax(0) for ids in words])

    def next_by_same_speaker(i, j):
        who = [turn.speaker for turn in dialogue.turns]
        return who[i] == who[j] and who[i] not in who[min(i, j) + 1 : max(i, j)]

    def cross_turn(i, j):
        return settings.cross_turn_edges and i // n == j // n

    def cross_task(i, j):
        return settings.cross_task_edges and i // n != j // n

    if settings.speaker_graph:
        h = h + block(model.speaker_block, h, next_by_same_speaker)
    x = torch.cat([h + view.layers[0](h)[0] for view in model.views])
    if settings.interaction == "joint":
        x = x + block(model.task_blocks[0], x, lambda i, j: cross_turn(i, j) or cross_task(i, j))
    elif settings.interaction == "separate":
        x = (
            x
            + block(model.task_blocks[0], x, cross_turn)
            + block(model.task_blocks[1], x, cross_task)
        )
    else:
        others = [x[[j for j in range(len(x)) if cross_task(i, j)]] for i in range(len(x))]
        x = x + torch.stack([(rest @ x[i]).softmax(0) @ rest for i, rest in enumerate(others)])
    act, *rest = x.split(n)
    decoded = [model.decoders[0].layers[0](act)[0]]
    decoded += [linear(view) for linear, view in zip(model.decoders[1:], rest, strict=True)]
    return torch.cat(
        [top(h + each) for top, each in zip(model.classifiers, decoded, strict=True)], 1
    )


@pytest.mark.parametrize(
    "switch",
    [
        {},
        {"layers": 4},
        {"speaker_graph": False},
        {"cross_turn_edges": False},
        {"cross_task_edges": False},
        {"interaction": "separate"},
        {"interaction": "co_attention"},
    ],
    ids=str,
)
@pytest.mark.parametrize("schema", [TURN_TASKS, THREE_TASKS], ids=["two tasks", "three tasks"])
def test_batched_model_equals_the_equations(schema, switch):
    model = prepared(CoGAT(schema, heads=3, **SMALL, **switch), CHATS).double()
    ours = torch.cat(list(model(batch_of(model, CHATS)).logits.values()), 1)
    torch.testing.assert_close(ours, torch.cat([by_the_paper(model, chat) for chat in CHATS]))


def test_full_context_reads_later_turns():
    model = prepared(CoGAT(TURN_TASKS, **SMALL), CHATS)
    opening = [(turn.speaker, turn.text) for turn in CHATS[0].turns[:2]]
    first, second = model.predict([opening, [opening[0], ("Bo", "Thanks a lot")]])
    assert first["turns"][0]["probabilities"] != second["turns"][0]["probabilities"]
