"""The script that `workbooks` runs. It prints the sheets as JSON, or a string that says what is wrong."""

import contextlib
import datetime
import json
import re
import resource
import sys
import zipfile
from pathlib import Path

import python_calamine as calamine

_MAX_UNPACKED_MEGABYTES = 256
_MAX_CELLS = 20_000_000
_LONG_DURATION = re.compile(r"PT(\d+)H(\d\d)M([\d.]+)S")  # As calamine leaves an .ods time of a day or more.
# What calamine would give as empty cells, which mean "no label" or "the whole video".
_UNSEEN = {
    rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(<v ?/>|<v></v>)?</c>': (
        "has formulas that were never calculated. Open it in a spreadsheet, and save it"
    ),
    rb':number-rows-spanned="(?!1")': "has cells merged across rows. Unmerge them, or save it as .xlsx",
}


class _RefusalError(Exception):
    pass


def _read(path: Path, wanted: str | None) -> dict[str, list[list[str]]]:
    if zipfile.is_zipfile(path):
        _check_archive(path)
    with path.open("rb") as file:  # By content, since a name may end in anything.
        book = calamine.load_workbook(file)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
    else:
        names = [sheet.name for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()]
    if not names:
        known = ", ".join(repr(sheet.name) for sheet in sheets) or "none"
        raise _RefusalError(f"has no sheet {repr(wanted) if wanted else 'to show'}. --sheet can be: {known}")
    return {name: _rows(book, name) for name in names}


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        if sum(part.file_size for part in parts) > _MAX_UNPACKED_MEGABYTES << 20:
            raise _RefusalError(f"unpacks to more than the {_MAX_UNPACKED_MEGABYTES} MB allowed for a table")
        for content in map(archive.read, parts):
            for pattern, problem in _UNSEEN.items():
                if re.search(pattern, content):
                    raise _RefusalError(problem)


def _rows(book: calamine.CalamineWorkbook, name: str) -> list[list[str]]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    height, width = (last + 1 for last in sheet.end or (0, 0))
    if height * width > _MAX_CELLS:
        raise _RefusalError(
            f"reaches row {height:,} and column {width:,} on sheet {name!r}, past the {_MAX_CELLS:,} cells "
            "allowed. Delete any cells far from the table, or choose another --sheet"
        )
    rows = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1] if left < width else ():
            row[left] = rows[top][left]
    return rows


def _text(cell: object) -> str:
    match cell:
        case str() if parts := _LONG_DURATION.fullmatch(cell):
            return ":".join(parts.groups())
        case str():
            return cell
        case bool():
            return str(cell).upper()
        case float():
            return f"{cell:.15g}"  # The digits that a spreadsheet keeps.
        case datetime.timedelta() if cell.days >= 0:
            minutes, seconds = divmod(cell.total_seconds(), 60)
            return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
        case calamine.CellError():
            return cell.value
    return str(cell)


def main() -> None:
    request = json.loads(sys.argv[1])
    limits = {
        resource.RLIMIT_AS: request["bytes"],
        resource.RLIMIT_CPU: request["seconds"],
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        with contextlib.suppress(ValueError):  # The system's own limit is lower, or it has none.
            resource.setrlimit(kind, (limit, limit))
    answer: object
    try:
        answer = _read(Path(request["path"]), request["sheet"])
    except _RefusalError as refusal:
        answer = str(refusal)
    except calamine.PasswordError:
        answer = "has a password. Save a copy without one"
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        answer = (
            f"cannot be read as a workbook ({str(error)[:200]!r}). Delete any cells far from the table, "
            "and save it again as .xlsx, .ods or CSV"
        )
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
