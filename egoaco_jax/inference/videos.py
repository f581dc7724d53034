"""Runs a model over video files and folders of them. One bad video does not cost the others their results."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from egoaco_jax.console import say
from egoaco_jax.data_prep.locate import VIDEO_SUFFIXES, walk
from egoaco_jax.errors import UserError
from egoaco_jax.files import on_disk
from egoaco_jax.inference.kept import KeptWork
from egoaco_jax.inference.model import Model, as_model
from egoaco_jax.inference.sources import Time, VideoPath, seconds
from egoaco_jax.timelines.segments import Segment
from egoaco_jax.timelines.totals import Tally, Total
from egoaco_jax.vocabulary import Vocabulary


class Row(NamedTuple):
    path: Path
    name: str  # within the folder that holds all of the videos, as `prepare csv` takes it
    result: Any  # a `Ranking`, or in a timeline a `Segment`


@dataclasses.dataclass
class Predictions:
    """Iterating does the work, and gives each result as it is found.

    `failed` then names the bad videos, and `summaries` has the totals of each timeline that was finished.
    """

    videos: dict[Path, str]
    vocabulary: Vocabulary
    start: float | None
    stop: float | None
    work: Callable[[Path], Iterable[Any]] = dataclasses.field(repr=False)
    failed: dict[Path, UserError] = dataclasses.field(default_factory=dict)
    summaries: dict[Path, list[Total]] = dataclasses.field(default_factory=dict)

    def __iter__(self) -> Iterator[Row]:
        for path in self.videos:
            yield from self.of_video(path)

    def of_video(self, path: Path) -> Iterator[Row]:
        tally = Tally()
        try:
            for result in self.work(path):
                if isinstance(result, Segment):
                    tally.add(result)
                yield Row(path, self.videos[path], result)
        except UserError as error:
            say(f"error: {error}")
            self.failed[path] = error
        else:
            self.summaries[path] = tally.totals()


def predict(
    model: Model | VideoPath,
    videos: VideoPath | Sequence[VideoPath],
    start: Time = None,
    stop: Time = None,
    top: int | None = 5,
    timeline: bool = False,
    keep: VideoPath | None = None,
    precision: str | None = None,
    **windows: Any,
) -> Predictions:
    """A ranking for each video or, as a `timeline`, its segments. `windows` go to `Model.timeline`.

    Finished timelines stay in the folder `keep`, from which a later call takes those that still hold.
    """
    found = find_videos(videos)
    loaded, times = as_model(model, precision), (seconds(start), seconds(stop))

    def work(video: Path) -> Iterable[Any]:
        if not timeline:
            return [loaded.predict(video, *times, top)]
        find = functools.partial(loaded.timeline, video, *times, **windows)
        # Attention is not kept, and `find` says what is wrong with a video that has gone.
        if keep is None or windows.get("on_attention") or not video.exists():
            return find()
        return KeptWork(keep).timeline(video, {"model": loaded.fingerprint, "times": times, **windows}, find)

    return Predictions(found, loaded.vocabulary, *times, work)


def find_videos(paths: VideoPath | Sequence[VideoPath]) -> dict[Path, str]:
    """Each video, and its name within the folder that holds all that was given: `prepare`'s --videos."""
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    given = [on_disk(each, "a video") for each in several]
    if not given:
        raise UserError("name at least one video")
    videos = []
    for path in given:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        found = [f for f in walk(path) if f.suffix.lower() in VIDEO_SUFFIXES] if path.is_dir() else [path]
        if not found:
            raise UserError(f"{path} holds no videos ({' '.join(sorted(VIDEO_SUFFIXES))})")
        videos += found
    folders = [os.path.normpath((path if path.is_dir() else path.parent).absolute()) for path in given]
    root = os.path.commonpath(folders)
    return {video: os.path.relpath(video, root) for video in videos}
