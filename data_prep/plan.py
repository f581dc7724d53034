"""Decides which frames are stored and in which shard, before anything is decoded."""

from __future__ import annotations

import dataclasses
import json
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from egoaco_jax.data.index import checksum
from egoaco_jax.data.spans import merged
from egoaco_jax.video.timing import fields_of

from .footage import Footage
from .segments import Media

DIGEST_VERSION = 1  # Not the format's: raising it converts every shard again, and changes every fingerprint.


def digest(*values: Any) -> str:
    return checksum(json.dumps([DIGEST_VERSION, *values]).encode())


def signature(media: Media) -> list[Any]:
    """Changes when a video or its settings do, and not when it moves."""
    flow = [media.official_flow] if media.official_flow else []
    paths: list[Path] = [media.path, *flow, *(path / part for path in flow for part in "uv")]
    statuses = [path.stat() for path in paths if path.exists()]
    return [media.settings.to_json(), [(status.st_size, status.st_mtime_ns) for status in statuses]]


class Runs:
    """A sorted set of numbers, held as ranges so that its size does not grow with a video's length."""

    def __init__(self, spans: Iterable[range]) -> None:
        ends = [(run.start, run.stop) for run in merged(spans)]
        self._starts, self._stops = np.array(ends, np.int64).reshape(-1, 2).T
        self._ranks = np.cumsum([0, *(self._stops - self._starts)])

    def __len__(self) -> int:
        return int(self._ranks[-1])

    def rank(self, number: int) -> int:
        """How many members are below `number`."""
        run = int(np.searchsorted(self._starts, number, side="right")) - 1
        return 0 if run < 0 else int(self._ranks[run] + min(number, self._stops[run]) - self._starts[run])

    def members(self, ranks: range) -> list[int]:
        wanted = np.arange(ranks.start, ranks.stop)
        runs = np.searchsorted(self._ranks, wanted, side="right") - 1
        return (self._starts[runs] + wanted - self._ranks[runs]).tolist()

    def cut(self, ranks: range, size: int) -> Iterator[range]:
        """Ranges of about `size` ranks. They end where a run does if one is near, which saves a seek."""
        first = ranks.start
        while ranks.stop - first > 1.5 * size:
            ends = self._ranks[slice(*np.searchsorted(self._ranks, [first + size / 2, first + 1.5 * size]))]
            end = int(ends[np.abs(ends - first - size).argmin()]) if len(ends) else first + size
            yield range(first, end)
            first = end
        yield range(first, ranks.stop)


class StoredVideo:
    """The ticks and flow fields that a video's segments cover, each once."""

    def __init__(self, name: str, footage: Footage, spans: list[range], has_flow: bool) -> None:
        self.name, self.footage, self.has_flow = name, footage, has_flow
        self.ticks = Runs(spans)
        self.fields = Runs(map(self.fields_of, spans) if has_flow else ())
        self.signature = signature(footage.media) + ([footage.reading] if footage.reading else [])

    def fields_of(self, span: range) -> range:
        return fields_of(span, self.footage.settings.flow_stride, self.footage.last_field)

    def fields_before(self, rank: int) -> int:
        """How many fields are stored along with the first `rank` ticks."""
        if rank == 0:
            return 0
        (tick,) = self.ticks.members(range(rank - 1, rank))
        return self.fields.rank(self.fields_of(range(tick, tick + 1)).stop)


class Piece(NamedTuple):
    """Some of a video's stored ticks, by rank, with their flow fields."""

    video: StoredVideo
    ranks: range

    def contents(self) -> tuple[list[int], list[int]]:
        video = self.video
        field_ranks = range(video.fields_before(self.ranks.start), video.fields_before(self.ranks.stop))
        return video.ticks.members(self.ranks), video.fields.members(field_ranks)

    def cut(self, size: int) -> list[Piece]:
        return [Piece(self.video, ranks) for ranks in self.video.ticks.cut(self.ranks, size)]


@dataclasses.dataclass
class Shard:
    """`key` is a hash of all that decides the content, so a stale shard is never taken for this one."""

    pieces: list[Piece]

    def __post_init__(self) -> None:
        self.num_frames = sum(len(piece.ranks) for piece in self.pieces)
        self.key = digest([digest(p.video.name, p.video.signature, p.contents()) for p in self.pieces])


def plan_shards(videos: Iterable[StoredVideo], shard_frames: int) -> list[Shard]:
    """Long videos are cut and short ones grouped, in an order that keeps each video's records together."""
    groups: list[list[Piece]] = [[]]
    frames = 0
    for video in sorted(videos, key=lambda video: video.name):
        for piece in Piece(video, range(len(video.ticks))).cut(shard_frames):
            groups[-1].append(piece)
            frames += len(piece.ranks)
            # A video's own name decides whether it ends a group. Adding, mending or dropping one
            # then changes its own shards and leaves the later ones as they were.
            ends_group = zlib.crc32(video.name.encode()) % shard_frames < len(video.ticks)
            if ends_group or frames >= 2 * shard_frames:
                groups.append([])
                frames = 0
    return [Shard(pieces) for pieces in groups if pieces]
