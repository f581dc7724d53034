"""A synthetic kitchen for the demo, rendered as ordinary video files and a CSV.

Every clip shows three things under a swaying camera, and only the hand tells which of them is the noun.
`put` is `take` played backwards and `close` is `open` played backwards, so only frame order tells the verb.
Actions vary in length, and between some of them the hand is away.
"""

import csv
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from egoaco_jax.buckets import BucketPath
from egoaco_jax.data.versions import Folder
from egoaco_jax.files import local_copy
from egoaco_jax.video.frames import FrameSettings

from .bucket import convert_anywhere
from .convert import Options
from .filling import default_workers
from .own_tables import read_segment_tables

HEIGHT, WIDTH, FPS, FRAMES = 128, 160, 8, 12
TEST_CLIPS = 64
_CLIPS_A_VIDEO = 16
_ACTION_FRAMES, _PAUSE_FRAMES, _PAUSED_SHARE = range(8, 19), range(6, 13), 0.4
_VERBS = {"take": ("take", False), "put": ("take", True), "open": ("open", False), "close": ("open", True)}
_SKIN, _SLEEVE, _LID = (226, 160, 120), (140, 140, 145), (45, 45, 52)
_CIRCLE = [(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 20, endpoint=False)]
_POT = [*_CIRCLE[1:10], (-1.4, 0.2), (-1.4, -0.2), *_CIRCLE[11:], (1.4, -0.2), (1.4, 0.2)]
_BOTTLE = [
    (-0.25, -1.1),
    (0.25, -1.1),
    (0.3, -0.4),
    (0.6, 0),
    (0.6, 1.2),
    (-0.6, 1.2),
    (-0.6, 0),
    (-0.3, -0.4),
]
_NOUNS = {  # colour and outline
    "pot": ((205, 40, 40), _POT),
    "box": ((40, 85, 210), [(-1, -0.85), (1, -0.85), (1, 0.85), (-1, 0.85)]),
    "bottle": ((35, 160, 65), _BOTTLE),
    "bag": ((240, 205, 40), [(-0.35, -0.9), (0.35, -0.9), (1.2, 1), (-1.2, 1)]),
}
_DOWN = np.array([0.0, 1.0])


@dataclasses.dataclass(frozen=True)
class Scene:
    verb: str
    noun: str
    frames: np.ndarray  # uint8 [n, HEIGHT, WIDTH, 3]
    active: np.ndarray  # the noun's centre x, y and radius in each frame [n, 3], in pixels
    before: np.ndarray  # the frames of a pause, if there is one
    after: np.ndarray

    def reversed(self) -> "Scene":
        """The same labels on frames in the opposite order."""
        return Scene(
            self.verb, self.noun, *(x[::-1] for x in (self.frames, self.active, self.after, self.before))
        )


def scenes(split: str, count: int) -> Iterator[Scene]:
    """Every action equally often. "reversed" is "test" played backwards, so its verbs are all wrong."""
    rng, pace = (np.random.default_rng(seed + int(split != "train")) for seed in (0, 2))
    actions = list(itertools.product(_VERBS, _NOUNS))
    for i in range(count):
        if i % len(actions) == 0:
            rng.shuffle(actions)
        length, pause = (
            pace.choice(_ACTION_FRAMES),
            pace.choice(_PAUSE_FRAMES) * (pace.random() < _PAUSED_SHARE),
        )
        if i % _CLIPS_A_VIDEO == 0:  # The first 1.5 seconds of any video are one whole action.
            length, pause = FRAMES, 0
        scene = _scene(*actions[i % len(actions)], rng, length, pause)
        yield scene.reversed() if split == "reversed" else scene


def _scene(verb: str, noun: str, rng: np.random.Generator, length: int = FRAMES, pause: int = 0) -> Scene:
    """The `pause` is at the end where the thing is at rest. Both it and `length` are in frames."""
    motion, backwards = _VERBS[verb]
    others = rng.choice([name for name in _NOUNS if name != noun], 2, replace=False)
    places, radii = _places(rng), rng.uniform(12, 15, 3)
    shoulder = np.array([places[0, 0] + rng.uniform(-30, 30), HEIGHT + 30])
    counter, sway, phase = _counter(rng), rng.uniform(-6, 6, 2), rng.uniform(0, 2 * np.pi)

    frames, active = [], []
    for step in range(-pause, length):
        progress = max(step, 0) / (length - 1)
        hand = places[0] + (shoulder + 20 * _DOWN - places[0]) * np.clip(-step / 2, 0, 1)
        place, radius, lift = places[0], radii[0], 0.0
        if motion == "take":  # up towards the camera
            radius *= 1 + 0.7 * progress
        else:
            lift = 1.5 * radius * progress
        image = counter.copy()
        cv2.line(image, _point(shoulder), _point(hand), _SLEEVE, 14, cv2.LINE_AA)
        for other, other_place, other_radius in zip(others, places[1:], radii[1:], strict=True):
            _draw_thing(image, other, other_place, other_radius)
        _draw_hand(image, hand, radius)
        _draw_thing(image, noun, place, radius, lift)
        shift = sway * np.sin(phase + 4 * step / (length - 1))
        move = np.array([[1, 0, shift[0]], [0, 1, shift[1]]])
        frames.append(cv2.warpAffine(image, move, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REPLICATE))
        active.append((*(place + shift), radius))
    before, action, after = np.split(np.stack(frames), [pause, pause + length])
    scene = Scene(verb, noun, action, np.array(active[pause:]), before, after)
    return scene.reversed() if backwards else scene


def _places(rng: np.random.Generator) -> np.ndarray:
    """Three centres [3, 2], well apart and inside the central square that every crop keeps."""
    while True:
        places = np.array([WIDTH, HEIGHT]) / 2 + rng.uniform(-40, 40, (3, 2))
        if np.linalg.norm(places - np.roll(places, 1, axis=0), axis=1).min() > 48:
            return places


def _draw_hand(image: np.ndarray, place: np.ndarray, radius: float) -> None:
    """An open palm, on which a thing will lie."""
    cv2.circle(image, _point(place), round(1.15 * radius), _SKIN, -1, cv2.LINE_AA)
    for angle in (-1.9, -0.8, -0.27, 0.27, 0.8):
        tip = place + 1.55 * radius * np.array([np.sin(angle), -np.cos(angle)])
        cv2.line(image, _point(place), _point(tip), _SKIN, round(0.4 * radius), cv2.LINE_AA)


def _counter(rng: np.random.Generator) -> np.ndarray:
    patches = rng.uniform(150, 200) + rng.uniform(-10, 10, 3) + rng.normal(0, 7, (6, 8, 1))
    return cv2.resize(patches, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC).astype(np.uint8)


def _draw_thing(image: np.ndarray, noun: str, place: np.ndarray, radius: float, lift: float = 0) -> None:
    """`lift` raises the lid, in pixels."""
    colour, outline = _NOUNS[noun]
    cv2.fillPoly(image, [np.round(place + radius * np.array(outline)).astype(np.int32)], colour, cv2.LINE_AA)
    lid = _point(place - (0.8 * radius + lift) * _DOWN)
    axes = radius * np.array([0.8, 0.3]) + lift * np.array([0.15, 0.5])  # it tilts towards the camera
    cv2.ellipse(image, lid, _point(axes), 0, 0, 360, _LID, -1, cv2.LINE_AA)


def _point(xy: np.ndarray) -> tuple[int, int]:
    return round(xy[0]), round(xy[1])


def render(folder: Path, train_clips: int, test_sets: int = 1) -> Path:
    """Writes the videos, and last the CSV, whose path it returns."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "segments.csv").unlink(missing_ok=True)  # It must not outlive the videos that it describes.
    rows: list[tuple[object, ...]] = [("video", "start", "stop", "verb", "noun", "split")]
    for split, count in (("train", train_clips), ("test", test_sets * TEST_CLIPS), ("reversed", TEST_CLIPS)):
        remaining = scenes(split, count)
        for number in range(-(-count // _CLIPS_A_VIDEO)):
            name, clips = f"{split}{number}.mp4", list(itertools.islice(remaining, _CLIPS_A_VIDEO))
            parts = [part for clip in clips for part in (clip.before, clip.frames, clip.after)]
            write_video(folder / name, np.concatenate(parts))
            ends = np.cumsum([len(part) for part in parts]).reshape(-1, 3) / FPS
            rows += [
                (name, *end[:2], c.verb, c.noun, split) for c, end in zip(clips, ends.tolist(), strict=True)
            ]
    with (partial := folder / "segments.partial").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return partial.replace(folder / "segments.csv")


def write_video(
    path: Path,
    frames: Iterable[np.ndarray],
    fps: int = FPS,
    size: tuple[int, int] = (HEIGHT, WIDTH),
    crf: int = 16,
) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", fps, {"crf": str(crf), "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = size
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def prepared(folder: Folder, train_clips: int, flow: bool = False) -> Folder:
    """The kitchen as a dataset, by the path that `egoaco prepare csv` takes. It renders only once."""
    videos = Path(local_copy(folder) if isinstance(folder, BucketPath) else folder, "videos")
    annotations = videos / "segments.csv"
    if not annotations.exists() or annotations.read_text().count(",train\n") != train_clips:
        render(videos, train_clips)
    segments = read_segment_tables([annotations], videos, FrameSettings(short_side=HEIGHT))
    convert_anywhere(segments, folder / "dataset", Options(default_workers(), has_flow=flow, overwrite=True))
    return folder / "dataset"
