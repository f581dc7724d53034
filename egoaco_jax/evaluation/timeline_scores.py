"""The timelines that a model found in a split, with all that is needed to judge them later."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from etils import epath

from egoaco_jax.errors import NewerFormat, UserError
from egoaco_jax.evaluation.scores import Source
from egoaco_jax.files import Location, absolute, check_writable, located, write_keeping_earlier
from egoaco_jax.timelines.segments import Alternative, Segment
from egoaco_jax.vocabulary import Vocabulary

FORMAT_VERSION = 1
HEAD, WINDOW = "temporal head", "sliding window"
_OPENING = b'{"format": "egoaco timelines"'


class ScoredStretch(NamedTuple):
    """Consecutive time of a video, in which all but the `truth` is background."""

    video: str
    start: float
    stop: float
    truth: tuple[Segment, ...]
    found: tuple[Segment, ...]
    is_seen: bool = False  # whether the model has learned from any of it
    is_from_seen_video: bool = False  # or from any part of its video


@dataclasses.dataclass(frozen=True)
class TimelineScores:
    stretches: tuple[ScoredStretch, ...]
    vocabulary: Vocabulary
    split: str
    clips: int  # of the split that lie in the stretches, with or without labels
    is_labelled: bool = True  # if not, what happens in the stretches is not known
    method: str = HEAD
    window: float | None = None  # in seconds, if one was asked for
    # The rest mean what they do in `Scores`.
    dataset: str = "csv"
    fingerprint: str = ""
    official: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    skipped_videos: tuple[str, ...] = ()
    supervision: Mapping[str, int] = dataclasses.field(default_factory=dict)
    source: Source = dataclasses.field(default_factory=Source)

    def to_text(self) -> str:
        stored = {"format": "egoaco timelines", "format_version": FORMAT_VERSION, **vars(self)}
        stored |= {"source": self.source._asdict(), "stretches": [each._asdict() for each in self.stretches]}
        return json.dumps(stored, default=lambda x: x.to_json() if isinstance(x, Vocabulary) else vars(x))

    @classmethod
    def from_text(cls, text: str | bytes, name: object = "these timelines") -> TimelineScores:
        stored = json.loads(text)
        del stored["format"]
        NewerFormat.check(name, stored.pop("format_version"), FORMAT_VERSION)
        return cls(**stored | {key: read(stored[key]) for key, read in _READERS.items()})

    def save(self, path: epath.PathLike) -> None:
        """Writes JSON. Earlier timelines there are kept beside it, and any other file is refused."""
        check_timelines_destination(path := absolute(path))
        write_keeping_earlier(path, self.to_text().encode())

    @classmethod
    def load(cls, path: epath.PathLike) -> TimelineScores:
        remedy = "Write one with `egoaco evaluate --timeline`."
        if not holds_timelines(path := located(path)):
            raise UserError(f"There is no file of scored timelines at {path}. {remedy}")
        try:
            return cls.from_text(path.read_bytes(), path)
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"{path} is a damaged file of timelines. {remedy}") from error


def _segment(stored: dict[str, Any]) -> Segment:
    stored["alternatives"] = tuple(Alternative(*each) for each in stored["alternatives"])
    return Segment(**stored)


def _stretch(stored: dict[str, Any]) -> ScoredStretch:
    stored |= {key: tuple(map(_segment, stored[key])) for key in ("truth", "found")}
    return ScoredStretch(**stored)


_READERS: dict[str, Any] = {
    "stretches": lambda stretches: tuple(map(_stretch, stretches)),
    "vocabulary": Vocabulary.from_json,
    "skipped_videos": tuple,
    "source": lambda source: Source(**source),
}


def timelines_name(stem: str, window: float | None) -> str:
    """Each window has a file of its own, so that methods can be compared."""
    return f"{stem}-timeline.json" if window is None else f"{stem}-timeline-{window:g}s.json"


def holds_timelines(path: Location) -> bool:
    """Whether this is a file of ours, whole or cut off."""
    if not path.exists() or path.is_dir():
        return False
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING


def check_timelines_destination(path: epath.Path) -> None:
    if path.exists() and not holds_timelines(path):
        raise UserError(f"{path} exists and is not a file of scored timelines. Move it, or write elsewhere.")
    check_writable(path.parent)
