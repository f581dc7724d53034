"""Synthetic JPEGs and videos, and the videos' labels."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from benchmarks.turns import Turns
from benchmarks.workload import LABELLED_VIDEO, NEW_VIDEO, clips_in

FPS, CLIP_PERIOD, STEP_SECONDS = 30, 2, 0.25
VERBS, NOUNS = ("open", "put", "take"), ("cup", "jar")
SHORT_CLIPS, SHORT_UPDATES = 6, 60  # for a short training, whose result is all that is wanted
_JPEG_QUALITY, _TINT = 75, 45
_CRF, _NOISE = 20, 20  # 5 Mbit/s at 720p, for a decoder's work depends on that


class Action(NamedTuple):
    start: float
    stop: float
    verb: str
    noun: str

    @property
    def action(self) -> str:
        return f"{self.verb} {self.noun}"


def actions(count: int, relabelled: bool = False) -> list[Action]:
    """Relabelling exchanges the nouns, and begins every eighth action a little later."""
    pairs = list(itertools.product(VERBS, NOUNS[::-1] if relabelled else NOUNS))
    starts = [CLIP_PERIOD * i + 0.25 for i in range(count)]
    return [
        Action(start + 0.1 * (relabelled and i % 8 == 0), start + 1.5, *pairs[i % len(pairs)])
        for i, start in enumerate(starts)
    ]


def by_step(segments: Iterable[Any], clips: int) -> list[str]:
    """What a timeline says of each step in the time of so many clips, with "" for background."""
    found, times = list(segments), np.arange(STEP_SECONDS / 2, CLIP_PERIOD * clips, STEP_SECONDS)
    return [next((each.action for each in found if each.start <= time < each.stop), "") for time in times]


def true_labels(turns: Turns) -> None:
    """As a contender that takes no time, so that the others are checked against it."""
    laps = {"first": False, "relabelled": True}
    turns.ready({lap: by_step(actions(SHORT_CLIPS, is_so), SHORT_CLIPS) for lap, is_so in laps.items()})
    while True:
        turns.done({})


def _scene(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Noise with a photograph's falling spectrum and weak colour, which compresses like one."""
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1 / width
    planes = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((4, height, width))) / frequency**1.7)
    planes /= planes.std()
    return (120 + 45 * planes[0] + 15 * planes[1:]).clip(0, 255).astype(np.uint8).transpose(1, 2, 0)


def write_jpegs(turns: Turns) -> None:
    """A pan over a scene for each clip."""
    rng, (height, width) = np.random.default_rng(0), turns.workload.frame_size
    for clip in clips_in(turns.folder):
        scene = _scene(rng, height, width + len(clip.files))
        for left, file in enumerate(clip.files):
            Image.fromarray(scene[:, left : left + width]).save(file, quality=_JPEG_QUALITY)


def _frames(clips: int, height: int, width: int) -> Iterator[np.ndarray]:
    """A shaky pan, with a tint for each action, which even a random backbone tells apart.

    No frame comes twice, or stored features would be found by their content and not computed.
    """
    rng, room = np.random.default_rng(0), height // 8
    scene = cv2.resize(_scene(rng, 405, 685), (width + room, height + room))
    noise = rng.integers(_NOISE, size=(height + room, width + room, 3), dtype=np.uint8)
    tints = np.concatenate([np.eye(3), -np.eye(3)]) * _TINT
    scenes = [(scene + tint).clip(0, 255).astype(np.uint8) for tint in tints]
    labelled = actions(clips)
    for time in np.arange(clips * CLIP_PERIOD * FPS) / FPS:
        action = labelled[number := int(time // CLIP_PERIOD)]
        shown = scenes[number % len(scenes)] if action.start <= time < action.stop else scene
        top, left = (room * (1 + np.sin([2.3 * time, 1.3 * time])) / 2).astype(int)
        down, across = rng.integers(room, size=2)
        yield cv2.add(shown[top:, left:][:height, :width], noise[down:, across:][:height, :width])


def _write_video(path: Path, clips: int, height: int) -> None:
    from egoaco_jax.data_prep.kitchen import write_video  # with PyAV, which the JPEGs do not need

    size = height, height * 16 // 9
    write_video(path, _frames(clips, *size), FPS, size, _CRF)


def write_labelled_video(turns: Turns) -> None:
    _write_video(
        turns.folder / LABELLED_VIDEO, turns.workload.labelled_clips, turns.workload.video_height // 2
    )


def write_new_video(turns: Turns) -> None:
    _write_video(turns.folder / NEW_VIDEO, turns.workload.new_clips, turns.workload.video_height)


def still_clips(turns: Turns) -> np.ndarray:
    """Two of `laptop`'s views, uint8 [2, 8, H, W, 3], that need no decoder and are the same for everyone."""
    height, size = turns.workload.video_height // 2, turns.workload.laptop_size
    frames = [cv2.resize(frame, (size, size)) for frame in _frames(2, height, height * 16 // 9)]
    return np.stack(frames).reshape(2, -1, size, size, 3)[:, 10:50:5]
