"""Tells which videos are one recording: copies of a file, and the chapters into which a camera cut it."""

import collections
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

_CHAPTER_NAMES = [
    re.compile(pattern + r"(?![0-9A-Z])", re.IGNORECASE)
    for pattern in (
        r"(?P<camera>G[HXS])(?P<chapter>\d\d)(?P<recording>\d{4})",  # GoPro: GX010007, GX020007
        r"(?P<camera>G)(?:OPR|P(?P<chapter>\d\d))(?P<recording>\d{4})",  # Older ones: GOPR0007, GP010007
        r"(?P<camera>DJI)_(?P<recording>\d{4})_(?P<chapter>\d{3})",  # DJI_0007_001, DJI_0007_002
        r"(?P<camera>VID)_(?P<recording>\d{8}_\d{6})_(?P<chapter>[01]0_\d{3})",  # Insta360, by its start
    )
]


def recordings(footage: Mapping[str, str]) -> dict[str, str]:
    """Takes each video's footage, and gives its recording's: that of the first chapter."""
    chapters = collections.defaultdict(list)
    for video, identity in footage.items():
        path = PurePosixPath(video)
        if match := next(filter(None, (pattern.match(path.name) for pattern in _CHAPTER_NAMES)), None):
            recording = path.parent, match["camera"].upper(), match["recording"]
            chapters[recording].append((match["chapter"] or "", identity))
    leaders: dict[str, str] = {}

    def first(identity: str) -> str:
        while identity in leaders:
            identity = leaders[identity]
        return identity

    for (_, opening), *later in sorted(map(sorted, chapters.values())):
        for _, identity in later:
            if first(identity) != first(opening):
                leaders[first(identity)] = first(opening)
    return {video: first(identity) for video, identity in footage.items()}
