"""The one sampler and the one crop, for training, evaluation and prediction (section IV-B)."""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np

from egoaco_jax.data.frames import FrameSource

# By stream: uint8 "rgb" [..., T·snippet, size, size, 3] and "flow" [..., T, size, size, 2·stack].
Views = dict[str, np.ndarray]

# As shares of the room that the crop leaves, down and across: the centre, then the four corners.
_ANCHORS = ((0.5, 0.5), (0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0))


@dataclasses.dataclass(frozen=True)
class ViewSettings:
    frames: int = 20  # T
    size: int = 224
    # Sides of the square crops, as shares of the frame's short side: 256, 224, 192 and 168 of 256.
    train_scales: tuple[float, ...] = (1.0, 0.875, 0.75, 0.65625)
    flip: bool = True
    temporal_jitter: bool = True  # a random frame of each segment, not the middle one
    test_scale: float = 0.875
    test_offsets: tuple[float, ...] = (0.5, 0.0)  # where in each segment: the middle, then the start
    ten_crop: bool = False  # the centre and the corners, each also flipped
    flow_stack: int = 5
    # These follow from the model.
    streams: tuple[str, ...] = ("rgb",)
    snippet: int = 1

    @property
    def test_crops(self) -> list["Crop"]:
        if not self.ten_crop:
            return [Crop(self.test_scale)]
        return [Crop(self.test_scale, anchor, flip) for flip in (False, True) for anchor in _ANCHORS]

    @property
    def test_views(self) -> int:
        return len(self.test_offsets) * len(self.test_crops)

    def shapes(self, *leading: int) -> dict[str, tuple[int, ...]]:
        both = {
            "rgb": (*leading, self.frames * self.snippet, self.size, self.size, 3),
            "flow": (*leading, self.frames, self.size, self.size, 2 * self.flow_stack),
        }
        return {stream: both[stream] for stream in self.streams}

    def empty(self, *leading: int) -> Views:
        return {stream: np.empty(shape, np.uint8) for stream, shape in self.shapes(*leading).items()}


class Crop(NamedTuple):
    scale: float
    anchor: tuple[float, float] = _ANCHORS[0]
    flip: bool = False

    def box(self, height: int, width: int) -> tuple[int, int, int]:
        """Top, left and side in a frame's pixels."""
        side = max(1, round(self.scale * min(height, width)))
        return round(self.anchor[0] * (height - side)), round(self.anchor[1] * (width - side)), side


def sample_indices(length: int, frames: int, offsets: float | np.ndarray) -> np.ndarray:
    """One frame from each of `frames` equal segments. A short clip repeats frames, in order."""
    return np.minimum((np.arange(frames) + offsets) * length / frames, length - 1).astype(np.int64)


def read_steps(source: FrameSource, indices: np.ndarray, settings: ViewSettings) -> Views:
    """The uncropped frames, snippets or flow stacks at `indices`."""
    steps = {}
    if "rgb" in settings.streams:
        around = indices[:, None] + np.arange(settings.snippet) - settings.snippet // 2
        steps["rgb"] = source.frames(around.clip(0, source.num_frames - 1).ravel().tolist())
    if "flow" in settings.streams:
        steps["flow"] = source.flow(indices.tolist(), settings.flow_stack)
    return steps


def crop_steps(steps: Views, crop: Crop, out: Views) -> None:
    """Writes one crop of every frame into `out`, which saves a copy on the way to the batch."""
    for stream, images in steps.items():
        top, left, side = crop.box(*images.shape[1:3])
        for image, target in zip(images[:, top : top + side, left : left + side], out[stream], strict=True):
            _resize(image, target)
            if crop.flip:
                cv2.flip(target, 1, dst=target)
        if crop.flip and stream == "flow":
            u = out[stream][..., ::2]
            np.subtract(255, u, out=u)


def _resize(image: np.ndarray, target: np.ndarray) -> None:
    size = len(target)
    # Bilinear sampling skips pixels when it shrinks much; halving first averages them, and is fast.
    while len(image) > 1.5 * size:
        half = len(image) // 2
        image = cv2.resize(image[: 2 * half, : 2 * half], (half, half), interpolation=cv2.INTER_AREA)
    cv2.resize(image, (size, size), dst=target, interpolation=cv2.INTER_LINEAR)


def write_training_view(
    source: FrameSource, settings: ViewSettings, rng: np.random.Generator, out: Views
) -> None:
    offsets = rng.random(settings.frames) if settings.temporal_jitter else 0.5
    crop = Crop(
        scale=settings.train_scales[rng.integers(len(settings.train_scales))],
        anchor=_ANCHORS[rng.integers(len(_ANCHORS))],
        flip=settings.flip and rng.random() < 0.5,
    )
    crop_steps(
        read_steps(source, sample_indices(source.num_frames, settings.frames, offsets), settings), crop, out
    )


def evaluation_views(source: FrameSource, settings: ViewSettings, out: Views | None = None) -> Views:
    """All test views [V, ...] of a clip, whose logits are to be averaged. The first is the central one."""
    out = out or settings.empty(settings.test_views)
    offsets, crops = settings.test_offsets, settings.test_crops
    # One read for all offsets, so that a video is decoded once.
    indices = np.concatenate([sample_indices(source.num_frames, settings.frames, at) for at in offsets])
    steps = {stream: np.split(x, len(offsets)) for stream, x in read_steps(source, indices, settings).items()}
    for view, (offset, crop) in enumerate(np.ndindex(len(offsets), len(crops))):
        crop_steps({stream: x[offset] for stream, x in steps.items()}, crops[crop], row(out, view))
    return out


def row(views: Views, index: int) -> Views:
    return {stream: x[index] for stream, x in views.items()}
