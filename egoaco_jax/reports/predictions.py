"""Rankings and timelines, written for people and for programs."""

import csv
import html
import json
from collections.abc import Callable
from typing import TextIO

from egoaco_jax.inference.videos import Predictions, Row
from egoaco_jax.text import protect

Writer = Callable[[Predictions, TextIO], None]


def _rankings_as_text(rows: Predictions, file: TextIO) -> None:
    for path, _, ranking in rows:
        print(path, *str(ranking).splitlines(), sep="\n  ", file=file, flush=True)


def _rankings_as_json(rows: Predictions, file: TextIO) -> None:
    times = {"start": rows.start, "stop": rows.stop}
    records = [{"video": str(path), **times, **ranking.to_json()} for path, _, ranking in rows]
    print(json.dumps(records, indent=2, ensure_ascii=False), file=file)


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _timelines_as_text(rows: Predictions, file: TextIO) -> None:
    previous = None
    for _, video, segment in rows:
        if video != previous:
            print(previous := video, file=file)
        times = f"{_clock(segment.start)} - {_clock(segment.stop)}"
        print(f"  {times}  {segment.confidence:4.0%}  {segment.action}", file=file, flush=True)


def _record(row: Row) -> dict[str, str | float]:
    fields = {"video": row.name, **vars(row.result), "alternatives": None}
    return {key: round(x, 4) if isinstance(x, float) else x for key, x in fields.items() if x is not None}


def _timelines_as_json(rows: Predictions, file: TextIO) -> None:
    print(json.dumps(list(map(_record, rows)), indent=2, ensure_ascii=False), file=file)


def _timelines_as_csv(rows: Predictions, file: TextIO) -> None:
    """With the columns that the model was trained from."""
    writer = csv.writer(file, lineterminator="\n")
    classes = ["label"] if rows.vocabulary.labels else ["verb", "noun"]
    writer.writerow(columns := ["video", "start", "stop", *classes, "confidence"])
    for row in rows:
        cells = map((_record(row) | {"label": row.result.action}).get, columns)
        writer.writerow(protect(cell) if isinstance(cell, str) else cell for cell in cells)


def _timelines_as_vtt(rows: Predictions, file: TextIO) -> None:
    print("WEBVTT", file=file)
    for *_, segment in rows:
        # A cue ends at an empty line, and its text is markup.
        text = html.escape(" ".join(segment.action.split()), quote=False)
        print(f"\n{_clock(segment.start)} --> {_clock(segment.stop)}\n{text}", file=file)


RANKING_WRITERS: dict[str, Writer] = {"text": _rankings_as_text, "json": _rankings_as_json}
TIMELINE_WRITERS: dict[str, Writer] = {
    "text": _timelines_as_text,
    "json": _timelines_as_json,
    "csv": _timelines_as_csv,
    "vtt": _timelines_as_vtt,
}
