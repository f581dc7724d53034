"""The work that every contender is given: sizes, synthetic frames, and the FLOPs that it needs."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from egoaco_jax.cores import usable_cores

CLASSES = (125, 352, 2513)  # EPIC-KITCHENS-55's verbs, nouns and actions
STAGES = {"stage 1": 1, "stage 2": 2, "stage 3": 3}
RECIPE_EPOCHS = {"stage 1": 60, "stage 2": 60, "stage 3": 30}
LEARNING_RATE = 1e-5  # any rate is the same work, and this one keeps random weights from diverging
JOBS = ("inference", *STAGES)  # in order of rising memory, because a process's peak never falls
CORES = usable_cores()

WEIGHTS_FILE = "weights.safetensors"
_BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}
_CLIPS = 16
_FRAMES_A_CLIP = 40
_JPEG_QUALITY = 75


@dataclasses.dataclass(frozen=True)
class Workload:
    """The defaults are the paper's EgoACO R2D-34, with the batch and the repeats that suit a small CPU."""

    gpu: bool = False
    torch_compile: bool = False
    jobs: tuple[str, ...] = JOBS
    backbone: str = "resnet34"
    frames: int = 20
    size: int = 224
    memory: int = 512
    batch: int = 2
    steps_alone: int = 1
    steps_to_settle: int = 1
    steps_from_disk: int = 4
    clips_per_core: int = 240
    matrix_side: int = 1536

    @classmethod
    def choose(cls, gpu: bool, quick: bool) -> "Workload":
        if quick:
            return cls(
                gpu,
                backbone="resnet18",
                frames=3,
                size=64,
                memory=8,
                steps_from_disk=2,
                clips_per_core=8,
                matrix_side=256,
            )
        if not gpu:
            return cls()
        return cls(
            gpu=True,
            torch_compile=True,
            batch=32,
            steps_alone=4,
            steps_to_settle=CORES,
            steps_from_disk=2 * CORES,  # whole rounds, because the workers deliver in bursts
            clips_per_core=256,
            matrix_side=8192,
        )

    @property
    def frame_size(self) -> tuple[int, int]:
        """Height and width: EPIC's 256×456 for crops of 224."""
        return self.size * 256 // 224, self.size * 456 // 224

    def flops(self, job: str) -> float:
        """The convolutions that one clip needs, whatever a contender really computes.

        Nothing below the first trained layer has a gradient, and in stage 1 one conv5_x serves all branches.
        """
        layers, entries = [], []  # multiply-adds of each residual layer, and of the part that reads its input
        for index, blocks in enumerate(_BLOCKS[self.backbone]):
            square = (64 << index) ** 2 * (self.size >> index + 2) ** 2
            entries.append(9 * square if index == 0 else (9 + 1) * square / 2)
            layers.append(entries[-1] + (2 * blocks - 1) * 9 * square)
        trunk = 7 * 7 * 3 * 64 * (self.size // 2) ** 2 + sum(layers[:3])
        conv4, conv5 = layers[2:]
        recurrent = 5 * self.memory * (self.frames - 1) / self.frames
        lsta = 9 * self.memory * (3 * 512 + recurrent) * (self.size // 32) ** 2
        above_trunk = {
            "inference": 3 * conv5 + lsta,
            "stage 1": conv5 + 3 * lsta,
            "stage 2": 3 * (3 * conv5 - entries[3]) + 3 * lsta,
            "stage 3": 2 * conv4 - entries[2] + 9 * conv5 + 3 * lsta,
        }
        return 2 * self.frames * (trunk + above_trunk[job])

    def random_batch(self) -> tuple[np.ndarray, np.ndarray]:
        """Frames, uint8 [B, T, H, W, 3], and labels [B, 3]. Every call gives the same."""
        rng = np.random.default_rng(0)
        frames = rng.integers(256, size=(self.batch, self.frames, self.size, self.size, 3), dtype=np.uint8)
        return frames, rng.integers(CLASSES, size=(self.batch, 3))


class Clip(NamedTuple):
    files: list[Path]
    labels: tuple[int, int, int]  # verb, noun, action


def clips_in(folder: Path, count: int = _CLIPS) -> list[Clip]:
    """The synthetic clips, over and over until there are `count`."""
    clips = [
        Clip([folder / f"{clip}_{frame}.jpg" for frame in range(_FRAMES_A_CLIP)], (clip, clip, clip))
        for clip in range(_CLIPS)
    ]
    return [clips[i % _CLIPS] for i in range(count)]


def _scene(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    """Noise with a photograph's falling spectrum and weak colour, which compresses like one."""
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 1 / width
    planes = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((4, height, width))) / frequency**1.7)
    planes /= planes.std()
    return (120 + 45 * planes[0] + 15 * planes[1:]).clip(0, 255).astype(np.uint8).transpose(1, 2, 0)


def write_frames(folder: Path, workload: Workload) -> float:
    """Writes a pan over a synthetic scene for each clip, and returns the mean size of a file in bytes."""
    rng = np.random.default_rng(0)
    height, width = workload.frame_size
    sizes = []
    for clip in clips_in(folder):
        scene = _scene(rng, height, width + _FRAMES_A_CLIP)
        for left, file in enumerate(clip.files):
            Image.fromarray(scene[:, left : left + width]).save(file, quality=_JPEG_QUALITY)
            sizes.append(file.stat().st_size)
    return float(np.mean(sizes))
