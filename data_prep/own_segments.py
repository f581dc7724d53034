"""The last steps of every reader of a user's own annotations."""

from collections.abc import Sequence
from pathlib import Path

from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.vocabulary import Label

from .background import is_background
from .own_rows import finished
from .segments import Annotations, Media, Segment


def label_of(parts: Sequence[str | None]) -> Label | None:
    """From a single name, or a verb and a noun. Raises ValueError for half a label."""
    if any(parts) and not all(parts) and not is_background((parts[0] or "",)):
        raise ValueError(
            f"the {'noun' if parts[0] else 'verb'} is empty: give both verb and noun, or neither"
        )
    return tuple(filter(None, parts)) or None


def own_annotations(tables: dict[str, list[Segment]], videos: Path, settings: FrameSettings) -> Annotations:
    """All go by the name `csv`, so that the same labels make the same dataset from whichever tool."""
    segments = finished(tables)
    media = {video: Media(videos / video, settings) for video in dict.fromkeys(s.video for s in segments)}
    return Annotations("csv", segments, media, settings)
