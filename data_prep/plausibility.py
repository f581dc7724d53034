"""Compares a table's times with its videos' lengths."""

from collections.abc import Mapping, Sequence

from egoaco_jax import console

from .footage import Footage
from .segments import Segment, listing


def check_times(segments: Sequence[Segment], footages: Mapping[str, Footage]) -> None:
    cut_rows = [
        f"{segment.where}: {segment.video} ends at {end:g} s"
        for segment in segments
        if (segment.stop or 0) > (end := footages[segment.video].times(segment)[1]) + 1
    ]
    if cut_rows:
        console.say(f"warning: these segments stop well after their video, and are cut:{listing(cut_rows)}")
