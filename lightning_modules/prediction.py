"""Answers for any number of new dialogues, in their order and in bounded memory."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import torch

from graphs.dialogue import Dialogue, Turn
from graphs.errors import TurngraphError
from graphs.graph import DialogueGraph
from graphs.limits import check_limits
from graphs.predictions import annotate, with_pairs
from graphs.records import BadRecord, Layout, spell_speakers_one_way, to_dialogue
from graphs.store import GraphStore, cost_of

if TYPE_CHECKING:
    from lightning_modules.base import DialogueModule

PREDICTION_TOKENS = 8192
# Enough for batches of similar length, and few enough to hold in memory.
BATCHES_AT_ONCE = 8
MOST_DIALOGUES_AT_ONCE = 2048
EXAMPLE = 'as in predict([[("Ann", "Hello."), ("Bo", "Hi.")]])'

GivenDialogue = Dialogue | dict[str, Any] | Sequence[Any]


def stream_predictions(
    model: DialogueModule, dialogues: Iterable[GivenDialogue], batch_size: int | None = None
) -> Iterator[dict[str, Any]]:
    if batch_size is not None and batch_size < 1:
        raise TurngraphError(f"batch_size must be 1 or more, not {batch_size}.")
    waiting: list[Dialogue] = []
    graphs: list[list[DialogueGraph]] = []
    load = 0
    for dialogue in _checked(dialogues):
        waiting.append(with_pairs(dialogue, model.schema))
        graphs.append(list(model.builder.build(waiting[-1])))
        load += len(graphs[-1]) if batch_size else sum(map(cost_of, graphs[-1]))
        full = load >= BATCHES_AT_ONCE * (batch_size or PREDICTION_TOKENS)
        if full or len(waiting) == MOST_DIALOGUES_AT_ONCE:
            yield from _answer(model, waiting, GraphStore.from_graphs(graphs), batch_size)
            waiting, graphs, load = [], [], 0
    yield from _answer(model, waiting, GraphStore.from_graphs(graphs), batch_size)


@contextmanager
def evaluating(model: DialogueModule) -> Iterator[None]:
    """No dropout and no gradients, in the precision that training would choose here."""
    was_training, device = model.training, model.device
    in_bf16 = model.encoder.gains_from_bf16(device)
    if was_training:
        model.eval()
    try:
        with (
            torch.inference_mode(),
            torch.autocast(device.type, torch.bfloat16) if in_bf16 else nullcontext(),
        ):
            yield
    finally:
        if was_training:
            model.train()


def _answer(
    model: DialogueModule, dialogues: list[Dialogue], store: GraphStore, batch_size: int | None
) -> list[dict[str, Any]]:
    batches = store.by_count(batch_size) if batch_size else store.by_length(PREDICTION_TOKENS)
    predictions = []
    with evaluating(model):
        for graphs in batches:
            predictions += model.predict_step(store.batch(graphs).to(model.device))
    return annotate(dialogues, predictions, model.schema)


def _checked(dialogues: Iterable[GivenDialogue]) -> Iterator[Dialogue]:
    if isinstance(dialogues, str | bytes | os.PathLike | dict) or not isinstance(
        dialogues, Iterable
    ):
        raise TurngraphError(
            f"Give a list of dialogues, {EXAMPLE}. For a file, give "
            "datamodules.readers.custom.stream_dialogues(path)."
        )
    layout = Layout()
    for number, given in enumerate(dialogues, start=1):
        try:
            dialogue = given if isinstance(given, Dialogue) else _as_dialogue(given, layout)
        except BadRecord as error:
            raise TurngraphError(f"Dialogue {number}: {error}") from error
        check_limits(dialogue, f"Dialogue {number}")
        yield dialogue


def _as_dialogue(given: object, layout: Layout) -> Dialogue:
    # A pair of strings is a turn whose dialogue lacks its brackets.
    is_turn = isinstance(given, tuple) and list(map(type, given)) == [str, str]
    if isinstance(given, list | tuple) and not is_turn:
        given = {"turns": [each.to_dict() if isinstance(each, Turn) else each for each in given]}
    if not (isinstance(given, dict) and layout.is_dialogue(given)):
        raise BadRecord(f"expected a dict with `turns` or a list of turns, {EXAMPLE}.")
    dialogue = to_dialogue(given, layout)
    try:
        "".join(turn.line for turn in dialogue.turns).encode()
    except UnicodeEncodeError as error:
        raise BadRecord("holds half of an escaped character, such as \\ud83d.") from error
    spell_speakers_one_way(dialogue.turns)
    return dialogue
