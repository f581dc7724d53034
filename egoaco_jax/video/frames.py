"""How a video becomes frames, and what every source of frames offers."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import cv2
import numpy as np
import simplejpeg

from egoaco_jax.errors import UserError

Indices = Sequence[int] | np.ndarray

COMPUTED_FLOW = "dis"
OFFICIAL_FLOW = "official-tvl1"
AT_REST = 128  # In a plane of flow.


@dataclasses.dataclass(frozen=True)
class FrameSettings:
    """A dataset records these and a model carries them, so that prediction sees what training saw."""

    short_side: int = 256
    jpeg_quality: int = 85
    fps: float | None = None  # None keeps each video's own rate.
    flow_method: str = COMPUTED_FLOW
    flow_bound: float = 20.0  # The motion stored as 255, in pixels of a frame whose short side is 256.
    flow_stride: int = 1  # Frames from one flow field to the next.
    flow_gap: int = 1  # Frames between the two images that a field compares.
    flow_lead: int = 0  # Frames by which the first of them comes before the field's own frame.

    def to_json(self) -> dict[str, Any]:
        """Fingerprints are made of this, so a setting that format 1 lacked appears only where it is used."""
        return {key: value for key, value in vars(self).items() if key != "flow_lead" or value}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> FrameSettings:
        try:
            return cls(**stored)
        except TypeError as error:
            raise UserError(f"unknown frame settings ({error}): upgrade egoaco-jax") from None

    def to_jpeg(self, image: np.ndarray) -> bytes:
        """An RGB frame [H, W, 3] or a plane of flow [H, W], as it is stored."""
        if image.ndim == 2:
            return simplejpeg.encode_jpeg(image[..., None], self.jpeg_quality, "GRAY", "Gray")
        return simplejpeg.encode_jpeg(image, self.jpeg_quality, "RGB", "420")

    def as_stored(self, frame: np.ndarray) -> np.ndarray:
        """An RGB frame with the loss that storing it brings."""
        return simplejpeg.decode_jpeg(self.to_jpeg(frame), buffer=decoding_buffer(*frame.shape))

    def scaled_size(self, height: float, width: float) -> tuple[int, int]:
        """The stored height and width. The long side is even, as with ffmpeg's `scale=-2:256`."""
        ratio = max(height, width) / min(height, width)
        long_side = max(self.short_side, 2 * round(self.short_side * ratio / 2))
        return (self.short_side, long_side) if height <= width else (long_side, self.short_side)


class FrameSource(Protocol):
    """A clip. Indices count from its first frame, in any order, and may repeat."""

    size: tuple[int, int]  # height and width

    @property
    def num_frames(self) -> int: ...

    def frames(self, indices: Indices | None = None) -> np.ndarray:
        """Upright RGB, uint8 [n, H, W, 3]. Without `indices`, every frame."""
        ...

    def iter_frames(self, indices: Indices) -> Iterator[np.ndarray]:
        """`frames`, one at a time. Each is to be read, and not kept, before the next is asked for.

        They may have a fourth channel as padding, because decoding and resizing are faster with it.
        """
        ...

    def flow(self, indices: Indices, stack: int) -> np.ndarray:
        """`stack` flow fields centred on each frame, uint8 [n, H, W, 2 * stack], as u0, v0, u1, v1…

        Rest is 127.5, rounded up; rightward and downward motion is higher.
        """
        ...


class TimedFrames(FrameSource, Protocol):
    """A clip that knows where it lies in its video."""

    stop: float

    @property
    def fps(self) -> float: ...

    def time(self, index: int) -> float:
        """When a frame is shown, in seconds from the container's start."""
        ...


def decoding_buffer(*shape: int) -> np.ndarray:
    """Misaligned on purpose: libjpeg-turbo writes aligned rows past the processor's cache.

    Fetching those back from memory takes longer than resizing them.
    """
    return np.empty(math.prod(shape) + 4, np.uint8)[4:].reshape(shape)


def checked_indices(indices: Indices | None, num_frames: int) -> np.ndarray:
    """Refuses an index outside the clip, where the frame would belong to another."""
    checked = np.arange(num_frames) if indices is None else np.asarray(indices, np.int64)
    if checked.size and not 0 <= checked.min() <= checked.max() < num_frames:
        raise IndexError(f"frames {checked.min()} to {checked.max()} asked of a clip of {num_frames}")
    return checked


def fitted(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """`image` in its own proportions, centred in `size`, as a player shows a picture that turned.

    The bars are black beside a frame [H, W, 3 or 4], and at rest beside a plane of flow [H, W] or [H, W, 1].
    """
    height, width = image.shape[:2]
    if (height, width) == size:
        return image
    scale = min(size[0] / height, size[1] / width)
    height, width = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (size[0] - height) // 2, (size[1] - width) // 2
    channels = image.shape[2:]
    canvas = np.full((*size, *channels), AT_REST if channels in ((), (1,)) else 0, np.uint8)
    scaled = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    canvas[top : top + height, left : left + width] = scaled.reshape(height, width, *channels)
    return canvas
