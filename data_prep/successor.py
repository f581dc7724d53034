"""The next version of a dataset, as far as its annotations and the version before it decide."""

from typing import Any, NamedTuple

from egoaco_jax.data.index import PUBLISHERS, official_footage

from .background import placed_rows
from .history import History
from .leaks import report_leaks
from .plan import StoredVideo
from .segments import Annotations, Segment
from .splits import is_drawn, with_splits


class Division(NamedTuple):
    segments: list[Segment]  # With their splits.
    placed: list[Segment]  # The background rows that have splits of their own.
    history: dict[str, Any]  # What the dataset is to remember of both.


class Successor:
    """The segments of the videos that are not damaged."""

    def __init__(
        self,
        annotations: Annotations,
        stated: list[Segment],
        videos: dict[str, StoredVideo],
        damaged: dict[str, str],
        history: History,
    ) -> None:
        self.segments = [segment for segment in annotations.segments if segment.video not in damaged]
        self._stated = [row for row in stated if row.video not in damaged]
        self._times = [videos[segment.video].footage.times(segment) for segment in self.segments]
        self._videos, self._damaged = videos, damaged
        self._history, self._is_official = history, annotations.name in PUBLISHERS
        self.footage = {
            name: official_footage(annotations.name, name) if self._is_official else video.footage.identity
            for name, video in videos.items()
            if name not in damaged
        }

    def refuse_loss(self, skips_damaged: bool) -> None:
        """Refuses to replace a dataset with another."""
        awaited = () if skips_damaged else self._damaged
        self._history.refuse_loss(self.segments, self._times, self.footage, awaited)

    def divided(self) -> Division:
        if self._is_official:
            return Division(self.segments, [], {})
        memory = self._history.recall(self.segments, self.footage)
        segments = with_splits(self.segments, self.footage, memory)
        report_leaks(segments, self._times, self.footage)
        placed = placed_rows(self._stated, segments, self._videos, self.footage)
        trained = {*memory.trained, *(row.video for row in placed if "train" in row.splits)}
        history = self._history.extended(segments, self.footage, trained, is_drawn(self.segments))
        return Division(segments, placed, history)
