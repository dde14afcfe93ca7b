"""CSV, TSV and XLSX files as people save them: rows of strings under a header."""

import csv
import io
import warnings
import zipfile
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from datamodules.archives import check_unpacked_size
from datamodules.files import File
from graphs.errors import TurngraphError, unknown_name
from graphs.spelling import as_typed, plain_name

SEPARATORS = ",\t;|"
ROWS_ABOVE_HEADER = 30
LONGEST_CELL = 2**31 - 1  # The limit on a turn's length gives the better message.

Cells = tuple[int, list[str]]


@dataclass(frozen=True)
class Reread[T]:
    """Reads its items anew for each loop over them, so that they need not fit in memory."""

    read: Callable[[], Iterator[T]]

    def __iter__(self) -> Iterator[T]:
        return self.read()


@dataclass(frozen=True)
class Row:
    """Cells by column name, with the row's number as an editor shows it."""

    number: int
    cells: dict[str, str]

    @property
    def place(self) -> str:
        return f"row {self.number}"


@dataclass(frozen=True)
class Table:
    file: File
    columns: list[str]
    rows: Iterable[Row]

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column, spelled as the file spells it."""
        spelled = {plain_name(column): column for column in self.columns}
        return next((spelled[name] for name in map(plain_name, names) if name in spelled), None)

    def column(self, name: str) -> str:
        if found := self.find(name):
            return found
        raise self.file.error(str(unknown_name("column", name, self.columns)))


def read_table(file: File, header_names: Collection[str], remedy: str = "") -> Table:
    """The table under the first row that holds one of `header_names`."""
    names = {plain_name(name) for name in header_names}
    found = _sheets(file, names) if file.suffix in (".xlsx", ".xlsm") else _separated(file, names)
    if not found:
        raise file.error(f"found no header with a column '{next(iter(header_names))}'. {remedy}")
    return _table(file, *found)


class Header(NamedTuple):
    position: int
    width: int


def _find_header(rows: Iterable[list[str]], names: set[str]) -> Header | None:
    headers = [
        Header(position, width=sum(bool(cell.strip()) for cell in cells))
        for position, cells in enumerate(islice(rows, ROWS_ABOVE_HEADER))
        if not names.isdisjoint(map(plain_name, cells))
    ]
    # A lone `Transcript` is a title if a wider header follows.
    return min(headers, key=lambda header: header.width == 1, default=None)


def _separated(file: File, names: set[str]) -> tuple[Cells, Iterable[Cells]] | None:
    csv.field_size_limit(LONGEST_CELL)
    lines = list(islice(file.lines(), ROWS_ABOVE_HEADER))
    headers = {}
    for separator in SEPARATORS:
        # Each line is parsed alone, so that a stray quote in a title cannot hide the header.
        parsed = (next(csv.reader([line], delimiter=separator), []) for line in lines)
        if found := _find_header(parsed, names):
            headers[separator] = found
    if not headers:
        return None
    separator = max(headers, key=lambda separator: headers[separator].width)
    start = headers[separator].position
    # A header typed as `id, speaker, text` shows that the space belongs to the separator.
    spaced = separator != "\t" and f"{separator} " in lines[start]
    rows = partial(_parse, file, start, delimiter=separator, skipinitialspace=spaced)
    if separator == "\t":
        try:
            deque(rows(), maxlen=0)
        except TurngraphError:
            # Spreadsheets quote their TSV; scripts do not, and then a quote is only text.
            rows = partial(rows, quoting=csv.QUOTE_NONE)
    return next(rows()), Reread(lambda: islice(rows(), 1, None))


def _parse(file: File, start: int, **dialect: Any) -> Iterator[Cells]:
    reader = csv.reader(islice(file.lines(), start, None), strict=True, **dialect)
    number = start + 1
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise file.error(
            'a quote is left open or misplaced. Put the cell in quotes and write " as "".',
            f"row {number}",
        ) from error


def _sheets(file: File, names: set[str]) -> tuple[Cells, list[Cells]] | None:
    found = {}
    for title, rows in _workbook(file):
        if header := _find_header((cells for _, cells in rows), names):
            top, *body = rows[header.position :]
            width = len(top[1])
            found[title] = (top, [(n, cells + [""] * (width - len(cells))) for n, cells in body])
    if len(found) > 1:
        raise file.error(
            f"several sheets hold a table ({', '.join(found)}). Join them, with a `split` column "
            "if they are splits, or save each as its own file."
        )
    return next(iter(found.values()), None)


def _workbook(file: File) -> Iterator[tuple[str, list[Cells]]]:
    import openpyxl  # A quarter of a second, which most commands need not pay.

    content = io.BytesIO(file.content())
    try:
        with zipfile.ZipFile(content) as zipped:
            check_unpacked_size(file, sum(entry.file_size for entry in zipped.infolist()))
        with warnings.catch_warnings(action="ignore"):  # About styles and other things unread.
            workbook = openpyxl.load_workbook(content, read_only=True, data_only=True)
        for sheet in workbook.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some programs record them wrongly.
                rows = enumerate(sheet.iter_rows(values_only=True), 1)
                yield (
                    sheet.title,
                    [(number, cells) for number, row in rows if (cells := _cells(row))],
                )
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise file.error("is not an XLSX workbook. Save it again as XLSX or CSV.") from error


def _cells(row: Iterable[object]) -> list[str]:
    cells = [as_typed(value) for value in row]
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _table(file: File, header: Cells, body: Iterable[Cells]) -> Table:
    names = [name.strip() for name in header[1]]
    columns = [name for name in names if name]
    plain = [plain_name(name) for name in columns]
    if repeated := [name for name in columns if plain.count(plain_name(name)) > 1]:
        raise file.error(f"two columns are named '{repeated[0]}'. Rename one.", f"row {header[0]}")
    named_width = names.index(columns[-1]) + 1

    def filled() -> Iterator[Cells]:
        return (row for row in body if "".join(row[1]).strip() and row[1] != header[1])

    @cache
    def uniform() -> bool:
        """Every row may end in spare separators. When only some do, cells may have shifted."""
        widths = Counter(len(cells) for _, cells in filled())
        return len(widths) == 1 and widths.total() > 1

    def rows() -> Iterator[Row]:
        for number, cells in filled():
            overflows = any(map(str.strip, cells[named_width:])) or (
                len(cells) > len(names) and not uniform()
            )
            if overflows or len(cells) < named_width:
                raise file.error(
                    f"has {len(cells)} fields but the header has {named_width}. Give every row "
                    "every field, and put quotes around text that holds a separator or line break.",
                    f"row {number}",
                )
            named = dict(zip(names, cells, strict=False))
            named.pop("", None)  # A column with no name, such as the index that pandas writes.
            yield Row(number, named)

    return Table(file, columns, Reread(rows))
