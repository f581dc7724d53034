"""A prepared dataset: splits of clips whose frames are read on demand."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import cv2
import numpy as np

from egoaco_jax.data.folds import Folds
from egoaco_jax.data.index import PUBLISHERS, STREAMS, ClipEntry, shards_of
from egoaco_jax.data.records import READ_ERRORS, Records
from egoaco_jax.data.versions import Version
from egoaco_jax.errors import UserError
from egoaco_jax.video.flow import stack_flow
from egoaco_jax.video.frames import FrameSettings, Indices, checked_indices, fitted
from egoaco_jax.video.timing import stacked_fields
from egoaco_jax.vocabulary import Label, Vocabulary


class UnknownSplit(UserError, KeyError):
    """Also a KeyError, which `in` and `get` rely on."""

    __str__ = UserError.__str__


class Clip:
    """One annotated segment, and a `FrameSource`. Names that its label lacks are None."""

    def __init__(self, dataset: Dataset, entry: ClipEntry) -> None:
        self._dataset, self.entry = dataset, entry
        self.id, self.video, self.participant = entry.id, entry.video, entry.participant
        self.start, self.stop = entry.start, entry.stop
        self.footage = entry.footage
        self.verb, self.noun = entry.verb, entry.noun
        self.label: Label | None = tuple(filter(None, (entry.verb, entry.noun, entry.action))) or None
        self.action = " ".join(self.label) if self.label else None
        self.num_frames = entry.num_frames
        self.size = entry.height, entry.width

    def __repr__(self) -> str:
        return f"Clip({self.id!r}, action={self.action!r}, num_frames={self.num_frames})"

    def frames(self, indices: Indices | None = None) -> np.ndarray:
        """Upright RGB, uint8 [n, H, W, 3]. Without `indices`, every frame."""
        wanted = checked_indices(indices, self.num_frames)
        frames = np.empty((len(wanted), *self.size, 3), np.uint8)
        for frame, decoded in zip(frames, self.iter_frames(wanted), strict=True):
            cv2.cvtColor(fitted(decoded, self.size), cv2.COLOR_RGBA2RGB, dst=frame)
        return frames

    def iter_frames(self, indices: Indices) -> Iterator[np.ndarray]:
        """Decodes each frame over the one before, so that it stays in the processor's cache."""
        buffer, held = np.empty((*self.size, 4), np.uint8), None
        for index in checked_indices(indices, self.num_frames).tolist():
            if index != held:
                frame = self._decode("rgb", self.entry.rgb_record + index, buffer)
                held = index
            yield frame

    def flow(self, indices: Indices, stack: int) -> np.ndarray:
        """`stack` flow fields centred on each frame, uint8 [n, H, W, 2 * stack], as u0, v0, u1, v1…"""
        return stack_flow(self._stacked_fields(indices, stack), self.size, self._field)

    def rgb_jpegs(self, indices: Indices) -> list[memoryview]:
        """What these frames are decoded from."""
        return self._jpegs("rgb", self.entry.rgb_record + checked_indices(indices, self.num_frames))

    def flow_jpegs(self, index: int, stack: int) -> list[memoryview]:
        """What one frame's stack of flow is decoded from."""
        fields = self._stacked_fields([index], stack)[0].tolist()
        return self._jpegs("flow", [self._flow_record(field) + axis for field in fields for axis in (0, 1)])

    def _stacked_fields(self, indices: Indices, stack: int) -> np.ndarray:
        if not self._dataset.has_flow:
            raise UserError(f"{self._dataset.path} has no optical flow: prepare it again with --flow")
        entry = self.entry
        ticks = entry.first_tick + checked_indices(indices, self.num_frames)
        own_fields = range(entry.first_field, entry.first_field + entry.num_fields)
        return stacked_fields(ticks, stack, entry.flow_stride, own_fields)

    def _flow_record(self, field: int) -> int:
        return self.entry.flow_record + 2 * (field - self.entry.first_field)

    def _field(self, field: int) -> np.ndarray:
        planes = np.empty((2, *self.size), np.uint8)
        first_record = self._flow_record(field)
        for axis, plane in enumerate(planes):
            plane[...] = fitted(self._decode("flow", first_record + axis, plane)[..., 0], self.size)
        return planes

    def _decode(self, stream: str, record: int, buffer: np.ndarray) -> np.ndarray:
        """In its own size, which is not the clip's if the camera has turned."""
        with self._reading(stream, record) as records:
            return records.decode(record, "RGBX" if stream == "rgb" else "GRAY", buffer)

    def _jpegs(self, stream: str, numbers: Indices) -> list[memoryview]:
        jpegs = []
        for record in map(int, numbers):
            with self._reading(stream, record) as records:
                jpegs.append(records.jpeg(record))
        return jpegs

    @contextlib.contextmanager
    def _reading(self, stream: str, record: int) -> Iterator[Records]:
        records = self._dataset.records[stream]
        try:
            yield records
        except READ_ERRORS as error:
            raise UserError(
                f"clip {self.id} cannot be read from {records.path_of(record)} ({error}): "
                "delete that shard and run `egoaco prepare` again"
            ) from None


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
        self.path = Path(path).expanduser().absolute()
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
        self.records = {
            stream: Records(
                [self.path / shard["file"] for shard in manifest["shards"][stream]],
                [shard["records"] for shard in manifest["shards"][stream]],
                functools.partial(version.locate, stream),
            )
            for stream in STREAMS
        }
        self._entries: list[list[Any]] = version.index["clips"]
        # Rows and not splits, whose cycle would hold the version until garbage is next collected.
        self._splits: dict[str, list[int]] = version.index["splits"]
        self.folds = Folds(self._entries)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.path, self.fingerprint)

    def __getitem__(self, name: str) -> Split:
        rows = self._splits[name] if name in self._splits else self.folds.rows(name)
        if rows is None:
            raise UnknownSplit(f"{self.path} has no split {name!r}; its splits are {', '.join(self)}")
        return Split(self, name, rows)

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

    def vocabulary(self, train_split: str) -> Vocabulary:
        """The official classes in official order, or else the split's own in alphabetical order."""
        labels = {clip.label for clip in self[train_split] if clip.label}
        if not labels:
            raise UserError(f"split {train_split!r} of {self.path} has no labelled clips to learn from")
        return Vocabulary.of(labels, self.classes)


def open_dataset(path: str | os.PathLike[str], fingerprint: str | None = None) -> Dataset:
    """Opens the --out folder of `egoaco prepare`: its latest version, or the one with this fingerprint."""
    return Dataset(path, fingerprint)
