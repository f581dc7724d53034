"""BORIS counts time across all of an observation's videos, from an offset. This finds it in each video."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from egoaco_jax.errors import UserError
from egoaco_jax.video.probe import probe
from egoaco_jax.video.times import parse_time

from .marks import Collector

_SLACK_SECONDS = 1  # Programs disagree a little on a video's length.
_SLIVER_SECONDS = 0.1


class Event(NamedTuple):
    where: str
    cells: dict[str, str]  # By heading, in lower case.


class Played(NamedTuple):
    path: str
    start: float  # On the observation's clock, less its offset.
    stop: float


def playlist(source: str, events: list[Event], camera: int, collector: Collector) -> list[Played]:
    """The videos that one player showed in turn. Empty if one that is needed is missing."""
    try:
        if events[0].cells["source"]:
            return _stated(source, events[0].cells, camera, collector)
        if camera > 1:
            raise ValueError("this export names only the first player's videos, so drop --camera")
        return _pieced_together(source, events, collector)
    except ValueError as error:
        raise UserError(f"{source}: {error}") from None


def pieces(state: Event, files: list[Played]) -> Iterator[tuple[str, float, float]]:
    """A state's part in each video that it touches."""
    cells = state.cells
    offset = _seconds(cells["time offset (s)"], "time offset (s)")
    start, stop = (_seconds(cells[name], name) - offset for name in ("start (s)", "stop (s)"))
    if stop <= start:
        raise ValueError(f"the stop, {cells['stop (s)']}, must come after the start, {cells['start (s)']}")
    if stop <= 0 or start >= files[-1].stop or stop > files[-1].stop + _SLACK_SECONDS:
        raise ValueError(
            f"{start:.3f} to {stop:.3f} s is outside the observation's videos, which last "
            f"{files[-1].stop:.3f} s. Check its time offset in BORIS"
        )
    for file in files:
        first, last = max(start, file.start), min(stop, file.stop)
        if last - first >= min(_SLIVER_SECONDS, (stop - start) / 2):
            yield file.path, round(first - file.start, 3), round(last - file.start, 3)


def _stated(source: str, cells: dict[str, str], camera: int, collector: Collector) -> list[Played]:
    """`Source` is as in `player #1:a.mp4;b.mp4|player #2:c.mp4`, and the lengths are laid out alike."""
    _, *parts = re.split(r"(?i)\|?player #(\d+):", cells["source"])
    players = dict(zip(map(int, parts[::2]), parts[1::2], strict=True)) or {1: cells["source"]}
    if camera not in players:
        raise ValueError(f"there is no player {camera}: --camera takes {', '.join(map(str, players))}")
    collector.left_out["other players of an observation, which --camera chooses"] += len(players) - 1
    paths = list(filter(None, map(str.strip, players[camera].split(";"))))
    stated = dict(zip(players, cells["media duration (s)"].split("|"), strict=False)).get(camera, "")
    lengths = stated.split(";")
    if not paths:
        raise ValueError("its Source names no video")
    if len(lengths) == 1 and stated not in ("", "NA"):
        paths = [";".join(paths)]  # One video, whatever is in its name.
    if len(lengths) != len(paths) or {"", "NA"} & set(lengths):
        return _measured(source, paths, collector)
    return _in_turn(paths, [_seconds(length, "media duration (s)") for length in lengths])


def _pieced_together(source: str, events: list[Event], collector: Collector) -> list[Played]:
    """Older exports name only the video in which each event starts, and so miss any that has no event."""
    starts = sorted(
        (_start(event), event.cells["media file"] or event.cells["media file name"]) for event in events
    )
    paths = [path for path, _ in itertools.groupby(path for _, path in starts)]
    if {"", "NA"} & set(paths):
        raise ValueError("an event has no Media file, and there is no Source")
    if not (files := _measured(source, paths, collector)):
        return []
    total = events[0].cells["total length"]
    unnamed = 0.0 if total in ("", "NA") else _seconds(total, "total length") - files[-1].stop
    if abs(unnamed) > _SLACK_SECONDS * len(files):
        raise ValueError(
            f"it lasts {total} s, but the videos that it names last {files[-1].stop:.3f} s, so its times "
            "cannot be placed. Check --videos, or export it from a current BORIS, which lists every video"
        )
    return files


def _start(event: Event) -> float:
    try:
        return _seconds(event.cells["start (s)"], "start (s)")
    except ValueError as error:
        raise UserError(f"{event.where}: {error}") from None


def _measured(source: str, paths: list[str], collector: Collector) -> list[Played]:
    found = [video for path in paths if (video := collector.require(source, [path]))]
    if len(found) < len(paths):
        return []
    return _in_turn(paths, [probe(collector.videos / video).end for video in found])


def _in_turn(paths: list[str], lengths: list[float]) -> list[Played]:
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0.0))
    return [Played(path, *times) for path, times in zip(paths, bounds, strict=True)]


def _seconds(text: str, column: str) -> float:
    """With an offset, times may be negative or count from 1970."""
    if re.fullmatch(r"-?\d{1,12}([.,]\d+)?", text):
        return float(text.replace(",", "."))
    try:
        return parse_time(text)
    except ValueError:
        raise ValueError(f"{text[:100]!r} is not a time: {column.capitalize()} takes seconds") from None
