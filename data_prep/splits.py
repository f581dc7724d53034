"""Draws a validation split where the annotations have none."""

import hashlib

from egoaco_jax import console

from .segments import Segment

VALIDATION_SHARE = 0.2


def with_splits(segments: list[Segment]) -> list[Segment]:
    """Draws a validation split by video, since clips of one video look alike, unless the file has splits."""
    labelled = [segment for segment in segments if segment.label]
    held_out: set[str] = set()
    is_drawn = not any(segment.splits for segment in segments)
    if is_drawn and len(videos := {segment.video for segment in labelled}) > 1:
        shuffled = sorted(videos, key=lambda video: hashlib.sha256(video.encode()).digest())
        held_out = set(shuffled[: max(1, round(VALIDATION_SHARE * len(videos)))])
        console.say(f"There is no split column: {len(held_out)} of {len(videos)} videos go to validation.")

    def drawn(segment: Segment) -> str:
        if not segment.label:
            return "test"
        return "validation" if segment.video in held_out else "train"

    return [segment._replace(splits=segment.splits or (drawn(segment),)) for segment in segments]
