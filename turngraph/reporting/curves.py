"""Learning curves from the runs' CSV logs."""

import csv
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from graphs.errors import TurngraphError
from graphs.files import written_whole
from turngraph.reporting.systems import System
from turngraph.run_folder import RunFolder

CURVES = ("train/loss", "val/score")


def curve(folder: RunFolder, key: str) -> dict[int, float]:
    """Step to value. Where a resumed run repeats steps, the later log counts."""
    points: dict[int, float] = {}
    logs = folder.path.glob("logs/version_*/metrics.csv")
    for file in sorted(logs, key=lambda log: int(log.parent.name.removeprefix("version_"))):
        with file.open(newline="") as lines:
            rows = [row for row in csv.DictReader(lines) if row.get(key)]
        points |= {int(row["step"]): float(row[key]) for row in rows}
    return dict(sorted(points.items()))


def draw_curves(systems: Sequence[System], path: Path) -> None:
    """A colour for each system and a line for each seed."""
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise TurngraphError(f"--curves takes a picture's name, such as curves.png, not {path}.")
    legend = {}
    for axes, key in zip(figure.subplots(1, len(CURVES)), CURVES, strict=True):
        axes.set(xlabel="step", title=key)
        for number, system in enumerate(systems):
            label = f"{number + 1}: {system.name.split()[0]}".replace("$", r"\$")
            for run in system.runs.values():
                points = curve(run.folder, key)
                (legend[label],) = axes.plot(points.keys(), points.values(), f"C{number % 10}.-")
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=4)
    with written_whole(path) as draft:
        figure.savefig(draft, dpi=130)
