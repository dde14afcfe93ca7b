"""A miniature knowledge base in ATOMIC's format, and COSMIC written the slow, obvious way."""

import csv
import json

import torch
from torch import nn
from torch.func import functional_call

from graphs.feature_graph import RELATIONS

EVENTS = {
    "PersonX breaks the ___": ("none", "pays for it", "ashamed", "sweeps up", "cross"),
    "PersonX thanks PersonY": ("to be polite", "smiles", "grateful", "blushes", "valued"),
    "PersonX waits for a parcel": ("to get it", "stays in", "bored", "none", "none"),
}
SMALL_CKCL = {"embedding_size": 16, "hidden_size": 16, "state_size": 6, "emotion_size": 10}


def write_atomic(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "events.csv").open("w", newline="") as file:
        rows = [[event, *(json.dumps([each]) for each in said)] for event, said in EVENTS.items()]
        csv.writer(file).writerows([["event", *RELATIONS], *rows])
    return str(folder)


def slow_cosmic(model, text, knowledge, speakers, attend=True):
    """One dialogue, one direction, turn and person at a time, through torch's own GRUCell."""
    u = model.read_text(text)
    turns = list(range(len(u)))
    emotions = []
    for direction, order in enumerate([turns, turns[::-1]][: model.directions]):
        by_turn = _one_direction(model, direction, u, knowledge, speakers, order, attend)
        emotions.append(torch.stack([by_turn[t] for t in turns]))
    m = model.recurrent_dropout(torch.cat(emotions, 1))
    if model.final_query is not None:
        seen = [m if model.directions == 2 else m[: t + 1] for t in turns]
        m = torch.stack(
            [(seen[t] @ model.final_query(m[t])).tanh().softmax(0) @ seen[t] for t in turns]
        )
    return model.output(m).relu() + (u if model.residual else 0)


def _one_direction(model, direction, u, knowledge, speakers, order, attend):
    def cell(cells, role):
        own, known = role * model.directions + direction, cells.known[role]
        rows = slice(direction * 3 * cells.size, (direction + 1) * 3 * cells.size)
        weights = {
            "weight_ih": torch.cat([known.weight[rows], cells.computed_weight[own].T], 1),
            "bias_ih": known.bias[rows],
            "weight_hh": cells.state_weight[own].T,
            "bias_hh": cells.state_bias.view(-1, 3 * cells.size)[own],
        }
        gru = nn.GRUCell(weights["weight_ih"].size(1), cells.size)
        return lambda inputs, state: functional_call(gru, weights, (torch.cat(inputs), state))

    g_cell, n_cell, e_cell = (
        cell(each, 0) for each in (model.context, model.intent, model.emotion)
    )
    own_q, own_r, other_q, other_r = (
        cell(each, role) for each in (model.speaker, model.listener) for role in (0, 1)
    )
    size, drop = model.context.size, model.recurrent_dropout
    g, e = u.new_zeros(size), u.new_zeros(model.emotion.size)
    q, r, n = (dict.fromkeys(speakers, g) for _ in range(3))
    history, emotions = [], {}
    for t in order:
        s = speakers[t]
        x_intent, x_effect, x_react, o_effect, o_react = knowledge[t]
        g = g_cell([u[t], q[s], r[s]], g)
        c = torch.zeros_like(g)
        if history and attend:
            earlier = torch.stack(history)
            if model.attention == "simple":
                scores = earlier @ model.score.weight[direction]
            else:
                scores = (earlier @ model.score(u[t]).view(-1, size)[direction]).tanh()
            c = scores.softmax(0) @ earlier
        q[s], r[s] = own_q([x_effect, c], q[s]), own_r([u[t], x_react, c], r[s])
        for listener in set(speakers) - {s}:
            q[listener] = other_q([o_effect, q[s]], q[listener])
            r[listener] = other_r([u[t], o_react, r[s]], r[listener])
        n[s] = n_cell([x_intent, q[s]], n[s])
        e = e_cell([u[t], q[s], r[s], n[s]], e)
        g, e = drop(g), drop(e)
        q, r, n = ({who: drop(state) for who, state in each.items()} for each in (q, r, n))
        history.append(g)
        emotions[t] = e
    return emotions


def slow_contrastive(vectors, labels, class_weights=None, temperature=0.07):
    rows = [i for i, label in enumerate(labels) if label >= 0]
    unit = vectors / vectors.norm(dim=1, keepdim=True)
    total = vectors.sum() * 0
    for i in rows if len(rows) > 1 else []:
        kernel = {j: (unit[i] @ unit[j] / temperature).exp() for j in rows if j != i}
        positive = sum(((labels[j] == labels[i]) + 1e-7) * k for j, k in kernel.items())
        rarity = vectors.new_tensor(len(rows) / labels.count(labels[i])).log()
        weight = rarity if class_weights is None else class_weights[labels[i]]
        total = total - weight * (positive / sum(kernel.values())).log()
    return total / max(1, len(rows))
