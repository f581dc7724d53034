"""What the readers of annotation tools share: the user's choices, and the way from marks to segments."""

import collections
import dataclasses
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.text import narrow, tidy
from egoaco_jax.video.frames import FrameSettings

from .locate import VideoFinder
from .own_names import ClassNames
from .own_segments import label_of, own_annotations
from .segments import Annotations, Segment, listing, refuse_rows
from .unknown_time import around_unknown

MAX_MEGABYTES = 128


@dataclasses.dataclass(frozen=True)
class Choices:
    """Each is the flag of the same name."""

    tier: Sequence[str] = ()
    noun_tier: Sequence[str] = ()
    camera: int | None = None
    subject: Sequence[str] = ()
    observation: Sequence[str] = ()
    modifier: int | None = None
    annotator: Sequence[str] = ()
    frame_rate: float | None = None
    drafts: bool = False
    pairs: bool = False
    columns: Mapping[str, str] | None = None
    encoding: str | None = None
    sheet: str | None = None


class Mark(NamedTuple):
    """A time of a video that somebody named."""

    where: str  # For messages.
    start: float | None
    stop: float | None
    words: tuple[str, ...]  # The label as it was typed. Empty where something happens that cannot be named.
    split: str = ""


class Collector:
    """Gathers a reader's marks, and counts what it leaves out."""

    def __init__(self, videos: Path) -> None:
        self.videos = videos
        self.left_out: collections.Counter[str] = collections.Counter()
        self.problems: list[str] = []
        self.finder = VideoFinder(videos)
        self._marks: list[tuple[str, str, Mark]] = []
        self._missing: dict[str, str] = {}

    def find(self, where: str, paths: Iterable[str]) -> str | None:
        """The name of the video that the first of these paths leads to, on whichever machine they were."""
        root = Path(os.path.abspath(self.videos)).name  # noqa: PTH100, as a link keeps its own name
        for path in paths:
            parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
            inner = ("/".join(parts[at + 1 :]) for at, part in enumerate(parts) if part == root)
            name = next((name for name in inner if os.path.isfile(self.videos / name)), None)  # noqa: PTH113
            try:
                if video := self.finder.find(name or "/".join(parts)):
                    return video
            except ValueError as error:
                raise UserError(f"{where}: {error}, or a --videos that holds only one of them") from None
        return None

    def require(self, where: str, paths: Sequence[str]) -> str | None:
        """Like `find`, and a video that is not found is reported with all the others."""
        if (video := self.find(where, paths)) is None:
            self._missing.setdefault(paths[0], where)
        return video

    def add(self, source: str, video: str, marks: Iterable[Mark]) -> None:
        """`source` names one pass over the video: a file, an observation or a task."""
        self._marks += ((source, video, mark) for mark in marks)

    def annotations(self, settings: FrameSettings, flag: str = "--annotations") -> Annotations:
        """`flag` is the one that chooses between sources."""
        counts = [f"{reason}: {count:,}." for reason, count in (+self.left_out).items()]
        if not (self._missing or self.problems or any(mark.words for *_, mark in self._marks)):
            raise UserError(
                f"there is no labelled segment to prepare{listing(f'Left out {c}' for c in counts)}"
            )
        for count in counts:
            console.say(f"Left out {count}")
        if self._missing:
            absent = listing(f"{path} ({where})" for path, where in self._missing.items())
            raise UserError(f"these videos are not in {self.videos}. Check them and --videos:{absent}")
        named = [(source, video, mark) for source, video, mark in self._marks if mark.words]
        names = [ClassNames(word for *_, mark in named for word in mark.words[at : at + 1]) for at in (0, 1)]
        segments = []
        for _, video, (where, start, stop, words, split) in named:
            try:
                label = label_of([own.of(word) for own, word in zip(names, words, strict=False)])
                segments.append(Segment("", video, start, stop, label, (split,) if split else (), where))
            except ValueError as error:
                self.problems.append(f"{where}: {error}")
        refuse_rows(self.problems + _labelled_twice(named, flag))
        unknown = [
            Segment("", v, m.start, m.stop, None, (), m.where) for _, v, m in self._marks if not m.words
        ]
        return own_annotations({"": around_unknown(segments, unknown)}, self.videos, settings)


def _labelled_twice(marks: list[tuple[str, str, Mark]], flag: str) -> list[str]:
    """Two people's labels for the same time would count it twice, and contradict each other."""
    spans: dict[tuple[str, str], tuple[float, float]] = {}
    for source, video, mark in marks:
        if mark.start is not None and mark.stop is not None:
            start, stop = spans.get((video, source), (mark.start, mark.stop))
            spans[video, source] = min(start, mark.start), max(stop, mark.stop)
    ordered = sorted((video, *span, source) for (video, source), span in spans.items())
    return [
        f"{video} is labelled twice, in {first} and in {second}. Keep one, with {flag}"
        for (video, _, stop, first), (other, start, _, second) in itertools.pairwise(ordered)
        if video == other and start < stop
    ]


def chosen(flag: str, wanted: Sequence[str], present: Iterable[str]) -> list[str]:
    """The names as the file spells them, in the order wanted."""
    present = list(dict.fromkeys(present))
    spellings = []
    for name in wanted:
        alike = [name] if name in present else [own for own in present if folded(own) == folded(name)]
        if not alike:
            raise UserError(f"{flag} {name!r} is not in the annotations. Choose from:{listing(present)}")
        spellings += alike
    return list(dict.fromkeys(spellings))


def folded(name: str) -> str:
    return narrow(tidy(name)).casefold()


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise UserError(f"{path} is a folder: name its files" if path.is_dir() else f"{path} does not exist")
    if path.stat().st_size > MAX_MEGABYTES << 20:
        raise UserError(f"{path} is larger than the {MAX_MEGABYTES} MB allowed: export it in parts")
    return path.read_bytes()
