"""MultiWOZ (Budzianowski et al., EMNLP 2018): the cumulative state after each user turn."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from datamodules.archives import find_files
from datamodules.corpus import SPLITS, Corpus
from datamodules.files import File
from datamodules.readers.multiwoz_labels import DOMAINS, SLOTS, UNSET, clean_state, slot_name
from datamodules.readers.tables import read_table
from datamodules.splits import ANY_SPLIT, by_split, only_one, split_in_name
from graphs.dialogue import Dialogue, Turn
from graphs.schema import Schema, Task

STATE = Task("state", "state", SLOTS, "joint_accuracy")
FILES = (
    r"data\.json|(val|test)ListFile\.(json|txt)|dialogues_\d+\.json"
    rf"|{ANY_SPLIT}\.(json|tsv)|mw2\d_\w+\.json"
)
STAR_WORDS = {
    "hotel-type": {"true": "hotel", "false": "guest house"},
    "hotel-internet": {"true": "yes", "false": "no"},
    "hotel-parking": {"true": "yes", "false": "no"},
}

Splits = dict[str, list[Dialogue]]


class DomainState(msgspec.Struct):
    semi: dict[str, Any] = {}
    book: dict[str, Any] = {}


class LogEntry(msgspec.Struct):
    text: str
    metadata: dict[str, DomainState] = {}


class Log(msgspec.Struct):
    """A dialogue of `data.json`."""

    log: list[LogEntry]
    goal: dict[str, Any] = {}


class FrameState(msgspec.Struct):
    slot_values: dict[str, list[str]] = {}


class Frame(msgspec.Struct):
    state: FrameState | None = None


class ShardTurn(msgspec.Struct):
    speaker: str
    utterance: str
    frames: list[Frame] = []


class ShardDialogue(msgspec.Struct):
    """A dialogue of version 2.2."""

    dialogue_id: str
    turns: list[ShardTurn]
    services: list[str] = []


class History(msgspec.Struct):
    sys: list[str]
    usr: list[str]


class TurnRecord(msgspec.Struct):
    """A user turn as IC-DST stores it."""

    ID: str
    dialog: History
    slot_values: dict[str, str]
    domains: list[str] = []


def read(path: Path) -> Corpus:
    found = find_files(path, FILES, "MultiWOZ (data.json, 2.2's dialogues_001.json or train.tsv)")

    def named(pattern: str) -> list[File]:
        return [file for file in found if re.search(pattern, file.path.name, re.IGNORECASE)]

    notes = []
    if files := named(r"^data\.json$"):
        form, splits = "data.json", _read_listed(only_one(files), named("ListFile"))
    elif files := named(r"^dialogues_\d"):
        form, splits = "shards", _read_shards(files)
        notes.append(
            "MultiWOZ 2.2 accepts any of several spellings of a value. Only the first counts "
            "here, so scores are lower than by its own convention."
        )
    elif files := named(r"\.tsv$"):
        form = "STAR's tables"
        splits = {split: _read_star(file) for split, file in by_split(files).items()}
        notes.append(
            "STAR's tables have no literal `none` or hospital values, which make 3.9% of test "
            "turns unwinnable under TRADE's scoring: scores on them are the cleaned ones."
        )
    elif files := named(r"^mw2\d_"):
        form = "IC-DST's sample"
        splits = {split: _read_turn_records(file) for split, file in by_split(files).items()}
    else:
        files, form = [file for file in found if file not in named("ListFile")], "ConvLab"
        splits = {split: _read_logs(file) for split, file in by_split(files).items()}
    version = "2.2" if form == "shards" else _version(files[0].path if files else path)
    notes.append(
        f"These files are MultiWOZ {version}. Each version has other labels: compare scores "
        "within one version only."
    )
    return Corpus("multiwoz", Schema((STATE,)), splits, f"{version}, {form}", notes=notes)


def _version(path: Path) -> str:
    """The files do not record their version; only their folder's name does."""
    versions = re.findall(r"(?<![\d.])2\.[0-4](?!\d)", str(path))
    if versions:
        return str(versions[-1])
    return "2.0" if "MULTIWOZ2" in str(path) else "of an unnamed version"


def _dialogue(name: str, turns: list[Turn], domains: Iterable[str]) -> Dialogue:
    name = name.removesuffix(".json") + ".json"
    return Dialogue(turns, name, extra={"domains": sorted(set(domains).intersection(DOMAINS))})


def _read_listed(file: File, list_files: list[File]) -> Splits:
    lists = by_split(list_files)
    if lists.keys() != {"val", "test"}:
        raise file.error("needs valListFile and testListFile beside it. Give the whole folder.")
    split_of = {name: split for split, listed in lists.items() for name in listed.text().split()}
    splits: Splits = {split: [] for split in SPLITS}
    for dialogue in _read_logs(file):
        splits[split_of.get(dialogue.id, "train")].append(dialogue)
    return splits


def _read_logs(file: File) -> list[Dialogue]:
    dialogues = []
    for name, record in file.json(dict[str, Log]).items():
        turns = []
        for position, entry in enumerate(record.log):
            turns.append(Turn(entry.text, "system" if position % 2 else "user"))
            if position % 2 and entry.metadata:  # The reply records what the user has asked for.
                turns[-2].state = clean_state(_slot_values(entry.metadata))
        dialogues.append(_dialogue(name, turns, filter(record.goal.get, record.goal)))
    return dialogues


def _slot_values(metadata: dict[str, DomainState]) -> Iterable[tuple[str, str]]:
    for domain, state in metadata.items():
        for prefix, values in (("", state.semi), ("book ", state.book)):
            for name, value in values.items():
                if value and name != "booked" and value not in UNSET:
                    # Version 2.2, converted to this form, lists the spellings of a value.
                    first = value[0] if isinstance(value, list) else value
                    yield f"{domain}-{prefix}{name}", str(first)


def _read_shards(files: list[File]) -> Splits:
    splits: Splits = {}
    for file in files:
        split = split_in_name(file.path.parent.name) or "train"
        for record in file.json(list[ShardDialogue]):
            turns = [_shard_turn(turn) for turn in record.turns]
            dialogue = _dialogue(record.dialogue_id, turns, record.services)
            splits.setdefault(split, []).append(dialogue)
    return splits


def _shard_turn(record: ShardTurn) -> Turn:
    turn = Turn(record.utterance, record.speaker.lower())
    if turn.speaker == "user":
        spellings = {
            slot: values
            for frame in record.frames
            if frame.state
            for name, values in frame.state.slot_values.items()
            if values and (slot := slot_name(name))
        }
        turn.state = clean_state((slot, values[0]) for slot, values in spellings.items())
        if others := {slot: values[1:] for slot, values in spellings.items() if values[1:]}:
            turn.extra["other_spellings"] = others
    return turn


def _add_exchange(turns: list[Turn], system: str, user: str, state: dict[str, str]) -> None:
    if turns:
        turns.append(Turn(system, "system"))
    turns.append(Turn(user, "user", state=state))


def _read_star(file: File) -> list[Dialogue]:
    table = read_table(file, ["User Utterance"])
    name, system, user = map(table.column, ("Dialogue ID", "System Response", "User Utterance"))
    columns = {slot: table.column(slot) for slot in SLOTS}
    turns: dict[str, list[Turn]] = {}
    for row in table.rows:
        state = {
            slot: "dontcare"
            if value == "do not care"
            else STAR_WORDS.get(slot, {}).get(value, value)
            for slot, column in columns.items()
            if (value := row.cells[column]) != "none"
        }
        so_far = turns.setdefault(row.cells[name], [])
        _add_exchange(so_far, row.cells[system], row.cells[user], state)
    # The tables leave out the goal, so the domains are those that the states mention.
    return [
        _dialogue(name, said, (slot.split("-")[0] for turn in said for slot in turn.state or ()))
        for name, said in turns.items()
    ]


def _read_turn_records(file: File) -> list[Dialogue]:
    dialogues: dict[str, Dialogue] = {}
    for record in file.json(list[TurnRecord]):
        turns = dialogues.setdefault(record.ID, _dialogue(record.ID, [], record.domains)).turns
        if len(record.dialog.usr) != (len(turns) + 3) // 2 or not record.dialog.sys:
            raise file.error("holds single turns. Every turn is needed, in order.", record.ID)
        state = clean_state(record.slot_values.items())
        _add_exchange(turns, record.dialog.sys[-1], record.dialog.usr[-1], state)
    return list(dialogues.values())
