"""A prepared dataset: splits of clips whose frames are read on demand."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

from egoaco_jax.buckets import BucketPath
from egoaco_jax.data.bucket_records import BucketRecords
from egoaco_jax.data.clip import Clip
from egoaco_jax.data.folds import Folds
from egoaco_jax.data.index import PUBLISHERS, STREAMS, ClipEntry, shards_of
from egoaco_jax.data.records import Records
from egoaco_jax.data.stretches import Stretch, find_stretches
from egoaco_jax.data.versions import Version
from egoaco_jax.data.watched import WATCHED, Watched
from egoaco_jax.errors import UserError
from egoaco_jax.files import located
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.vocabulary import Vocabulary


class UnknownSplit(UserError, KeyError):
    """Also a KeyError, which `in` and `get` rely on."""

    __str__ = UserError.__str__


class Split(Sequence[Clip]):
    """Clips in the annotation file's order."""

    def __init__(self, dataset: Dataset, name: str, rows: list[int]) -> None:
        self._dataset, self.name, self._rows = dataset, name, rows

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Clip: ...
    @overload
    def __getitem__(self, index: slice) -> Split: ...
    def __getitem__(self, index: int | slice) -> Clip | Split:
        if isinstance(index, slice):
            return Split(self._dataset, self.name, self._rows[index])
        return self._dataset.clip(self._rows[index])

    def __repr__(self) -> str:
        return f"Split({self.name!r} of dataset {self._dataset.fingerprint}, {len(self)} clips)"


class Dataset(Mapping[str, Split]):
    """Splits by name. They share the stored frames, which `prepare` keeps for as long as this is in use."""

    def __init__(self, path: str | os.PathLike[str], fingerprint: str | None = None) -> None:
        self.path = located(path).absolute()
        version = Version(self.path, fingerprint)
        manifest = version.manifest
        self.name: str = manifest["name"]
        self.fingerprint: str = manifest["fingerprint"]
        self.settings = FrameSettings.from_json(manifest["settings"])
        self.has_flow: bool = manifest["has_flow"]
        self.skipped_videos: tuple[str, ...] = tuple(manifest["skipped_videos"])
        self.subset: tuple[str, ...] = tuple(manifest["subset"])
        self.official: dict[str, Any] = manifest["official"]
        self.classes: dict[str, Any] = manifest["classes"]  # Official verbs, nouns and pairs, if any.
        # Whether `Clip.footage` goes by content. Format 1 knew a user's video only by its name.
        self.knows_footage: bool = manifest["format_version"] > 1 or self.name in PUBLISHERS
        # What `Clip.footage` was while this folder had format 1, and what the same footage is called now.
        self.former_footage: dict[str, str] = manifest.get("former_footage", {})
        self.num_bytes: int = sum(shard["bytes"] for shard in shards_of(manifest))
        self.records = {stream: self._records(version, stream) for stream in STREAMS}
        self._entries: list[list[Any]] = version.index["clips"]
        # Rows and not splits, whose cycle would hold the version until garbage is next collected.
        self._splits: dict[str, list[int]] = version.index["splits"]
        self.folds = Folds(self._entries)
        self.watched = Watched.from_json(version.index[WATCHED]) if WATCHED in version.index else None
        self.has_background = self.watched is not None

    def _records(self, version: Version, stream: str) -> Records:
        shards, locate = version.manifest["shards"][stream], functools.partial(version.locate, stream)
        if isinstance(self.path, BucketPath):
            return BucketRecords(self.path, shards, locate)
        return Records([self.path / s["file"] for s in shards], [s["records"] for s in shards], locate)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (str(self.path), self.fingerprint)

    def __getitem__(self, name: str) -> Split:
        return Split(self, name, self._rows(name))

    def _rows(self, name: str) -> list[int]:
        rows = self._splits[name] if name in self._splits else self.folds.rows(name)
        if rows is None:
            raise UnknownSplit(f"{self.path} has no split {name!r}; its splits are {', '.join(self)}")
        return rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def __repr__(self) -> str:
        return f"Dataset({str(self.path)!r}, splits={list(self)})"

    def clip(self, row: int) -> Clip:
        return Clip(self, ClipEntry(*self._entries[row]))

    def clips(self) -> Split:
        """Every clip once, whatever its splits."""
        return Split(self, "all", list(range(len(self._entries))))

    def stretches(self, split: str) -> list[Stretch]:
        """What was watched of a split, video by video and in order of time. Empty without background."""
        is_placed = self.watched and any(split in row.splits for row in self.watched.placed)
        rows = self._splits.get(split, []) if is_placed else self._rows(split)
        if not self.watched:
            return []
        return find_stretches(self, self.watched, split, [ClipEntry(*row) for row in self._entries], rows)

    def vocabulary(self, train_split: str) -> Vocabulary:
        """The official classes in official order, or else the split's own in alphabetical order."""
        labels = {clip.label for clip in self[train_split] if clip.label}
        if not labels:
            raise UserError(f"split {train_split!r} of {self.path} has no labelled clips to learn from")
        return Vocabulary.of(labels, self.classes)


def open_dataset(path: str | os.PathLike[str], fingerprint: str | None = None) -> Dataset:
    """Opens the --out folder of `egoaco prepare`: its latest version, or the one with this fingerprint."""
    return Dataset(path, fingerprint)
