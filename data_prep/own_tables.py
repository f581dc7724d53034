"""Reads a user's own CSV of segments."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from egoaco_jax.errors import UserError
from egoaco_jax.text import tidy
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.video.times import parse_time

from .locate import VideoFinder
from .segments import Annotations, Media, Segment, duplicate_ids, listing, refuse_rows
from .tables import Row, read_table

_COLUMNS = ("video", "start", "stop", "verb", "noun")
_SPLIT_NAMES = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def read_segment_tables(
    paths: Sequence[Path],
    videos: Path,
    settings: FrameSettings,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Annotations:
    (path,) = paths
    rows = list(read_table(path, _COLUMNS, optional=("split", "id")))
    if not rows:
        raise UserError(f"{path} has a header but no rows")
    finder = VideoFinder(videos)
    spelling = {task: _spellings(row.cells[task] for row in rows) for task in ("verb", "noun")}
    segments, problems = [], _ambiguous_times(path, rows)
    missing: dict[str, int] = {}
    for row in rows:
        where = f"{path}, row {row.number}"
        try:
            segment = _read_row(row, where, spelling)
            if (found := finder.find(segment.video)) is None:
                missing.setdefault(segment.video, row.number)
            segments.append(segment._replace(video=found or segment.video))
        except ValueError as error:
            problems.append(f"{where}: {error}")
    refuse_rows(problems + duplicate_ids(segments))
    if missing:
        names = listing(f"{video} (row {number})" for video, number in missing.items())
        raise UserError(f"{path} names videos that are not in {videos}. Check them and --videos:{names}")
    if any(segment.splits for segment in segments):
        unsplit = (segment for segment in segments if segment.label and not segment.splits)
        refuse_rows([f"{segment.where}: the split is empty, unlike other rows'" for segment in unsplit])
    media = {segment.video: Media(videos / segment.video, settings) for segment in segments}
    return Annotations("csv", _with_ids(segments), media, settings)


def _ambiguous_times(path: Path, rows: list[Row]) -> list[str]:
    """1,250 is a decimal only if nothing suggests that this file uses commas for thousands; so is 1.250."""
    times = [(row.number, row.cells[column]) for row in rows for column in ("start", "stop")]
    clear = [text for _, text in times if ":" not in text and not _MAYBE_THOUSANDS.fullmatch(text)]
    decimal_marks = {mark for mark in ".," if any(mark in text for text in clear)}
    decimal_marks = decimal_marks or set("." if rows[0].separator == "," else ".,")
    return [
        f"{path}, row {number}: {text!r} could be thousands or a decimal. Write all times in one way"
        for number, text in times
        if (match := _MAYBE_THOUSANDS.fullmatch(text)) and match[1] not in decimal_marks
    ]


def _read_row(row: Row, where: str, spelling: dict[str, dict[str, str]]) -> Segment:
    cells = row.cells
    if not cells["video"]:
        raise ValueError("the video is empty")
    start, stop = (parse_time(cells[column]) if cells[column] else None for column in ("start", "stop"))
    if stop is not None and stop <= (start or 0):
        raise ValueError(f"the stop, {cells['stop']}, must come after the start, {cells['start'] or 0}")
    verb, noun = (spelling[task].get(tidy(cells[task]).casefold()) for task in ("verb", "noun"))
    if (verb is None) != (noun is None):
        raise ValueError(f"the {'noun' if verb else 'verb'} is empty: give both verb and noun, or neither")
    split = tidy(cells.get("split", "")).casefold()
    if split and not re.fullmatch(r"\w[\w .-]{0,63}", split):
        raise ValueError(f"{split!r} cannot name a split: use letters and digits, as in train or test")
    splits = (_SPLIT_NAMES.get(split, split),) if split else ()
    label = (verb, noun) if verb and noun else None
    return Segment(tidy(cells.get("id", "")), cells["video"], start, stop, label, splits, where)


def _spellings(cells: Iterable[str]) -> dict[str, str]:
    """One name for each class. Where its spellings differ in case, it is written in lower case."""
    variants = collections.defaultdict(set)
    for name in filter(None, map(tidy, cells)):
        variants[name.casefold()].add(name)
    return {key: min(names) if len(names) == 1 else max(names).lower() for key, names in variants.items()}


def _with_ids(segments: list[Segment]) -> list[Segment]:
    """A row without an id is named after its video and its place among that video's rows."""
    taken = {segment.id for segment in segments}
    counts: collections.Counter[str] = collections.Counter()
    named = []
    for segment in segments:
        stem, name = PurePosixPath(segment.video).stem, segment.id
        while not name or (not segment.id and name in taken):
            name = f"{stem}_{counts[stem]}"
            counts[stem] += 1
        named.append(segment._replace(id=name))
    return named
