"""Timelines as tasks with predictions, to be corrected in Label Studio, and the config that shows them."""

import json
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from egoaco_jax.data_prep.label_studio_export import DEFAULT_RATE, RATE_KEY
from egoaco_jax.inference.videos import Predictions
from egoaco_jax.reports.draft_tiers import classes_by_tier, names_by_tier
from egoaco_jax.timelines.segments import Segment
from egoaco_jax.vocabulary import BACKGROUND


def write_tasks(
    rows: Predictions, file: TextIO, frame_rate: float = DEFAULT_RATE, url: str | None = None
) -> None:
    """`url` leads to the videos' folder. By default that is local storage, right under its root."""
    before = "["
    for path, name in rows.videos.items():
        segments = [segment for *_, segment in rows.of_video(path)]
        if path in rows.failed:
            continue
        results = [
            result for n, each in enumerate(segments) for result in _results(rows, each, n, frame_rate)
        ]
        score = statistics.fmean([segment.confidence for segment in segments] or [0])
        folder = Path(os.path.normpath(path.absolute())).parents[len(Path(name).parts) - 1].name
        base = url.rstrip("/") if url else f"/data/local-files/?d={quote(os.fsencode(folder))}"
        task = {
            "data": {"video": f"{base}/{quote(os.fsencode(name))}", RATE_KEY: frame_rate},
            "predictions": [{"model_version": "egoaco-jax", "score": round(score, 4), "result": results}],
        }
        print(before, json.dumps(task, ensure_ascii=False), sep="\n", end="", file=file)
        before = ","
    print("[]" if before == "[" else "\n]", file=file)


def _results(rows: Predictions, segment: Segment, number: int, rate: float) -> Iterator[dict[str, Any]]:
    """Frames count from 1, and the last is included. A noun is a choice on its verb's region."""
    frames = {"start": round(segment.start * rate) + 1, "end": round(segment.stop * rate)}
    if frames["end"] < frames["start"]:
        return
    for tier, name in names_by_tier(rows.vocabulary, segment).items():
        kind = "choices" if tier == "noun" else "timelinelabels"
        yield {
            "id": f"segment{number + 1}",
            "type": kind,
            "from_name": tier,
            "to_name": "video",
            "score": round(segment.confidence, 4),
            "value": {"ranges": [frames], kind: [name]},
        }


def write_config(rows: Predictions, file: TextIO) -> None:
    """It takes the frame rate from each task, so that the two cannot differ."""
    view = Element("View")
    SubElement(view, "Video", name="video", value="$video", frameRate=f"${RATE_KEY}")
    for tier, names in classes_by_tier(rows.vocabulary).items():
        if tier == "noun":
            control = SubElement(
                view, "Choices", name=tier, toName="video", perRegion="true", showInline="true"
            )
        else:
            control = SubElement(view, "TimelineLabels", name=tier, toName="video")
            names = list(dict.fromkeys([*names, *BACKGROUND]))
        for name in names:
            SubElement(control, "Choice" if tier == "noun" else "Label", value=name)
    indent(view)
    print(tostring(view, "unicode"), file=file)
