"""The short README that travels with a trained model."""

import shlex
from pathlib import Path

from graphs.files import written_whole
from turngraph.run_folder import RunRecord

CARD_FILE = "README.md"
LABELS_SHOWN = 40


def write_model_card(model_folder: Path, record: RunRecord, scores: dict[str, float]) -> None:
    identity = record.identity
    facts = {
        "Data": record.corpus + (f" ({record.edition})" if record.edition else ""),
        "Licence of the data": record.licence or "not stated",
        "Encoder": identity["model.encoder"],
        "Started from": identity["init_from"],
        "Context": identity["model.context"],
        "Recipe": f"`{shlex.join(record.recipe)}`" if record.recipe else None,
        "Seed": identity["seed_everything"],
        "Trained on": f"{record.hardware}, precision {record.precision}",
        "turngraph": record.version,
    }
    lines = [
        f"# {identity['model']} trained on {record.corpus}",
        "",
        *(f"- {name}: {value}" for name, value in facts.items() if value is not None),
        "",
        "The terms of the data and of the encoder may also bind these weights.",
        "",
        "## Scores",
        "",
        "Percentages for the weights chosen on val. They may not hold on other kinds of dialogue.",
        "",
        "| Task | Metric | val | test | Labels |",
        "|---|---|---:|---:|---|",
    ]
    for task in record.schema.tasks:
        values = (scores.get(f"{split}/{task.name}/score") for split in ("val", "test"))
        shown = ["" if value is None else f"{100 * value:.1f}" for value in values]
        more = f" and {len(task.labels) - LABELS_SHOWN} more" if task.labels[LABELS_SHOWN:] else ""
        cells = [task.name, task.metric, *shown, ", ".join(task.labels[:LABELS_SHOWN]) + more]
        escaped = (" ".join(cell.split()).replace("|", "\\|") for cell in cells)
        lines.append(f"| {' | '.join(escaped)} |")
    if record.notes:
        lines += ["", *(f"- {note}" for note in record.notes)]
    lines += ["", "## Use", "", "    turngraph predict THIS_FOLDER chats.csv --output labelled.csv"]
    with written_whole(model_folder / CARD_FILE) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
