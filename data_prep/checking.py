"""Inspects every video, and checks the rows against it, before any frame is converted."""

from egoaco_jax import console
from egoaco_jax.video.container import VideoError

from .filling import counted, in_order
from .footage import Footage
from .plausibility import check_times
from .segments import Media, Segment, refuse_rows


def check_videos(
    media: dict[str, Media], rows: list[Segment], workers: int
) -> tuple[dict[str, Footage], dict[str, str]]:
    """Returns the usable ones and what is wrong with the others, by name."""
    with console.progress("Checking", len(media), "videos") as bar:
        found = counted(in_order(_inspect, media.values(), workers), bar)
        inspected = dict(zip(media, found, strict=True))
    damaged = {name: fault for name, fault in inspected.items() if isinstance(fault, str)}
    footages = {name: footage for name, footage in inspected.items() if isinstance(footage, Footage)}
    check_times([row for row in rows if row.video in footages], footages)
    bad_rows = []
    for segment in rows:
        if segment.video in damaged:
            continue
        try:
            footages[segment.video].span(segment)
        except ValueError as error:
            bad_rows.append(f"{segment.where}: {error}")
        except VideoError as error:
            damaged[segment.video] = str(error)
            del footages[segment.video]
    refuse_rows(bad_rows)
    return footages, damaged


def _inspect(media: Media) -> Footage | str:
    try:
        return Footage(media)
    except (VideoError, OSError) as error:
        return str(error)
