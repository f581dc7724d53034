"""Rankings and timelines, written for people and for programs."""

import csv
import html
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

from egoaco_jax.inference.videos import Predictions
from egoaco_jax.text import protect
from egoaco_jax.timelines.totals import Total, with_absent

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
    for path, name in rows.videos.items():
        for number, (*_, segment) in enumerate(rows.of_video(path)):
            if not number:
                print(name, file=file)
            times = f"{_clock(segment.start)} - {_clock(segment.stop)}"
            print(f"  {times}  {segment.confidence:4.0%}  {segment.action}", file=file, flush=True)
        if path not in rows.failed:
            totals = rows.summaries[path]
            print(*(_summary(totals) if totals else [name, "  no actions"]), sep="\n", file=file, flush=True)


def _summary(totals: list[Total]) -> Iterator[str]:
    yield f"\n  {'count':>7}  {'total s':>9}  {'mean s':>8}  action"
    for total in totals:
        yield f"  {total.segments:7}  {total.seconds:9.1f}  {total.mean_seconds:8.1f}  {total.action}"
    yield ""


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: round(x, 4) if isinstance(x, float) else x for key, x in fields.items() if x is not None}


def _timelines_as_json(rows: Predictions, file: TextIO) -> None:
    """One list, written a segment at a time."""
    before = "["
    for _, name, segment in rows:
        others = [_plain(each._asdict()) for each in segment.alternatives]
        record = _plain({"video": name, **vars(segment), "alternatives": others})
        file.write(before + json.dumps([record], indent=2, ensure_ascii=False)[1:-2])
        before = ","
    print("[]" if before == "[" else "\n]", file=file)


def _write_csv(file: TextIO, rows: Predictions, columns: str, records: Iterable[dict[str, Any]]) -> None:
    """CLASSES among the `columns` stands for those that the model was trained from."""
    names = columns.replace("CLASSES", "label" if rows.vocabulary.labels else "verb noun").split()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(names)
    for record in records:
        cells = map(_plain(record | {"label": record["action"]}).get, names)
        writer.writerow(protect(cell) if isinstance(cell, str) else cell for cell in cells)


def _timelines_as_csv(rows: Predictions, file: TextIO) -> None:
    records = ({"video": name, **vars(segment)} for _, name, segment in rows)
    _write_csv(file, rows, "video start stop CLASSES confidence", records)


def summaries_as_csv(rows: Predictions, file: TextIO) -> None:
    """For timelines that have been gone through: a row for every action in every finished video."""
    records = (
        {"video": rows.videos[path], **total._asdict(), "count": total.segments}
        | {"total_seconds": total.seconds, "mean_seconds": total.mean_seconds}
        for path, totals in rows.summaries.items()
        for total in with_absent(totals, rows.vocabulary)
    )
    _write_csv(file, rows, "video CLASSES count total_seconds mean_seconds", records)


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
