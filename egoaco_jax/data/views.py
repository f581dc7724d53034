"""The one sampler and the one crop, for training, evaluation and prediction (section IV-B)."""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from egoaco_jax.video.frames import FrameSource

# By stream: uint8 "rgb" [..., T·snippet, size, size, 3] and "flow" [..., T, size, size, 2·stack].
Views = dict[str, np.ndarray]

# As shares of the room that the crop leaves, down and across: the centre, then the four corners.
_ANCHORS = ((0.5, 0.5), (0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0))


@dataclasses.dataclass(frozen=True)
class ViewSettings:
    frames: int = 20  # T
    size: int = 224
    whole_frame: bool = False  # crops have the frame's proportions, and are squeezed into the square input
    # Shares of the short side (256, 224, 192 and 168 of 256), or with `whole_frame` of each side.
    train_scales: tuple[float, ...] = (1.0, 0.875, 0.75, 0.65625)
    flip: bool = True
    temporal_jitter: bool = True  # a random frame of each segment, not the middle one
    jitter_among_test_frames: bool = False  # only among those at `test_offsets`, so few need storing
    test_scale: float = 0.875
    test_offsets: tuple[float, ...] = (0.5, 0.0)  # where in each segment: the middle, then the start
    ten_crop: bool = False  # the centre and the corners, each also flipped
    flow_stack: int = 5
    # These follow from the model.
    streams: tuple[str, ...] = ("rgb",)
    snippet: int = 1

    @property
    def train_offsets(self) -> tuple[float, ...]:
        """Where in its segment a training frame may lie. Empty for anywhere."""
        if not self.temporal_jitter:
            return (0.5,)
        return self.test_offsets if self.jitter_among_test_frames else ()

    @property
    def train_crops(self) -> set["Crop"]:
        choices = itertools.product(self.train_scales, _ANCHORS, {False, self.flip})
        return {self.crop(*choice) for choice in choices}

    def crop(self, scale: float, anchor: tuple[float, float] = _ANCHORS[0], flip: bool = False) -> "Crop":
        fills_frame = self.whole_frame and scale == 1  # wherever it is anchored
        return Crop(scale, self.whole_frame, _ANCHORS[0] if fills_frame else anchor, flip)

    def views_at(self, length: int, offsets: Iterable[float], crops: Collection["Crop"]) -> list["View"]:
        """Every crop at each offset, in a clip of `length` frames."""
        sequences = (tuple(sample_indices(length, self.frames, at).tolist()) for at in offsets)
        return [View(indices, crop) for indices in sequences for crop in crops]

    def test_views_of(self, length: int) -> list["View"]:
        return self.views_at(length, self.test_offsets, self.test_crops)

    @property
    def test_crops(self) -> list["Crop"]:
        if not self.ten_crop:
            return [self.crop(self.test_scale)]
        places = itertools.product((False, True), _ANCHORS)
        return [self.crop(self.test_scale, anchor, flip) for flip, anchor in places]

    @property
    def test_crop_in_words(self) -> str:
        if not self.whole_frame:
            return f"the central square, {self.test_scale:g} of the short side"
        return "the whole frame" if self.test_scale == 1 else f"the central {self.test_scale:g} of each side"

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
    whole_frame: bool
    anchor: tuple[float, float] = _ANCHORS[0]
    flip: bool = False

    def box(self, height: int, width: int) -> tuple[int, int, int, int]:
        """Top, left, height and width in a frame's pixels."""
        return _box(self, height, width)

    def write(self, image: np.ndarray, target: np.ndarray, is_flow: bool) -> None:
        top, left, rows, columns = self.box(*image.shape[:2])
        _resize(image[top : top + rows, left : left + columns], target)
        if self.flip:
            cv2.flip(target, 1, dst=target)
            if is_flow:
                np.subtract(255, target[..., ::2], out=target[..., ::2])  # u


@functools.lru_cache(1024)  # It is asked for every frame.
def _box(crop: Crop, height: int, width: int) -> tuple[int, int, int, int]:
    sides = (height, width) if crop.whole_frame else (min(height, width),) * 2
    rows, columns = (max(1, round(crop.scale * side)) for side in sides)
    top, left = round(crop.anchor[0] * (height - rows)), round(crop.anchor[1] * (width - columns))
    return top, left, rows, columns


class View(NamedTuple):
    indices: tuple[int, ...]  # a frame for each time step
    crop: Crop


def sample_indices(length: int, frames: int, offsets: float | np.ndarray) -> np.ndarray:
    """One frame from each of `frames` equal segments. A short clip repeats frames, in order."""
    return np.minimum((np.arange(frames) + offsets) * length / frames, length - 1).astype(np.int64)


def snippet_indices(indices: np.ndarray, snippet: int, length: int) -> np.ndarray:
    """The frames around each of `indices`, in one row, kept within a clip of `length`."""
    return (indices[..., None] + np.arange(snippet) - snippet // 2).clip(0, length - 1).ravel()


def write_views(
    source: FrameSource, indices: np.ndarray, crops: Sequence[Crop], settings: ViewSettings, out: Views
) -> None:
    """Fills `out` [sequences · crops, ...] with every crop of the steps at `indices` [sequences, T]."""
    for stream in settings.streams:
        wanted = snippet_indices(indices, settings.snippet if stream == "rgb" else 1, source.num_frames)
        order = np.argsort(wanted)  # so that a video is decoded in one pass
        if stream == "rgb":
            images = source.iter_frames(wanted[order])
        else:
            images = iter(source.flow(wanted[order], settings.flow_stack))
        for place, image in zip(order.tolist(), images, strict=True):
            sequence, frame = divmod(place, out[stream].shape[1])
            for view, crop in enumerate(crops, sequence * len(crops)):
                crop.write(image, out[stream][view, frame], is_flow=stream == "flow")


def _resize(image: np.ndarray, target: np.ndarray) -> None:
    size = len(target)
    # Bilinear sampling skips pixels when it shrinks much; halving first averages them, and is fast.
    while max(image.shape[:2]) > 1.5 * size:
        down, across = (2 if side > 1.5 * size else 1 for side in image.shape[:2])
        rows, columns = image.shape[0] // down, image.shape[1] // across
        even = image[: down * rows, : across * columns]
        # At exactly half the size, a bilinear sample is the mean of its pixels.
        image = cv2.resize(even, (columns, rows))
    if image.shape[-1] == target.shape[-1]:
        cv2.resize(image, (size, size), dst=target)
    else:
        fits = image.shape[:2] == (size, size)
        cv2.cvtColor(image if fits else cv2.resize(image, (size, size)), cv2.COLOR_RGBA2RGB, dst=target)


def training_view(length: int, settings: ViewSettings, rng: np.random.Generator) -> View:
    """A random view of a clip of `length` frames."""
    allowed = np.array(settings.train_offsets)
    offsets = rng.random(settings.frames) if settings.temporal_jitter else np.zeros(settings.frames)
    if allowed.size:
        offsets = allowed[(offsets * allowed.size).astype(int)]
    crop = settings.crop(
        scale=settings.train_scales[rng.integers(len(settings.train_scales))],
        anchor=_ANCHORS[rng.integers(len(_ANCHORS))],
        flip=settings.flip and rng.random() < 0.5,
    )
    return View(tuple(sample_indices(length, settings.frames, offsets).tolist()), crop)


def evaluation_views(source: FrameSource, settings: ViewSettings, out: Views | None = None) -> Views:
    """All test views [V, ...] of a clip, whose logits are to be averaged. The first is the central one."""
    out = out or settings.empty(settings.test_views)
    indices = np.stack(
        [sample_indices(source.num_frames, settings.frames, at) for at in settings.test_offsets]
    )
    write_views(source, indices, settings.test_crops, settings, out)
    return out


def row(views: Views, index: int | slice) -> Views:
    return {stream: x[index] for stream, x in views.items()}
