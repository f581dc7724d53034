"""Tables as spreadsheets save them: as text or as workbooks."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import chardet

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.text import tidy, unprotect

from .workbooks import is_workbook, read_sheets

MAX_MEGABYTES = 256
_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 50
# One code page for each script: a few class names cannot tell Windows-1252 from its Latin neighbours.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp932", "cp949", "gb18030"),
)
_WORD_OF_ANOTHER_SCRIPT = re.compile(r"(?<![^\W\d_])[^\W\x00-\x7f]+(?![^\W\d_])")
_NUMBER_OR_NOTHING = re.compile(r'[\d:.,"\s]*')

_Records = Iterator[tuple[list[str], list[str]]]  # Each row's cells, and the lines of text that held them.


class Row(NamedTuple):
    number: int  # As a spreadsheet numbers it: from 1, counting titles, the header and empty rows.
    cells: dict[str, str]


class Table(NamedTuple):
    name: str  # The file, and a workbook's sheet, for messages.
    separator: str  # Empty for a sheet.
    header_number: int
    header: list[str]
    records: Callable[[], _Records]

    def rows(self, columns: Mapping[str, int]) -> Iterator[Row]:
        """The rows that are not empty, with the cells at these places."""
        width, header, number = len(self.header), _names(self.header), 0
        try:
            for number, (cells, lines) in enumerate(self.records(), 1):
                if len(lines) > 1 and self._swallows_rows(cells, lines, columns.values()):
                    raise UserError(
                        f"{self.name}, row {number}: a quote opens here and is not closed on its line. "
                        'Remove it, or write it as ""'
                    )
                if number <= self.header_number or not any(map(tidy, cells)):
                    continue
                if tidy(cells[0]).casefold() == header[0] and _names(cells) == header:
                    continue
                if any(map(tidy, cells[width:])):
                    raise UserError(
                        f"{self.name}, row {number}: {len(cells)} cells under {width} headings. "
                        f"Put quotes around any value that contains {self.separator!r}"
                    )
                cells = cells + [""] * (width - len(cells))
                yield Row(number, {name: unprotect(cells[place].strip()) for name, place in columns.items()})
        except csv.Error as error:
            where = f"{self.name}, row {number + 1}"
            raise UserError(f"{where}: {error}. Look for a quote that is not closed") from None

    def _swallows_rows(self, cells: list[str], lines: list[str], places: Collection[int]) -> bool:
        """A note may have several lines, but what follows a stray quote has the cells of a whole row."""
        used = (cells[place] for place in places if place < len(cells))
        if not lines[-1] or any(self.separator in cell and "\n" in cell for cell in used):
            return True
        joined = (cell.split(self.separator) for cell in cells if "\n" in cell)
        return any(
            len(parts) >= len(places) and any(map(_NUMBER_OR_NOTHING.fullmatch, parts[1:-1]))
            for parts in joined
        )

    def describe_header(self) -> str:
        headings = "".join(filter(str.isprintable, ", ".join(filter(None, self.header))[:200]))
        return f"row {self.header_number} has: {headings or 'nothing'}"


def read_table(
    path: Path, required: Collection[str], optional: Collection[str] = (), encoding: str | None = None
) -> Iterator[Row]:
    """The rows that are not empty, with the named columns. An absent optional column has no key."""
    table = find_table(path, lambda cells: len(set(required) - set(_names(cells))), encoding)
    header = _names(table.header)
    if missing := [name for name in required if name not in header]:
        raise UserError(
            f"{table.name} has no column named {', '.join(missing)}. It needs a header row with "
            f"{', '.join(required)}; {table.describe_header()}"
        )
    wanted = [name for name in (*required, *optional) if name in header]
    if repeated := [name for name in wanted if header.count(name) > 1]:
        raise UserError(
            f"{table.name}, row {table.header_number}: two columns mean {repeated[0]!r}; rename one"
        )
    return table.rows({name: header.index(name) for name in wanted})


def find_table(
    path: Path, lacks: Callable[[list[str]], float], encoding: str | None = None, sheet: str | None = None
) -> Table:
    """Chooses the separator or sheet, and the row, that `lacks` least as a header. Under 1 will do."""
    _check_file(path)
    if not is_workbook(path):
        lines = io.StringIO(read_text(path, encoding), newline=None).readlines()
        top = io.StringIO("".join(lines[:_MAX_TITLE_ROWS])[:100_000]).readlines()
        tables = (
            _headed(str(path), mark, functools.partial(_split, top, mark), lacks) for mark in _SEPARATORS
        )
        best = min(tables, key=lambda table: (lacks(table.header), -len(table.header)))
        return best._replace(records=functools.partial(_split, lines, best.separator))
    sheets = {
        name: _headed(f"{path}, sheet {name!r}", "", functools.partial(_unsplit, rows), lacks)
        for name, rows in read_sheets(path, sheet).items()
    }
    full = [name for name, table in sheets.items() if lacks(table.header) < 1 and any(table.rows({}))]
    if len(full) > 1:
        raise UserError(
            f"{path} has a table on each of the sheets {', '.join(map(repr, full))}. "
            "Choose one with --sheet, or gather their rows on one"
        )
    return sheets[full[0]] if full else min(sheets.values(), key=lambda table: lacks(table.header))


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text. Without `encoding` it is guessed, and a guess that is not Unicode is announced."""
    _check_file(path)
    data = path.read_bytes()
    name = encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        text = data.decode(name := name or "utf-8")
    except UnicodeError as error:
        raise UserError(
            f"{path} is not {name} text ({error}). Save it as CSV UTF-8, or give --encoding"
        ) from None
    except (LookupError, ValueError):
        raise UserError(f"--encoding {name} is unknown. Some names: utf-8, cp1250, shift_jis, gbk") from None
    if not (encoding or text.isascii() or name.lower().startswith("utf")):
        if not (name.endswith("1252") or _WORD_OF_ANOTHER_SCRIPT.search(text)):
            raise UserError(
                f"{path} is not Unicode, and the best guess, {name}, mixes two scripts in its words. "
                "Give --encoding, which is cp1252 for Western European text"
            )
        console.say(f"{path} is not Unicode, and is read as {name}. If names look wrong, give --encoding.")
    return text.removeprefix("\ufeff")


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"{path} is a folder, not a table" if path.is_dir() else f"{path} does not exist")
    if path.stat().st_size > MAX_MEGABYTES << 20:
        raise UserError(f"{path} is larger than the {MAX_MEGABYTES} MB allowed for a table")


def _split(lines: list[str], separator: str) -> _Records:
    lines = [*lines, ""]  # Only a quote that never closes draws this line into a row.
    reader, first = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        yield cells, lines[first : reader.line_num]
        first = reader.line_num


def _unsplit(rows: list[list[str]]) -> _Records:
    return ((cells, []) for cells in rows)


def _headed(
    name: str, separator: str, records: Callable[[], _Records], lacks: Callable[[list[str]], float]
) -> Table:
    top = [list(map(tidy, cells)) for cells, _ in itertools.islice(records(), _MAX_TITLE_ROWS)]
    # A better header further down belongs to a second table, and the rows above it are no titles.
    top = top[: next((place + 2 for place, cells in enumerate(top) if lacks(cells) < 1), None)]
    number, header = min(enumerate(top or [[]], 1), key=lambda found: (lacks(found[1]), not any(found[1])))
    return Table(name, separator, number, header or [""], records)


def _names(cells: list[str]) -> list[str]:
    return [tidy(cell).casefold() for cell in cells]
