"""One file of the user's, in any accepted form, as dialogues.

Columns and keys with no known role land in `extra`; `custom_tasks` makes labels of some.
"""

import json
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from datamodules.files import File
from datamodules.readers.tables import Reread, read_table
from datamodules.splits import SPLIT_NAMES
from graphs.dialogue import Dialogue, Turn
from graphs.errors import unknown_name
from graphs.limits import check_limits
from graphs.records import (
    BadRecord,
    Fields,
    Layout,
    scalar,
    spell_speakers_one_way,
    to_dialogue,
    to_turn,
)

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
LONGEST_INTEGER = 100
DECODER = json.JSONDecoder(
    parse_constant=lambda _: None,  # pandas writes a blank cell as NaN.
    parse_int=lambda digits: int(digits) if len(digits) <= LONGEST_INTEGER else digits,
)
NOT_SPACE = re.compile(r"\S")


class Found(NamedTuple):
    """A dialogue, the split that its file gives it if any, and where it starts.

    Attributes:
        rows: Where the file has a row per turn, each turn's position among them and its cells.
    """

    dialogue: Dialogue
    split: str | None
    place: str
    rows: list[tuple[int, Fields]] = []


def read_file(file: File, layout: Layout) -> Iterator[Found]:
    """The dialogues in file order. JSON Lines, CSV and TSV are read a line at a time."""
    if file.suffix in JSON_SUFFIXES:
        dialogues = _from_json(file, layout)
    elif file.suffix in (*TABLE_SUFFIXES, ".txt", ".tab"):
        table = read_table(file, layout.names["text"], "Add it, or set `columns` to {text: NAME}.")
        for name in layout.mapped.values():
            table.column(name)
        rows = Reread(lambda: ((row.place, row.cells) for row in table.rows))
        dialogues = _from_rows(file, rows, layout)
    else:
        raise file.error(f"save it as one of {', '.join(JSON_SUFFIXES[:2] + TABLE_SUFFIXES[:3])}.")
    count = 0
    for count, found in enumerate(dialogues, 1):
        found.dialogue.id = found.dialogue.id or str(count)
        spell_speakers_one_way(found.dialogue.turns)
        check_limits(found.dialogue, f"{file.path}, {found.place}")
        yield found
    if not count:
        raise file.error("holds no dialogues.")


@contextmanager
def _at(file: File, place: str) -> Iterator[None]:
    try:
        yield
    except BadRecord as error:
        raise file.error(str(error), place) from error
    except RecursionError as error:
        raise file.error("is nested too deeply to be a dialogue.", place) from error


def _take_split(fields: Fields, layout: Layout) -> str | None:
    if layout.for_prediction:
        return None
    name = scalar(layout.take(fields, "split"), "split").strip()
    if name and name.lower() not in SPLIT_NAMES:
        raise BadRecord(str(unknown_name("split", name, ("train", "val", "test"))))
    return SPLIT_NAMES.get(name.lower())


def _json_values(file: File) -> Iterator[tuple[str, Any]]:
    """Each top-level value and its line, whether it fills one line or is indented over many."""
    lines = file.lines()
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield from list(_decode(file, line, number))
            except json.JSONDecodeError:
                text = "".join(chain([line], lines))
                try:
                    yield from _decode(file, text, number)
                except json.JSONDecodeError as error:
                    # A line that is left open is noticed only at the start of the next.
                    last = len(text[: error.pos + (error.colno > 1)].rstrip())
                    number += text.count("\n", 0, last)
                    place = f"line {number}"
                    raise file.error(
                        f"is not valid JSON ({error.msg}). Mend or delete it.", place
                    ) from error


def _decode(file: File, text: str, number: int) -> Iterator[tuple[str, Any]]:
    counted = end = 0
    while start := NOT_SPACE.search(text, end):
        number += text.count("\n", counted, start.start())
        counted, place = start.start(), f"line {number}"
        with _at(file, place):
            try:
                value, end = DECODER.raw_decode(text, counted)
                msgspec.json.encode(value)
            except UnicodeEncodeError as error:
                raise BadRecord("holds half of an escaped character, such as \\ud83d.") from error
        yield place, value


def _from_json(file: File, layout: Layout) -> Iterator[Found]:
    rows: list[tuple[str, Fields]] = []

    def unpack(value: Any, place: str, split: str | None) -> Iterator[Found]:
        if layout.is_dialogue(value):
            with _at(file, place):
                split = _take_split(value, layout) or split
                yield Found(to_dialogue(value, layout), split, place)
        elif layout.is_turn(value):
            rows.append((place, value | ({layout.names["split"][0]: split} if split else {})))
        elif isinstance(value, list) and value and _is_bare_turn(value[0], layout):
            yield from unpack({"turns": value}, place, split)
        elif isinstance(value, list):
            for number, item in enumerate(value, 1):
                yield from unpack(item, f"{place}, item {number}", split)
        elif parts := _wrapped_lists(value):
            for key, part in parts.items():
                yield from unpack(part, f"{place}, {key}", SPLIT_NAMES.get(key.lower(), split))
        else:
            raise file.error("expected a dialogue: an object with `turns` or `messages`.", place)

    for place, value in _json_values(file):
        with _at(file, place):
            yield from unpack(value, place, None)
    if rows:
        yield from _from_rows(file, rows, layout)


def _is_bare_turn(value: object, layout: Layout) -> bool:
    """A turn that only the list around it ties to a dialogue."""
    if isinstance(value, dict):
        return layout.is_turn(value) and "dialogue_id" not in layout.keys(value)
    return isinstance(value, str)


def _wrapped_lists(value: object) -> dict[str, list[Any]]:
    """The lists in `{"dialogues": [...]}` or `{"train": [...], "test": [...]}`."""
    wrappers = (*SPLIT_NAMES, "data", "dialogues", "dialogs", "chats")
    fields = value if isinstance(value, dict) else {}
    return {
        k: part for k, part in fields.items() if k.lower() in wrappers and isinstance(part, list)
    }


def _from_rows(file: File, rows: Iterable[tuple[str, Fields]], layout: Layout) -> Iterator[Found]:
    """Gather a row per turn into dialogues, in order of first appearance.

    A first pass finds where each ends, so that only unfinished ones are held in memory.
    """
    role, ends = _find_ends(file, rows, layout)
    unfinished: OrderedDict[str, Found] = OrderedDict()
    name = ""
    for position, (place, cells) in enumerate(rows):
        fields = dict(cells)
        with _at(file, place):
            name = _take_id(fields, role, layout) or name
            split = _take_split(fields, layout)
            found = unfinished.get(name) or Found(Dialogue([], name), split, place, [])
            if split and found.split and split != found.split:
                raise BadRecord(
                    f"dialogue '{name}' is in both {found.split} and {split}. Keep each dialogue "
                    "in one split; if these are two dialogues, give them different ids."
                )
            found.dialogue.turns.append(to_turn(fields, layout))
            found.rows.append((position, cells))
            unfinished[name] = found._replace(split=found.split or split)
        while unfinished and ends[next(iter(unfinished))] <= position:
            yield from _finished(file, unfinished.popitem(last=False)[1], layout)


def _finished(file: File, found: Found, layout: Layout) -> Iterator[Found]:
    turns = found.dialogue.turns
    if not any(turn.text.strip() for turn in turns):
        if len(turns) == 1 and not turns[0].speaker:  # A footer, such as a total.
            return
        if not layout.for_prediction:
            raise file.error(
                f"dialogue '{found.dialogue.id}' has no text. Fill it in or delete it.", found.place
            )
    order = _spoken_order(turns, layout)
    found.dialogue.turns = [turns[at] for at in order]
    yield found._replace(rows=[found.rows[at] for at in order])


def _take_id(fields: Fields, role: str, layout: Layout) -> str:
    return scalar(layout.take(fields, role), "dialogue_id").strip()


def _find_ends(
    file: File, rows: Iterable[tuple[str, Fields]], layout: Layout
) -> tuple[str, dict[str, int]]:
    """The role of the column that names the dialogues, and the position of each one's last row."""
    _, first = next(iter(rows), ("", {}))
    role = "dialogue_id" if "dialogue_id" in layout.keys(first) else "id"
    ends: dict[str, int] = {}
    name, above, first_blank, repeated, position = "", "", "", False, 0
    for position, (place, fields) in enumerate(rows):
        with _at(file, place):
            written = _take_id(dict(fields), role, layout)
        first_blank = first_blank or ("" if written else place)
        repeated |= bool(written) and written == above
        name, above = written or name, written
        ends[name] = position
    # A column named only `id` counts when it repeats; otherwise it numbers the rows.
    if first and role == "id" and (role not in layout.keys(first) or len(ends) > position):
        raise file.error(
            f"no `dialogue_id` among {', '.join(first)}, so turns cannot be grouped. "
            "Add it, or set `columns` to {dialogue_id: NAME}."
        )
    # Merged cells leave the id on a dialogue's first row only. Other blanks are mistakes.
    if first_blank and (repeated or "" in ends):
        raise file.error("has no dialogue id. Fill it in or delete it.", first_blank)
    return role, ends


def _spoken_order(turns: list[Turn], layout: Layout) -> Sequence[int]:
    """Undoes a sort by another column, provided that every turn has its own number."""
    key = layout.keys(turns[0].extra).get("turn", "")
    numbers = {str(turn.extra.get(key)).strip(): at for at, turn in enumerate(turns)}
    if len(numbers) == len(turns) and all(re.fullmatch(r"\d{1,18}", number) for number in numbers):
        return [numbers[number] for number in sorted(numbers, key=int)]
    return range(len(turns))
