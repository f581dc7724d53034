"""The kinds of annotation, and the arguments of `prepare` that only some of them take."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from egoaco_jax.video.frames import FrameSettings

from .boris import read_boris
from .class_folders import read_folders
from .elan import read_elan
from .label_studio import read_label_studio
from .marks import Choices
from .own_tables import read_segment_tables
from .segments import Annotations

Reader = Callable[[Sequence[Path], Path, FrameSettings, Choices], Annotations]


class Kind(NamedTuple):
    summary: str
    arguments: tuple[str, ...]
    read: Reader | None = None  # An official dataset has none, and is read from a `Request`.
    files: str = ""  # What --annotations names.


def _read_tables(paths: Sequence[Path], videos: Path, settings: FrameSettings, given: Choices) -> Annotations:
    return read_segment_tables(paths, videos, settings, given.columns, given.encoding, given.sheet)


_TABLE = ("annotations", "fps", "encoding", "sheet")
_TIERS = ("annotations", "fps", "tier", "noun_tier", "drafts")
_OFFICIAL = ("annotations", "frames", "participants", "splits")
KINDS = {
    "csv": Kind(
        "your own videos and a table of segments",
        (*_TABLE, "columns"),
        _read_tables,
        "tables, as CSV or workbooks",
    ),
    "elan": Kind("ELAN's annotations", (*_TIERS, "camera"), read_elan, ".eaf files, or folders of them"),
    "boris": Kind(
        "BORIS's aggregated events",
        (*_TABLE, "subject", "observation", "modifier", "camera"),
        read_boris,
        "tables, as TSV, CSV or workbooks",
    ),
    "label-studio": Kind(
        "Label Studio's timeline labels",
        (*_TIERS, "frame_rate", "annotator"),
        read_label_studio,
        "JSON exports",
    ),
    "folders": Kind("trimmed clips, in one folder for each class", ("fps", "pairs"), read_folders),
    "epic55": Kind("EPIC-KITCHENS-55", _OFFICIAL),
    "epic100": Kind("EPIC-KITCHENS-100", _OFFICIAL),
    "egtea": Kind("EGTEA Gaze+", _OFFICIAL),
}
