"""The table that every annotation reader produces and the converter consumes."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.vocabulary import Label

_MAX_LISTED = 50


class Segment(NamedTuple):
    id: str
    video: str
    start: float | None  # Seconds. None is the video's own start or end.
    stop: float | None
    label: Label | None
    splits: tuple[str, ...]  # Empty where the converter is to choose one.
    where: str  # The file and row, for messages.
    participant: str | None = None
    frame_numbers: tuple[int, int] | None = None  # Official ones, from 1 and inclusive. They beat the times.


class Media(NamedTuple):
    """Where a video's pictures are, and how to turn them into frames."""

    path: Path
    settings: FrameSettings
    is_frames: bool = False  # Numbered JPEGs in a tar or a folder, in place of a video file.
    official_flow: Path | None = None


@dataclasses.dataclass(frozen=True)
class Annotations:
    name: str
    segments: list[Segment]
    media: dict[str, Media]
    settings: FrameSettings
    classes: dict[str, Any] = dataclasses.field(default_factory=dict)  # Official verbs, nouns and pairs.
    official: dict[str, Any] = dataclasses.field(default_factory=dict)
    subset: tuple[str, ...] = ()
    # A split's ids in order, where that is not the order of `segments`.
    order: dict[str, list[str]] = dataclasses.field(default_factory=dict)


def listing(lines: Iterable[str], limit: int | None = _MAX_LISTED) -> str:
    lines = list(lines)
    rest = [f"… and {len(lines) - limit} more"] if limit and len(lines) > limit else []
    return "".join(f"\n  {line}" for line in (*lines[:limit], *rest))


def duplicate_ids(segments: list[Segment]) -> list[str]:
    first: dict[str, Segment] = {}
    return [
        f"{segment.where}: the id {segment.id!r} is already used by {first[segment.id].where}"
        for segment in segments
        if segment.id and first.setdefault(segment.id, segment) is not segment
    ]


def refuse_rows(problems: list[str]) -> None:
    """Reports all bad rows at once, so that one round of editing fixes them."""
    if problems:
        raise UserError(
            problems[0] if len(problems) == 1 else f"{len(problems)} problems:{listing(problems)}"
        )
