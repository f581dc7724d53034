"""Label Studio's JSON: an export of tasks, or one annotation as a webhook sends it."""

import collections
import json
import math
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from egoaco_jax.errors import UserError
from egoaco_jax.text import tidy

from .eaf import parse_xml
from .locate import VIDEO_SUFFIXES
from .marks import read_bytes
from .tiers import Span

RATE_KEY = "draft_frame_rate"  # In the data of a task that `predict` wrote.
DEFAULT_RATE = 24.0  # Label Studio's own.
_LABEL_TYPES = ("timelinelabels", "labels", "choices")


class Version(NamedTuple):
    """An annotation or a prediction."""

    authors: tuple[str, ...]  # One person's email and number, as far as they are given.
    tiers: dict[str, list[Span]]  # In frames from 0, with the stop left out.
    others: int  # Results that are no labelled range of frames.
    is_cancelled: bool
    is_ground_truth: bool
    updated: str


class Task(NamedTuple):
    where: str
    url: str
    annotations: list[Version]
    predictions: list[Version]
    project_rate: float | None
    draft_rate: float | None


def read_tasks(path: Path) -> list[Task]:
    try:
        content = json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON ({error}): in Label Studio, export as JSON") from None
    tasks = []
    for number, entry in enumerate(content if isinstance(content, list) else [content], 1):
        try:
            tasks.append(_task(path, number, entry))
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UserError(
                f"{path}: entry {number} is not a task of Label Studio's ({cause}). "
                "Export as JSON, which is not JSON-MIN"
            ) from None
    return tasks


def path_in(url: str) -> str:
    """The file that a link to local storage, a bucket or a server leads to."""
    if "/data/local-files" in url:
        return unquote(url.partition("?d=")[2])
    return unquote(urlsplit(url).path) if url.startswith(("http", "/data/")) else url


def _task(path: Path, number: int, entry: dict[str, Any]) -> Task:
    task = entry["task"] | {"annotations": [entry["annotation"]]} if "annotation" in entry else entry
    where, data, project = f"{path}, task {task.get('id', number)}", task["data"], entry.get("project")
    config = project.get("label_config") if isinstance(project, dict) else None
    # An export may give predictions by their numbers alone.
    annotations, predictions = (
        [_version(each) for each in task.get(key) or () if not isinstance(each, int)]
        for key in ("annotations", "predictions")
    )
    project_rate = _project_rate(config, data, where) if config else None
    draft_rate = _rate(data[RATE_KEY]) if RATE_KEY in data else None
    return Task(where, _url(where, data), annotations, predictions, project_rate, draft_rate)


def _url(where: str, data: dict[str, Any]) -> str:
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    if "video" in texts:
        return texts["video"]
    urls = {url for url in texts.values() if PurePosixPath(path_in(url)).suffix.lower() in VIDEO_SUFFIXES}
    if len(urls) != 1:
        raise UserError(f"{where} has {len(urls)} videos in its data: keep one, under the key 'video'")
    return urls.pop()


def _project_rate(config: str, data: dict[str, Any], where: str) -> float | None:
    tags = parse_xml(config.strip(), f"{where}: the project's label_config").iter()
    if (video := next((tag for tag in tags if tag.tag.lower() == "video"), None)) is None:
        return None
    text = {name.lower(): value for name, value in video.attrib.items()}.get("framerate", "")
    return _rate(data.get(text[1:]) if text.startswith("$") else text)


def _rate(value: Any) -> float:
    """As Label Studio reads it: what is no rate means the default, and under 1 it is a frame's length."""
    try:
        rate = float(value)
    except (TypeError, ValueError):
        return DEFAULT_RATE
    return max(rate, 1 / rate) if 0 < rate < math.inf else DEFAULT_RATE


def _version(entry: dict[str, Any]) -> Version:
    tiers: dict[str, list[Span]] = collections.defaultdict(list)
    others = 0
    for number, result in enumerate(entry["result"] or ()):
        value, stated = result.get("value", {}), result.get("type")
        kind = next((key for key in (stated, *_LABEL_TYPES) if key in value), stated)
        if kind not in _LABEL_TYPES or not value.get("ranges"):
            others += 1
            continue
        for part, frames in enumerate(value["ranges"]):
            start, end = frames.get("start"), frames.get("end")
            is_timed = start is not None and end is not None
            first, last = float(start or 0), math.inf if end is None else float(end)
            if not 0 <= first <= last or math.inf in (first, last if is_timed else 0):
                raise ValueError(f"a range runs from frame {start} to {end}")
            bounds = max(0.0, first - 1), last
            region = f"{result.get('id', number)}/{part}"
            spans = (Span(*bounds, tidy(text), region, is_timed) for text in value.get(kind) or [""])
            tiers[str(result.get("from_name", kind))] += spans
    author = entry.get("completed_by")
    names = (author.get("email"), author.get("id")) if isinstance(author, dict) else (author,)
    return Version(
        tuple(str(name) for name in names if name is not None) or ("unknown",),
        tiers,
        others,
        bool(entry.get("was_cancelled")),
        bool(entry.get("ground_truth")),
        str(entry.get("updated_at") or entry.get("created_at") or ""),
    )
