"""Predictions as one self-contained page. This gives the data, and `page.js` draws it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import IO, Any

import numpy as np

from graphs.dialogue import Dialogue
from graphs.graph import DialogueGraph
from graphs.predictions import with_pairs
from graphs.state_text import split_words
from graphs.store import GraphStore
from lightning_modules.base import DialogueModule
from lightning_modules.explanation import Reason
from lightning_modules.prediction import evaluating
from turngraph.outputs.lines import Answered, as_json

MOST_SHOWN = 6
Fields = dict[str, Any]


def write_page(
    file: IO[str], answered: Iterable[Answered], model: DialogueModule, source: str, explained: int
) -> None:
    """Every dialogue has its answers, and the first `explained` their graphs and reasons."""
    parts = files(__package__)
    html, style, script = (
        (parts / f"page.{suffix}").read_text(encoding="utf-8") for suffix in ("html", "css", "js")
    )
    top, bottom = html.replace("/* style */", style).split("<!-- data -->")
    about = {"method": type(model).__name__, "source": source, "explained": explained}
    file.write(top + _embedded("about", {**about, "edgeKinds": model.builder.edge_kinds}))
    for number, (found, record) in enumerate(answered):
        answers = dict(_answers(record, model))
        dialogue = with_pairs(found.dialogue, model.schema)
        shown = {
            "id": dialogue.id,
            "turns": [(turn.speaker, turn.text) for turn in dialogue.turns],
            "graphs": _explain(model, dialogue, answers) if number < explained else None,
            "answers": list(answers.values()),
        }
        file.write(_embedded("dialogue", shown))
    file.write(bottom.replace("/* script */", script))


def _embedded(name: str, data: Fields) -> str:
    """Without a `<`, no text can end the element or open a comment."""
    content = as_json(data).replace("<", "\\u003c")
    return f'<script type="application/json" class="{name}">{content}</script>\n'


def _answers(record: Fields, model: DialogueModule) -> Iterator[tuple[int, Fields]]:
    """Each answer by its `item`. A label's `wrong` is null where there is no gold."""
    task = model.schema.tasks[0]
    if task.kind == "relation":
        for item, pair in enumerate(record.get("relations", [])):
            if task.all_pairs:
                item = pair["subject_entity"] * len(record["entities"]) + pair["object_entity"]
            yield item, _pair_answer(pair, task.name)
        return
    for item, turn in enumerate(record["turns"]):
        if "predicted" in turn:
            labels = _turn_labels(turn) if task.kind == "turn" else _slot_labels(turn, model)
            yield item, {"turn": item, "labels": list(labels), "reasons": []}


def _label(name: str, predicted: Any, gold: Any, wrong: bool, chances: Fields) -> Fields:
    likeliest = sorted(chances.items(), key=lambda entry: -entry[1])[:MOST_SHOWN]
    judged = {"gold": gold, "wrong": None if gold is None else wrong}
    return {"name": name, "predicted": predicted, **judged, "chances": likeliest}


def _turn_labels(turn: Fields) -> Iterator[Fields]:
    for task, predicted in turn["predicted"].items():
        gold, chances = turn.get("labels", {}).get(task), turn.get("probabilities", {})
        yield _label(task, predicted, gold, predicted != gold, chances.get(task, {}))


def _slot_labels(turn: Fields, model: DialogueModule) -> Iterator[Fields]:
    spelling, state = getattr(model.builder, "spelling", "plain"), turn.get("state")
    slots = sorted({*turn["predicted"], *(state or ())})
    for slot in slots:
        predicted, gold = turn["predicted"].get(slot, "none"), (state or {}).get(slot) or "none"
        wrong = split_words(predicted, spelling) != split_words(gold, spelling)
        chances = {predicted: turn["probabilities"][slot]} if slot in turn["predicted"] else {}
        yield _label(slot, predicted, None if state is None else gold, wrong, chances)
    if not slots:
        yield _label("state", "empty", None if state is None else "empty", False, {})


def _pair_answer(pair: Fields, task: str) -> Fields:
    predicted, gold = (
        ", ".join(sorted(pair[key])) or "none" if key in pair else None
        for key in ("predicted", "labels")
    )
    evidence = {
        name: sorted({turn for turns in pair.get(key, {}).values() for turn in turns})
        for name, key in (("evidence", "predicted_evidence"), ("goldEvidence", "evidence"))
    }
    label = _label(task, predicted, gold, predicted != gold, pair.get("probabilities", {}))
    return {"pair": (pair["subject"], pair["object"]), "labels": [label], "reasons": [], **evidence}


def _explain(model: DialogueModule, dialogue: Dialogue, answers: dict[int, Fields]) -> list[Fields]:
    """The dialogue's distinct graphs. Each answer gains its reasons and its graph's number."""
    drawings: dict[str, tuple[int, Fields]] = {}
    with evaluating(model):
        for graph in model.builder.build(dialogue):
            drawing = {"nodes": model.builder.nodes(dialogue, graph), "edges": _edge_runs(graph)}
            number, _ = drawings.setdefault(as_json(drawing), (len(drawings), drawing))
            reasons = defaultdict(list)
            batch = GraphStore.from_graphs([[graph]]).batch([0]).to(model.device)
            for reason in model.explain(batch):
                if reason.item in answers:
                    reasons[reason.item].append(_heaviest(reason))
            for item in answers.keys() & graph.item.tolist():
                answers[item] |= {"graph": number, "reasons": reasons[item]}
    return [drawing for _, drawing in drawings.values()]


def _heaviest(reason: Reason) -> Fields:
    """Only the largest weights, so that the page grows no faster than the dialogue."""
    shown: list[tuple[str | int, float]] = []
    if reason.weights is not None:
        weights, places = reason.weights.float().topk(min(MOST_SHOWN, len(reason.weights)))
        for weight, place in zip(weights.tolist(), places.tolist(), strict=True):
            if (rounded := round(weight, 3)) or not shown:
                shown.append((reason.words[place] if reason.words else place, rounded))
    return {"title": reason.title, "weights": shown}


def _edge_runs(graph: DialogueGraph) -> list[list[int]]:
    """Kind, target, and the first and last of adjacent sources: one run a node, if complete."""
    if not len(getattr(graph, "edge_type", ())):
        return []
    edges = np.stack([graph.edge_type.numpy(), *graph.edge_index.numpy()[::-1]], axis=1)
    continues = (np.diff(edges, axis=0) == (0, 0, 1)).all(axis=1)
    first, last = edges[np.append(True, ~continues)], edges[np.append(~continues, True)]
    runs: list[list[int]] = np.column_stack([first, last[:, 2]]).tolist()
    return runs
