"""What must hold for any method. Our own tests run these, and so can a subclass's."""

import copy
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor
from torch_geometric.data import Batch

from graphs.dialogue import Dialogue
from graphs.store import GraphStore
from lightning_modules.base import DialogueModule
from lightning_modules.losses import combine
from lightning_modules.model_folder import ModelFolder
from turngraph.loading import load

TOLERANCE = 1e-4
OVERFIT_STEPS, OVERFIT_RATE, OVERFIT_SCORE = 1000, 3e-3, 0.99
Check = Callable[[DialogueModule, Sequence[Dialogue]], None]


def check_method(model: DialogueModule, dialogues: Sequence[Dialogue]) -> None:
    """Runs every check on a copy of a small, new model, with a few labelled dialogues.

    Raises:
        AssertionError: Naming what does not hold.
    """
    for check in CHECKS:
        check(prepared(model, dialogues), dialogues)


def prepared(model: DialogueModule, dialogues: Sequence[Dialogue]) -> DialogueModule:
    """A copy with its vocabulary fitted, as at the start of training, in evaluation mode."""
    device, model = model.device, copy.deepcopy(model)
    model.builder.fit(dialogues)
    model.setup("fit")
    return model.to(device).eval()


def batch_of(model: DialogueModule, dialogues: Sequence[Dialogue]) -> Batch:
    store = GraphStore.from_graphs(map(model.builder.build, dialogues))
    return store.batch(list(range(len(store)))).to(model.device)


def batch_does_not_matter(model: DialogueModule, dialogues: Sequence[Dialogue]) -> None:
    store = GraphStore.from_graphs(map(model.builder.build, dialogues))
    alone = [_logits(model, store.batch([graph]).to(model.device)) for graph in range(len(store))]
    together = _logits(model, batch_of(model, dialogues))
    _require(_close(torch.cat(alone), together), "A prediction depends on the rest of its batch.")


def every_parameter_learns(model: DialogueModule, dialogues: Sequence[Dialogue]) -> None:
    _loss(model.train(), batch_of(model, dialogues)).backward()
    idle = [
        name
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
        and (parameter.grad is None or not parameter.grad.isfinite().all())
    ]
    _require(not idle, f"These parameters get no finite gradient: {', '.join(idle)}.")
    # Some biases shift all of a softmax's inputs alike, so only matrices must move.
    still = [
        name
        for name, parameter in model.named_parameters()
        if parameter.grad is not None and parameter.squeeze().ndim > 1 and not parameter.grad.any()
    ]
    _require(not still, f"These parameters get a gradient of zero: {', '.join(still)}.")


def edges_matter(model: DialogueModule, dialogues: Sequence[Dialogue]) -> None:
    batch = batch_of(model, dialogues)
    if not model.builder.edge_kinds or model.builder.edge_control == "none":
        return
    before = _logits(model, batch)
    batch.edge_index, batch.edge_type = batch.edge_index[:, :0], batch.edge_type[:0]
    _require(not _close(before, _logits(model, batch)), "Removing all edges changes nothing.")


def edge_controls_apply(model: DialogueModule, dialogues: Sequence[Dialogue]) -> None:
    if not model.builder.edge_kinds:
        return
    builder = copy.copy(model.builder)
    builder.edge_control = "none"
    left = sum(len(graph.edge_type) for each in dialogues for graph in builder.build(each))
    _require(not left, "`edges: none` leaves edges. Make them with `controlled_edges`.")


def past_context_is_causal(model: DialogueModule, dialogues: Sequence[Dialogue]) -> None:
    if model.builder.context != "past":
        return
    for dialogue in dialogues:
        whole = batch_of(model, [dialogue])
        logits = _logits(model, whole)
        for length in range(1, len(dialogue.turns)):
            if (earlier := whole.item < length).any():
                start = batch_of(model, [replace(dialogue, turns=dialogue.turns[:length])])
                same = _close(_logits(model, start), logits[earlier])
                _require(same, "With `context: past`, a later turn changes an earlier prediction.")


def overfits(model: DialogueModule, dialogues: Sequence[Dialogue]) -> None:
    batch = batch_of(model, dialogues)
    optimizer = torch.optim.Adam(model.parameters(), lr=OVERFIT_RATE)
    for step in range(1, OVERFIT_STEPS + 1):
        optimizer.zero_grad()
        _loss(model.train(), batch).backward()
        optimizer.step()
        if step % 10 == 0 and _lowest_score(model.eval(), batch) >= OVERFIT_SCORE:
            return
    raise AssertionError(f"{OVERFIT_STEPS} steps do not learn these few dialogues by heart.")


def reloads(model: DialogueModule, dialogues: Sequence[Dialogue]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ModelFolder(Path(folder) / "model").save(model)
        loaded = load(folder, trust_code=True).to(model.device)
        same = loaded.predict(dialogues) == model.predict(dialogues)
    _require(same, "The reloaded model predicts something else.")


CHECKS: tuple[Check, ...] = (
    batch_does_not_matter,
    every_parameter_learns,
    edges_matter,
    edge_controls_apply,
    past_context_is_causal,
    reloads,
    overfits,
)


@torch.no_grad()
def _logits(model: DialogueModule, batch: Batch) -> Tensor:
    return torch.cat([logits.flatten(1) for logits in model(batch).logits.values()], dim=1)


def _loss(model: DialogueModule, batch: Batch) -> Tensor:
    return combine(model.losses(batch, model(batch)), average=True, filler=False)[0]


@torch.no_grad()
def _lowest_score(model: DialogueModule, batch: Batch) -> float:
    decoded, scores = model.decode(batch, model(batch)), []
    for name, readout in model.readouts.items():
        readout.reset()
        readout.update(decoded[name], batch)
        scores.append(readout.scores(calibrate=True)[readout.task.metric])
    return min(scores)


def _close(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, TOLERANCE, TOLERANCE)


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise AssertionError(complaint)
