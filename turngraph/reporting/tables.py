"""What a report says, as rows of plain text."""

import re
from collections.abc import Iterator, Sequence
from statistics import mean, stdev
from typing import NamedTuple

from turngraph.reporting.baselines import baseline_for, is_baseline
from turngraph.reporting.published import published_for
from turngraph.reporting.systems import System


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def score_tables(systems: Sequence[System], extra_metrics: Sequence[str]) -> Iterator[Table]:
    """A table for each data content, then one that says how each system was trained."""
    numbers = {system: str(number) for number, system in enumerate(systems, start=1)}
    for members in _by_data(systems):
        record = members[0].record
        edition = f", {record.edition}" if record.edition else ""
        header = ["#", "System", "Task", "Metric", "Val", "Test", "Published"]
        has_both = len(set(map(is_baseline, members))) == 2
        header += ["No graph"] * has_both
        rows = []
        for system in members:
            for task, metric, *cells in _scores(system, extra_metrics):
                if has_both:
                    cells.append(_no_graph(system, f"{task}/{metric}", members, numbers))
                rows.append([numbers[system], _label(system, members), task, metric, *cells])
        yield Table(f"{record.corpus}{edition} (data {_data(members[0])[:8]})", header, rows)
    header = ["#", "turngraph fit --config", "Encoder", "Seeds", "Hardware", "Training"]
    yield Table("Runs", header, [[numbers[each], *_setting(each)] for each in systems])


def comparison_table(systems: Sequence[System]) -> Table:
    """Each system against the first one given for the same data, task and metric."""
    rows = []
    for first, *others in _by_data(systems):
        for other in others:
            for task in first.record.schema.tasks:
                if task not in other.record.schema.tasks or not first.has_predictions:
                    continue
                # Imported here because it brings torch, which a plain table does not need.
                from turngraph.reporting.bootstrap import paired_bootstrap

                if found := paired_bootstrap(first, other, task):
                    pair = f"{systems.index(other) + 1} vs {systems.index(first) + 1}"
                    interval = f"{100 * found.low:+.1f} to {100 * found.high:+.1f}"
                    estimate = f"{100 * found.estimate:+.1f}"
                    p_value = "< 0.001" if found.p_value < 0.001 else f"{found.p_value:.3f}"
                    rows.append([pair, task.name, estimate, interval, p_value])
    header = ["Systems", "Task", "Difference", "95% interval", "p"]
    return Table("Paired bootstrap over the test dialogues", header, rows)


def _by_data(systems: Sequence[System]) -> list[list[System]]:
    contents = dict.fromkeys(map(_data, systems))
    return [[system for system in systems if _data(system) == content] for content in contents]


def _data(system: System) -> str:
    return str(system.record.identity["data content"])


def _label(system: System, beside: Sequence[System]) -> str:
    """The recipe, and the options that tell it from the other systems of that recipe."""
    recipe, *options = _in_force(system)
    siblings = [parts for each in beside if (parts := _in_force(each))[0] == recipe]
    telling = [option for option in options if not all(option in parts for parts in siblings)]
    return ", ".join([recipe, *(option.partition(".")[2] or option for option in telling)])


def _in_force(system: System) -> list[str]:
    """The recipe and its options, less those that a later one overrides."""
    recipe, *options = system.name.split(" --")
    last = {}
    for option in options:
        name = re.split("[ =]", option)[0]
        adds_up = name == "config" or name.endswith("+")
        last[option if adds_up else name] = option
    return [recipe, *last.values()]


def _scores(system: System, extra_metrics: Sequence[str]) -> Iterator[list[str]]:
    for task in system.record.schema.tasks:
        for metric in dict.fromkeys([task.metric, *extra_metrics]):
            values = [system.values(f"{split}/{task.name}/{metric}") for split in ("val", "test")]
            if any(values):
                published = published_for(system.record, task.name, metric)
                yield [task.name, metric, *map(_spread, values), str(published or "")]


def _no_graph(
    system: System, score: str, beside: Sequence[System], numbers: dict[System, str]
) -> str:
    if is_baseline(system):
        return ""
    if not (baseline := baseline_for(system, beside, score)):
        return "not run"
    return f"{_spread(baseline.values(f'test/{score}'))} (#{numbers[baseline]})"


def _setting(system: System) -> list[str]:
    records = [run.record for run in system.runs.values()]
    seconds = mean(record.training_seconds for record in records)
    return [
        system.name,
        system.encoder,
        " ".join(map(str, sorted(system.runs))),
        "; ".join(dict.fromkeys(f"{each.hardware}, {each.precision}" for each in records)),
        f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min",
    ]


def _spread(fractions: Sequence[float]) -> str:
    """The mean and the sample standard deviation, as percentages."""
    if not fractions:
        return ""
    deviation = f" ± {100 * stdev(fractions):.1f}" if len(fractions) > 1 else ""
    return f"{100 * mean(fractions):.1f}{deviation}"
