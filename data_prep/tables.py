"""Tables as spreadsheets save them."""

import csv
import io
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from egoaco_jax.errors import UserError
from egoaco_jax.text import tidy, unprotect

MAX_MEGABYTES = 256
_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 50


class Row(NamedTuple):
    number: int  # As a spreadsheet numbers it: from 1, counting titles, the header and empty rows.
    cells: dict[str, str]
    separator: str


def read_table(path: Path, required: Collection[str], optional: Collection[str] = ()) -> Iterator[Row]:
    """The rows that are not empty, with the named columns. An absent optional column has no key."""
    text = _read_text(path)
    separator, header_number, header = _find_header(path, text, required)
    wanted = [name for name in (*required, *optional) if name in header]
    if repeated := [name for name in wanted if header.count(name) > 1]:
        raise UserError(f"{path}, row {header_number}: two columns mean {repeated[0]!r}; rename one")
    columns = {name: header.index(name) for name in wanted}
    width = max(place for place, name in enumerate(header) if name) + 1
    number = 0
    try:
        for number, cells in enumerate(_split(text, separator), 1):
            if number <= header_number or not any(map(tidy, cells)) or _names(cells) == header:
                continue
            if any(map(tidy, cells[max(width, len(header)) :])):
                raise UserError(
                    f"{path}, row {number}: {len(cells)} cells under {width} headings. "
                    f"Put quotes around any value that contains {separator!r}"
                )
            cells += [""] * (width - len(cells))
            row = {name: unprotect(cells[place].strip()) for name, place in columns.items()}
            if any(separator in cell and "\n" in cell for cell in row.values()):
                raise UserError(f"{path}, row {number}: a quote opens here and is not closed on its line")
            yield Row(number, row, separator)
    except csv.Error as error:
        raise UserError(f"{path}, row {number + 1}: {error}. Look for a quote that is not closed") from None


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"{path} is a folder, not a CSV file" if path.is_dir() else f"{path} does not exist")
    if path.stat().st_size > MAX_MEGABYTES << 20:
        raise UserError(f"{path} is larger than the {MAX_MEGABYTES} MB allowed for a table")
    # A byte order mark decides, or else the first of these that fits: what spreadsheets save.
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def _names(cells: list[str]) -> list[str]:
    return [tidy(cell).casefold() for cell in cells]


def _find_header(path: Path, text: str, required: Collection[str]) -> tuple[str, int, list[str]]:
    """The separator and the row that show the most of the required columns."""
    top = io.StringIO(text[:100_000], newline=None).readlines()[:_MAX_TITLE_ROWS]
    candidates = [
        (separator, number, _names(cells))
        for separator in _SEPARATORS
        for number, cells in enumerate(_split("".join(top), separator), 1)
    ]
    best = max(candidates, key=lambda found: len(set(required) & set(found[2])), default=(",", 1, []))
    if missing := [name for name in required if name not in best[2]]:
        raise UserError(
            f"{path} has no column named {', '.join(missing)}. It needs a header row with "
            f"{', '.join(required)}; row {best[1]} has: {', '.join(best[2])[:200] or 'nothing'}"
        )
    return best
