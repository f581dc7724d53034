"""Consecutive frames of a prepared dataset, read on demand."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import cv2
import numpy as np

from egoaco_jax.data.index import ClipEntry
from egoaco_jax.data.records import READ_ERRORS, Records
from egoaco_jax.errors import UserError
from egoaco_jax.video.flow import stack_flow
from egoaco_jax.video.frames import Indices, checked_indices, decoding_buffer, fitted
from egoaco_jax.video.timing import stacked_fields

if TYPE_CHECKING:
    from egoaco_jax.data.dataset import Dataset


class Clip:
    """One annotated segment, and a `FrameSource`. Names that its label lacks are None."""

    def __init__(self, dataset: Dataset, entry: ClipEntry) -> None:
        self._dataset, self.entry = dataset, entry
        self.id, self.video, self.participant = entry.id, entry.video, entry.participant
        self.start, self.stop = entry.start, entry.stop
        self.footage = entry.footage
        self.verb, self.noun = entry.verb, entry.noun
        self.label = entry.label
        self.action = " ".join(self.label) if self.label else None
        self.num_frames, self.fps = entry.num_frames, entry.fps
        self.size = entry.height, entry.width

    def __repr__(self) -> str:
        return f"Clip({self.id!r}, action={self.action!r}, num_frames={self.num_frames})"

    def time(self, index: int) -> float:
        """When a frame is shown, in seconds from the container's start."""
        return (self.entry.first_tick + index) / self.fps

    def frames(self, indices: Indices | None = None) -> np.ndarray:
        """Upright RGB, uint8 [n, H, W, 3]. Without `indices`, every frame."""
        wanted = checked_indices(indices, self.num_frames)
        frames = np.empty((len(wanted), *self.size, 3), np.uint8)
        for frame, decoded in zip(frames, self.iter_frames(wanted), strict=True):
            cv2.cvtColor(fitted(decoded, self.size), cv2.COLOR_RGBA2RGB, dst=frame)
        return frames

    def iter_frames(self, indices: Indices) -> Iterator[np.ndarray]:
        """Decodes each frame over the one before, so that it stays in the processor's cache."""
        buffer, held = decoding_buffer(*self.size, 4), None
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
