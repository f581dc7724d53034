"""Checks `laptop` and its probe on synthetic data of other shapes than GTEA's.

python -m benchmarks.shapes runs/shapes
"""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

import egoaco_jax
from benchmarks.report import table
from egoaco_jax.config import load_config
from egoaco_jax.data_prep import kitchen

_COLOURS = {"red": (210, 40, 40), "green": (40, 170, 60), "blue": (50, 80, 220), "gold": (235, 200, 40)}
_CORNERS = {"triangle": 3, "square": 4, "disc": 24, "star": 10, "bar": 2}
SIGNS = list(itertools.product(_COLOURS, _CORNERS))
# A sign's radius in the first frame and in the second, and how far it turns.
CHANGES = {
    "add": (0, 15, 0),
    "remove": (15, 0, 0),
    "grow": (9, 21, 0),
    "shrink": (21, 9, 0),
    "turn": (15, 15, 0.6),
}
Scene = tuple[str, list[np.ndarray]]  # the table's cells for its label, and two frames


def _landscape(rng: np.random.Generator) -> np.ndarray:
    patches = rng.uniform(90, 170, 3) + rng.normal(0, 14, (7, 9, 1)) + rng.normal(0, 5, (7, 9, 3))
    size = kitchen.WIDTH, kitchen.HEIGHT
    return cv2.resize(patches, size, interpolation=cv2.INTER_CUBIC).clip(0, 255).astype(np.uint8)


def _places(rng: np.random.Generator) -> np.ndarray:
    cells = rng.permutation(list(itertools.product((28, 80, 132), (34, 94))))
    return cells + rng.uniform(-5, 5, cells.shape)


def _draw(
    image: np.ndarray, sign: tuple[str, str], place: np.ndarray, radius: float, turn: float = 0
) -> None:
    colour, shape = sign
    angles = turn + np.linspace(0, 2 * np.pi, _CORNERS[shape], endpoint=False)
    angles = np.ravel([angles - 0.3, angles + 0.3], "F") if shape == "bar" else angles
    radii = radius * np.resize([1.2, 0.5] if shape == "star" else [1.0], len(angles))
    corners = place + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    if radius:
        cv2.fillPoly(image, [corners.round().astype(np.int32)], _COLOURS[colour], cv2.LINE_AA)


def _one_of_three_changes(number: int, rng: np.random.Generator) -> Scene:
    verb, sign = list(CHANGES)[number % 5], SIGNS[number // 5 % len(SIGNS)]
    (before, after, turn), image, places = CHANGES[verb], _landscape(rng), _places(rng)
    for place in places[1:3]:
        _draw(image, SIGNS[rng.integers(len(SIGNS))], place, 15)
    frames = [image.copy(), image.copy()]
    _draw(frames[0], sign, places[0], before)
    _draw(frames[1], sign, places[0], after, turn)
    return f"{verb},{' '.join(sign)}", frames


def _still(number: int, rng: np.random.Generator) -> Scene:
    sign, image = SIGNS[number % 10], _landscape(rng)
    _draw(image, sign, _places(rng)[0], 13)
    return " ".join(sign), [
        (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8) for _ in "ab"
    ]


def _still_beside_a_decoy(number: int, rng: np.random.Generator) -> Scene:
    """The prior's worst case: only what does not matter changes."""
    sign, image, places = SIGNS[number % 10], _landscape(rng), _places(rng)
    _draw(image, sign, places[0], 13)
    frames = [image.copy(), image.copy()]
    for frame in frames:
        _draw(frame, SIGNS[rng.integers(10, 20)], places[1], 13)
    return " ".join(sign), frames


def _prepared(
    folder: Path, scene: Callable[[int, np.random.Generator], Scene], train: int, test: int
) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(0), []
    for split, count in (("train", train), ("validation", test)):
        labels, frames = zip(*(scene(number, rng) for number in range(count)), strict=True)
        if not (video := folder / f"{split}.mp4").exists():
            kitchen.write_video(video, np.concatenate(frames))
        seconds = 2 / kitchen.FPS
        rows += [f"{video.name},{i * seconds},{(i + 1) * seconds},{x},{split}" for i, x in enumerate(labels)]
    header = f"video,start,stop,{'verb,noun' if ',' in labels[0] else 'label'},split"
    (annotations := folder / "segments.csv").write_text("\n".join([header, *rows]))
    out = folder / "dataset"
    return egoaco_jax.prepare(annotations=annotations, videos=folder, out=out, short_side=kitchen.HEIGHT).path


SETS: dict[str, Callable[[Path], Path]] = {
    "1,000 clips of two frames, 100 actions": lambda at: _prepared(at, _one_of_three_changes, 1000, 200),
    "100 still clips, 10 labels": lambda at: _prepared(at, _still, 100, 100),
    "The same, beside a decoy that changes": lambda at: _prepared(at, _still_beside_a_decoy, 100, 100),
    "The kitchen, 64 clips, 16 actions": lambda at: kitchen.prepared(at, 64),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    egoaco_jax.tune_process()
    rows = []
    for number, (name, prepare) in enumerate(SETS.items()):
        dataset = prepare(out / str(number))
        split = "validation" if "validation" in egoaco_jax.open_dataset(dataset) else "test"
        rows.append([name])
        for family in ("probe", "guided"):
            settings = [f"model.family={family}", f"data.dir={dataset}", f"data.validation_split={split}"]
            run = egoaco_jax.train_and_evaluate(
                load_config("laptop", [*settings, "timeline.train=false"]), out / str(number) / family
            )
            assert run.validation
            rows[-1] += [str(run["clips"])] * (family == "probe") + [
                str(run.validation.figures["action_top1"])
            ]
    print(table("Action top-1 on synthetic data", ["Data", "Test clips", "The probe", "`laptop`"], rows))


if __name__ == "__main__":
    main()
