"""Compares a table's times with its videos' lengths, to catch times that are not seconds."""

import collections
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.video.container import VideoError
from egoaco_jax.video.probe import probe

from .footage import Footage
from .segments import Segment, listing

_SLACK_SECONDS = 1
_FAR_PAST = 1.25  # Of a video's length.
_BRIEFEST_ACTION = 0.2  # Seconds, for a table's median row.
_MINUTES_A_DAY = 24 * 60
_TO_THE_END = re.compile(r"9+|\d0+|3600")  # Stops that people write for "until it ends".


def check_times(segments: Sequence[Segment], footages: Mapping[str, Footage]) -> None:
    """Refuses a table whose times make sense only in another unit, and warns of segments that are cut."""
    tables, ends = collections.defaultdict(list), {}
    for segment in segments:
        if segment.stop is not None and segment.frame_numbers is None:
            tables[segment.where.rpartition(", row ")[0]].append(segment)
            if segment.video not in ends:
                ends[segment.video] = footages[segment.video].times(segment._replace(stop=None))[1]
    for rows in tables.values():
        _refuse_day_fractions(rows, ends)
        _refuse_small_units(rows, ends, footages)
    cut_rows = [
        f"{row.where}: {row.video} ends at {ends[row.video]:g} s"
        for rows in tables.values()
        for row in rows
        if _stop(row) > ends[row.video] + _SLACK_SECONDS
    ]
    if cut_rows:
        console.say(f"warning: these segments stop well after their video, and are cut:{listing(cut_rows)}")


def _refuse_day_fractions(rows: list[Segment], ends: Mapping[str, float]) -> None:
    """They are all within a video's first second, or a row there is briefer than anyone could mark."""
    early = [row for row in rows if _stop(row) * _MINUTES_A_DAY <= ends[row.video] + _SLACK_SECONDS]
    is_all = len(early) == len(rows) and statistics.median(map(_length, rows)) < _BRIEFEST_ACTION / 4
    if found := rows if is_all else [row for row in early if _length(row) < 0.0009]:
        raise UserError(
            f"{found[0].where}: this segment lasts {_length(found[0]):.6f} s. The times look like fractions "
            "of a day, as a spreadsheet stores them. Format those cells as [h]:mm:ss.00, or multiply by 86400"
        )


def _refuse_small_units(
    rows: list[Segment], ends: Mapping[str, float], footages: Mapping[str, Footage]
) -> None:
    """One stop somewhat past the end is no evidence, nor is a large round one: those rows are cut."""
    far = [
        row
        for row in rows
        if _stop(row) > _FAR_PAST * ends[row.video] + _SLACK_SECONDS and _is_whole(footages[row.video], row)
    ]
    late = [row for row in far if (row.start or 0) >= ends[row.video]]
    over = {row.video: row.stop for row in rows if _stop(row) > ends[row.video] + _SLACK_SECONDS}
    is_widespread = 2 * len(over) >= len({row.video for row in rows})
    is_wild = any(
        _stop(row) > 10 * ends[row.video] and not _TO_THE_END.fullmatch(f"{row.stop:.0f}") for row in far
    )
    if not (far and is_widespread and (late or is_wild or len(set(over.values())) > 1)):
        return
    if units := list(_fitting_units(rows, ends, footages)):
        row = (late or far)[0]
        name, time = ("start", row.start) if late else ("stop", row.stop)
        raise UserError(
            f"{row.where}: the {name}, {time:g} s, is past the end of {row.video}, {ends[row.video]:g} s. "
            f"The times look like {', or '.join(units)}. If they are seconds, correct the rows that overrun; "
            "an empty stop means the video's end"
        )


def _fitting_units(
    rows: list[Segment], ends: Mapping[str, float], footages: Mapping[str, Footage]
) -> Iterator[str]:
    def fits(per_second: Mapping[str, float]) -> bool:
        inside = all(_stop(row) / per_second[row.video] <= ends[row.video] + _SLACK_SECONDS for row in rows)
        return (
            inside
            and statistics.median(_length(row) / per_second[row.video] for row in rows) >= _BRIEFEST_ACTION
        )

    videos, times = {row.video for row in rows}, [time or 0 for row in rows for time in (row.start, row.stop)]
    if not any(time % 60 for time in times) and fits(dict.fromkeys(videos, 60)):
        yield "minutes and seconds that a spreadsheet took for hours and minutes (type 1:30 as 0:01:30)"
    # The video's own rate, which --fps does not change.
    if not any(time % 1 for time in times) and fits({v: probe(footages[v].media.path).rate for v in videos}):
        yield "frame numbers (divide them by the video's frame rate)"
    if fits(dict.fromkeys(videos, 1000)):
        yield "milliseconds (head the columns start_ms and stop_ms)"


def _is_whole(footage: Footage, row: Segment) -> bool:
    """A download that was cut off is the video's fault, which the converter reports."""
    try:
        footage.span(row._replace(start=None))
    except VideoError:
        return False
    return True


def _stop(row: Segment) -> float:
    return row.stop or 0.0


def _length(row: Segment) -> float:
    return _stop(row) - (row.start or 0)
