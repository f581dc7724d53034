"""Reads a user's own CSV of segments."""

import collections
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from egoaco_jax import console
from egoaco_jax.data.frames import FrameSettings
from egoaco_jax.data.spreadsheet import Row, read_table, tidy
from egoaco_jax.errors import UserError

from .locate import VideoFinder
from .segments import Annotations, Media, Segment, duplicate_ids, listing, refuse_rows

VALIDATION_SHARE = 0.2
_COLUMNS = ("video", "start", "stop", "verb", "noun")
_SPLIT_NAMES = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}
_TIME = re.compile(
    r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?((?:\d{1,9}(?:\.\d*)?|\.\d+)(?:e[-+]?\d\d?)?)", re.I | re.A
)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def parse_time(text: str) -> float:
    """Seconds, MM:SS.ff or HH:MM:SS.ff, with a decimal point or comma."""
    match = _TIME.fullmatch(text.replace(",", "."))
    if match is None:
        raise ValueError(f"{text!r} is not a time: write seconds from 0 up, or HH:MM:SS.ff")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    if (match[2] and seconds >= 60) or (match[1] and minutes >= 60):
        raise ValueError(f"{text!r} is not a time: minutes and seconds stay below 60")
    return round(3600 * hours + 60 * minutes + seconds, 6)


def read_csv(path: Path, videos: Path, settings: FrameSettings) -> Annotations:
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
    media = {segment.video: Media(videos / segment.video, settings) for segment in segments}
    return Annotations("csv", _with_splits(_with_ids(segments)), media, settings)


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
    return Segment(tidy(cells.get("id", "")), cells["video"], start, stop, verb, noun, splits, where)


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


def _with_splits(segments: list[Segment]) -> list[Segment]:
    """Draws a validation split by video, since clips of one video look alike, unless the file has splits."""
    labelled = [segment for segment in segments if segment.verb]
    held_out: set[str] = set()
    if any(segment.splits for segment in segments):
        refuse_rows([f"{s.where}: the split is empty, unlike other rows'" for s in labelled if not s.splits])
    elif len(videos := {segment.video for segment in labelled}) > 1:
        shuffled = sorted(videos, key=lambda video: hashlib.sha256(video.encode()).digest())
        held_out = set(shuffled[: max(1, round(VALIDATION_SHARE * len(videos)))])
        console.say(f"There is no split column: {len(held_out)} of {len(videos)} videos go to validation.")

    def drawn(segment: Segment) -> str:
        if not segment.verb:
            return "test"
        return "validation" if segment.video in held_out else "train"

    return [segment._replace(splits=segment.splits or (drawn(segment),)) for segment in segments]
