"""Named stretches of a video: merging them, and writing them for people and programs."""

import csv
import dataclasses
import html
import json
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from egoaco_jax.text import protect


@dataclasses.dataclass(frozen=True)
class Segment:
    start: float  # seconds
    stop: float
    verb: str
    noun: str
    action: str
    confidence: float  # The action's probability, averaged over the segment's time.


def merge_neighbours(segments: Iterable[Segment]) -> Iterator[Segment]:
    """Joins segments that touch and name the same action. It holds one segment at a time."""
    names = operator.attrgetter("verb", "noun", "action")
    held = None
    for new in segments:
        if held and held.stop == new.start and names(held) == names(new):
            share = (new.stop - new.start) / (new.stop - held.start)
            confidence = held.confidence + share * (new.confidence - held.confidence)
            held = dataclasses.replace(held, stop=new.stop, confidence=confidence)
        else:
            if held:
                yield held
            held = new
    if held:
        yield held


Rows = Iterable[tuple[str, Segment]]  # Each segment beside the name of its video.


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _write_text(rows: Rows, file: TextIO) -> None:
    previous = None
    for video, segment in rows:
        if video != previous:
            print(previous := video, file=file)
        times = f"{_clock(segment.start)} - {_clock(segment.stop)}"
        print(f"  {times}  {segment.confidence:4.0%}  {segment.action}", file=file, flush=True)


def _record(video: str, segment: Segment) -> dict[str, str | float]:
    fields = {"video": video, **vars(segment)}
    return {key: round(value, 4) if isinstance(value, float) else value for key, value in fields.items()}


def _write_json(rows: Rows, file: TextIO) -> None:
    print(json.dumps([_record(*row) for row in rows], indent=2, ensure_ascii=False), file=file)


def _write_csv(rows: Rows, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns := ["video", "start", "stop", "verb", "noun", "confidence"])
    for row in rows:
        cells = map(_record(*row).get, columns)
        writer.writerow(protect(cell) if isinstance(cell, str) else cell for cell in cells)


def _write_vtt(rows: Rows, file: TextIO) -> None:
    print("WEBVTT", file=file)
    for _, segment in rows:
        # A cue ends at an empty line, and its text is markup.
        text = html.escape(" ".join(segment.action.split()), quote=False)
        print(f"\n{_clock(segment.start)} --> {_clock(segment.stop)}\n{text}", file=file)


WRITERS: dict[str, Callable[[Rows, TextIO], None]] = {
    "text": _write_text,
    "json": _write_json,
    "csv": _write_csv,
    "vtt": _write_vtt,
}
