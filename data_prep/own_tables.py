"""Reads a user's own tables of segments."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.text import narrow, tidy
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.video.times import parse_time

from .background import is_background
from .headings import Headings, unit_of
from .locate import VideoFinder
from .own_names import ClassNames, is_usual_split, split_name
from .own_segments import label_of, own_annotations
from .segments import Annotations, Segment, listing, refuse_rows
from .tables import Row, Table, find_table

_TIMES = ("start", "stop")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


class _Source(NamedTuple):
    table: Table
    rows: list[Row]
    tasks: tuple[str, ...]  # The columns that make up a label.
    in_milliseconds: set[str]


def read_segment_tables(
    paths: Sequence[Path],
    videos: Path,
    settings: FrameSettings,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Annotations:
    """`columns` maps our name for a column to its heading. A file that is named twice is read once."""
    headings = Headings(columns or {})
    files = {os.path.realpath(path): path for path in paths}.values()
    tables = [find_table(path, headings.lacks, encoding, sheet) for path in files]
    headings.require_chosen(tables)
    sources = [_read_source(table, headings) for table in tables]
    _require_one_kind(sources)
    names = {
        task: ClassNames(row.cells.get(task, "") for source in sources for row in source.rows)
        for task in ("verb", "noun", "label")
    }
    finder = VideoFinder(videos)
    by_table = {source.table.name: _read_segments(source, names, finder, videos) for source in sources}
    return own_annotations(by_table, videos, settings)


def _read_source(table: Table, headings: Headings) -> _Source:
    places = headings.places(table)
    if not (rows := list(table.rows(places))):
        raise UserError(f"{table.name} has a header but no rows")
    guessed = {
        name: table.header[at] for name, at in places.items() if headings.is_guess(name, table.header[at])
    }
    # A column named `set` may as well count a workout's sets.
    if "split" in guessed and not any(map(is_usual_split, {row.cells["split"] for row in rows})):
        console.say(
            f"{table.name}: {guessed.pop('split')!r} is not used. If it is the split, give --columns."
        )
        for row in rows:
            del row.cells["split"]
    if guessed:
        console.say(
            f"{table.name}: reading {', '.join(f'{theirs!r} as {ours}' for ours, theirs in guessed.items())}."
        )
    scaled = {name for name in _TIMES if unit_of(table.header[places[name]]) == "milliseconds"}
    return _Source(table, rows, ("label",) if "label" in places else ("verb", "noun"), scaled)


def _require_one_kind(sources: list[_Source]) -> None:
    kinds = {
        source.tasks[0]: source.table.name
        for source in sources
        if any(
            name and not is_background((name,)) for name in {r.cells[source.tasks[0]] for r in source.rows}
        )
    }
    if len(kinds) > 1:
        raise UserError(
            f"{kinds['verb']} has verbs and nouns, but {kinds['label']} has single labels. "
            "Give all tables the same kind, or prepare them apart"
        )


def _read_segments(
    source: _Source, names: dict[str, ClassNames], finder: VideoFinder, videos: Path
) -> list[Segment]:
    segments, problems = [], _ambiguous_times(source)
    missing: dict[str, int] = {}
    for row in source.rows:
        where = f"{source.table.name}, row {row.number}"
        try:
            start, stop = _times(row.cells, source)
            label = label_of([names[task].of(row.cells[task]) for task in source.tasks])
            split = split_name(row.cells.get("split", ""))
            if not row.cells["video"]:
                raise ValueError("the video is empty")
            if (video := finder.find(row.cells["video"])) is None:
                missing.setdefault(row.cells["video"], row.number)
                continue
            splits = (split,) if split else ()
            segments.append(Segment(tidy(row.cells.get("id", "")), video, start, stop, label, splits, where))
        except ValueError as error:
            problems.append(f"{where}: {error}")
    refuse_rows(problems)
    if missing:
        absent = listing(f"{video} (row {number})" for video, number in missing.items())
        raise UserError(
            f"{source.table.name} names videos that are not in {videos}. Check them and --videos:{absent}"
        )
    return segments


def _ambiguous_times(source: _Source) -> list[str]:
    """1,250 is a decimal only if nothing suggests that this file uses commas for thousands; so is 1.250."""
    times = [(row.number, narrow(row.cells[column])) for row in source.rows for column in _TIMES]
    clear = [text for _, text in times if ":" not in text and not _MAYBE_THOUSANDS.fullmatch(text)]
    # In 1,250.5 only the last mark is a decimal one.
    decimal_marks = {max(".,", key=text.rfind) for text in clear if "." in text or "," in text}
    if not source.table.separator:
        decimal_marks.add(".")  # As a workbook's numbers are given.
    elif not decimal_marks and not source.in_milliseconds:
        decimal_marks = set("." if source.table.separator == "," else ".,")
    return [
        f"{source.table.name}, row {number}: {text!r} could be thousands or a decimal. "
        "Write all times in one way"
        for number, text in times
        if (match := _MAYBE_THOUSANDS.fullmatch(text)) and match[1] not in decimal_marks
    ]


def _times(cells: dict[str, str], source: _Source) -> tuple[float | None, float | None]:
    if cells["start"].casefold() == "start":
        raise ValueError("this is a second header. Give each table as a file of its own to --annotations")

    def seconds(column: str) -> float | None:
        if not (text := narrow(cells[column])):
            return None
        is_scaled = column in source.in_milliseconds and ":" not in text
        return round(parse_time(text) / 1000, 6) if is_scaled else parse_time(text)

    start, stop = map(seconds, _TIMES)
    if stop is not None and stop <= (start or 0):
        raise ValueError(f"the stop, {cells['stop']}, must come after the start, {cells['start'] or 0}")
    return start, stop
