"""A synthetic workshop, unlike the kitchen in every way that a timeline could depend on.

python -m benchmarks.workshop runs/workshop
egoaco prepare csv --annotations runs/workshop/segments.csv --videos runs/workshop --out data/workshop

Each video is one take at 25 frames a second, with single labels, actions of 15 seconds to 2 minutes, and
pauses in which the hand is away or rests empty. `screw` and `chisel` differ in a still only by the tool's
tip. Work halts for a moment now and then, the camera shakes, and the light drifts.
"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from egoaco_jax.data_prep.kitchen import write_video

HEIGHT, WIDTH, FPS = 120, 160, 25
SPLITS = ("train",) * 4 + ("test",) * 2
_WORK_SECONDS, _SHORTEST, _LONGEST, _PAUSE_SECONDS = 200, 15, (60, 120), (3, 10)
_REACH_SECONDS = 0.4  # for the hand to come into view, or to leave it
_STEEL, _WOOD, _RED, _WHITE, _DARK = (
    (190, 196, 205),
    (120, 70, 35),
    (200, 45, 35),
    (245, 245, 240),
    (50, 52, 58),
)


class Tool(NamedTuple):
    """Its parts are bars (colour, from, to, width) along its axis, in pixels from the grip."""

    parts: list[tuple[tuple[int, int, int], int, int, int]]
    hertz: float
    along: float = 0  # the stroke, in pixels
    across: float = 0
    swing: float = 0  # in radians


TOOLS = {
    "saw": Tool([(_STEEL, 10, 58, 14), (_WOOD, -8, 14, 16)], 1.3, along=13),
    "hammer": Tool([(_WOOD, -10, 36, 5), (_DARK, 32, 42, 22)], 1.8, swing=0.45),
    "paint": Tool([(_WOOD, -10, 24, 5), (_STEEL, 22, 28, 15), (_WHITE, 28, 40, 17)], 0.5, across=20),
    "screw": Tool([(_STEEL, 16, 44, 3), (_RED, -8, 20, 9)], 1.1, along=2, swing=0.1),
    "chisel": Tool([(_STEEL, 16, 30, 3), (_STEEL, 28, 44, 9), (_RED, -8, 20, 9)], 0.9, along=5, swing=0.05),
}


class Spell(NamedTuple):
    label: str | None  # None for a pause
    frames: int


def schedule(number: int) -> list[Spell]:
    """Every action once and one of them again, in any order, with a pause around each."""
    rng = np.random.default_rng([number, 0])
    labels = rng.permutation([*TOOLS, rng.choice(list(TOOLS))]).tolist()
    longest = np.linspace(*_LONGEST, len(SPLITS))[5 * (number + 2) % len(SPLITS)]
    spare = _WORK_SECONDS - longest - _SHORTEST * len(TOOLS)
    lengths = rng.permutation([longest, *(_SHORTEST + spare * rng.dirichlet(np.ones(len(TOOLS))))])
    pauses = [Spell(None, round(FPS * seconds)) for seconds in rng.uniform(*_PAUSE_SECONDS, len(labels) + 1)]
    actions = [Spell(label, round(FPS * seconds)) for label, seconds in zip(labels, lengths, strict=True)]
    return [pauses[0], *(spell for pair in zip(actions, pauses[1:], strict=True) for spell in pair)]


def _wander(rng: np.random.Generator, frames: int, seconds: float) -> np.ndarray:
    """From -1 to 1, turning every so many `seconds`."""
    knots = rng.uniform(-1, 1, round(frames / FPS / seconds) + 2)
    return np.interp(np.arange(frames), np.linspace(0, frames, len(knots)), knots)


def _bar(image: np.ndarray, colour: tuple, grip: np.ndarray, angle: float, *extent: float) -> None:
    start, stop, width = extent
    along, across = np.array([[np.sin(angle), -np.cos(angle)], [np.cos(angle), np.sin(angle)]])
    corners = [(start, -width / 2), (stop, -width / 2), (stop, width / 2), (start, width / 2)]
    points = grip + np.array(corners) @ np.array([along, across])
    cv2.fillConvexPoly(image, np.round(16 * points).astype(np.int32), colour, cv2.LINE_AA, shift=4)


def _bench(rng: np.random.Generator) -> np.ndarray:
    """Grained wood with a board on it, and offcuts in the tools' colours."""
    grain = cv2.resize(rng.normal(0, 9, (40, 4)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    bench = (
        rng.uniform(0.8, 1.15) * np.array([125, 100, 75]) + rng.uniform(-10, 10, 3) + grain[..., None]
    ).astype(np.uint8)
    for colour in (_STEEL, _RED, _WHITE, _DARK, _WOOD):
        _bar(bench, colour, rng.uniform(0, (WIDTH, HEIGHT)), rng.uniform(0, np.pi), 0, *rng.uniform(4, 12, 2))
    _bar(bench, (215, 180, 125), rng.uniform((70, 42), (90, 56)), rng.uniform(1.3, 1.85), -58, 58, 30)
    return bench


def _poses(spell: Spell, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, float]]:
    """The grip and the tool's angle in each frame."""
    tool, count = TOOLS.get(spell.label or "", Tool([], 0)), spell.frames
    is_working = _wander(rng, count, 1.5) > -0.7
    stroke = np.sin(np.cumsum(is_working * 2 * np.pi * tool.hertz * rng.uniform(0.8, 1.25) / FPS))
    angle = rng.uniform(-0.6, 0.1) + 0.3 * _wander(rng, count, 6)
    grip = np.stack([88 + 22 * _wander(rng, count, 7), 80 + 9 * _wander(rng, count, 5)], axis=1)
    along, across = np.array([[np.sin(angle), -np.cos(angle)], [np.cos(angle), np.sin(angle)]])
    grip += (stroke * (tool.along * along + tool.across * across)).T
    edge = np.minimum(np.arange(count), np.arange(count)[::-1]) / FPS
    in_view = np.minimum(edge / _REACH_SECONDS, 1) * (bool(spell.label) or rng.random() < 0.5)
    grip[:, 1] += 70 * (1 - in_view)
    return zip(grip, angle + tool.swing * stroke, strict=True)


def frames(number: int, spells: list[Spell]) -> Iterator[np.ndarray]:
    rng, count = np.random.default_rng([number, 1]), sum(spell.frames for spell in spells)
    bench, glove = _bench(rng), tuple((np.array([60, 120, 180]) + rng.uniform(-25, 25, 3)).tolist())
    x, y, roll = (
        slow * _wander(rng, count, 4) + quick * _wander(rng, count, 0.2)
        for slow, quick in ((8, 2), (6, 2), (5, 1))
    )
    light, noise = (
        1 + 0.15 * _wander(rng, count, 20),
        rng.normal(0, 4, (2 * HEIGHT, 2 * WIDTH, 3)).astype(np.float32),
    )
    poses = ((spell.label, *pose) for spell in spells for pose in _poses(spell, rng))
    for i, (label, grip, angle) in enumerate(poses):
        image = bench.copy()
        for colour, *extent in TOOLS[label].parts if label else ():
            _bar(image, colour, grip, angle, *extent)
        _bar(image, (45, 75, 55), grip, -0.35, -90, -6, 17)
        _bar(image, glove, grip, angle, -9, 7, 19)
        move = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), roll[i], 1)
        move[:, 2] += x[i], y[i]
        image = cv2.warpAffine(image, move, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)
        top, left = rng.integers((HEIGHT, WIDTH))
        yield cv2.addWeighted(
            image, light[i], noise[top : top + HEIGHT, left : left + WIDTH], 1, 0, dtype=cv2.CV_8U
        )


def render(folder: Path) -> Path:
    """Writes the videos, and last the CSV, whose path it returns."""
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[tuple[object, ...]] = [("video", "start", "stop", "label", "split")]
    for number, split in enumerate(SPLITS):
        name, spells, at = f"{split}{number}.mp4", schedule(number), 0
        write_video(folder / name, frames(number, spells), FPS, (HEIGHT, WIDTH), crf=20)
        for label, count in spells:
            if label:
                rows.append((name, at / FPS, (at + count) / FPS, label, split))
            at += count
    with (folder / "segments.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "segments.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if (folder / "segments.csv").exists():
        parser.error(f"{folder} holds a segments.csv already: choose another folder")
    print(render(folder))


if __name__ == "__main__":
    main()
