"""A small saved model of each method, trained for a few steps without a Trainer."""

import torch
from msgspec.structs import replace

from graphs.schema import Schema
from lightning_modules import CKCL, GEDA, TRADE, Baseline, CoGAT, TucoreGCN
from lightning_modules.losses import combine
from lightning_modules.model_folder import ModelFolder
from tests.ckcl_samples import SMALL_CKCL, write_atomic
from tests.samples import CHATS, RELATION_TASK, SCENES, SMALL, TURN_TASKS
from tests.states import BOOKINGS, STATE_TASK, TINY
from turngraph import checks

ALL_PAIRS = Schema(
    (replace(RELATION_TASK.tasks[0], metric="docred_f1", all_pairs=True, conversational=False),)
)
CASES = {
    "baseline": (Baseline, TURN_TASKS, CHATS, SMALL),
    "ckcl": (CKCL, TURN_TASKS, CHATS, {**SMALL_CKCL, "backbone": "graph"}),
    "cogat": (CoGAT, TURN_TASKS, CHATS, {**SMALL, "heads": 2}),
    "geda": (GEDA, RELATION_TASK, SCENES, {**SMALL, "pair_size": 8}),
    "geda-all-pairs": (GEDA, ALL_PAIRS, SCENES, {**SMALL, "pair_size": 8}),
    "trade": (TRADE, STATE_TASK, BOOKINGS, {**TINY, "slot_messages": True}),
    "tucore": (TucoreGCN, RELATION_TASK, SCENES, SMALL),
    "tucore-turns": (TucoreGCN, TURN_TASKS, CHATS, SMALL),
}


def untrained(case, folder, tiny_encoder, **changes):
    method, schema, dialogues, settings = CASES[case]
    if method is CKCL:
        changes |= {"knowledge": write_atomic(folder / "atomic"), "retriever": tiny_encoder("bert")}
    torch.manual_seed(0)
    return checks.prepared(method(schema, **settings | changes), dialogues), dialogues


def saved(case, folder, tiny_encoder, steps=30, **changes):
    model, dialogues = untrained(case, folder, tiny_encoder, **changes)
    batch = checks.batch_of(model, dialogues)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(steps):
        optimizer.zero_grad()
        combine(model.losses(batch, model(batch)), average=True, filler=False)[0].backward()
        optimizer.step()
    ModelFolder(folder / "model").save(model)
    return folder / "model"
