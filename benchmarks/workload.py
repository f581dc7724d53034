"""The work that every contender is given: its sizes, where its material lies, and the FLOPs that it needs."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from egoaco_jax.cores import usable_cores

CLASSES = (125, 352, 2513)  # EPIC-KITCHENS-55's verbs, nouns and actions
RECIPE_EPOCHS = {1: 60, 2: 60, 3: 30}  # by stage
LEARNING_RATE = 1e-5  # any rate is the same work, and this one keeps random weights from diverging
CORES = usable_cores()

# In the run's folder. Training starts from three equal copies of conv5_x, and a trained model's differ.
STATE_DICT, ONNX_FILE, TRAINED, UNTRAINED = "egoaco.safetensors", "egoaco.onnx", "trained", "untrained"
DATASET, FIRST_BATCH = "dataset", "first_batch.npz"
DINOV2, LAPTOP, LABELLED_VIDEO, NEW_VIDEO = "dinov2", "laptop", "labelled.mp4", "new.mp4"

_BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}
_CLIPS, _FRAMES_A_CLIP = 16, 40


@dataclasses.dataclass(frozen=True)
class Workload:
    """The defaults are the paper's EgoACO R2D-34 and `laptop`, in amounts that suit a small CPU."""

    gpu: bool = False
    torch_compile: bool = False
    backbone: str = "resnet34"
    frames: int = 20
    size: int = 224
    memory: int = 512
    batch: int = 2
    steps_a_round: int = 1
    steps_to_settle: int = 0  # enough to use up what a loader did while the first step compiled
    input_clips: int = 100
    matrix_side: int = 1536
    video_height: int = 720  # the labelled video has half of it
    new_clips: int = 12  # a video has two seconds for each clip
    labelled_clips: int = 40
    temporal_updates: int = 300  # what `laptop` takes for up to six minutes of video

    @classmethod
    def choose(cls, gpu: bool, quick: bool) -> "Workload":
        if quick:
            small = cls(
                gpu, backbone="resnet18", frames=3, size=64, memory=8, matrix_side=256, video_height=144
            )
            return dataclasses.replace(
                small, input_clips=8, new_clips=6, labelled_clips=12, temporal_updates=60
            )
        if not gpu:
            return cls()
        # Whole multiples of the workers, because they deliver in bursts.
        large = cls(gpu=True, torch_compile=True, batch=32, input_clips=128, matrix_side=8192)
        return dataclasses.replace(large, steps_a_round=CORES, steps_to_settle=2 * CORES)

    @property
    def laptop_size(self) -> int:
        """An even number of DINOv2's patches."""
        return self.size // 28 * 28

    @property
    def frame_size(self) -> tuple[int, int]:
        """Height and width: EPIC's 256×456 for crops of 224."""
        return self.size * 256 // 224, self.size * 456 // 224

    def flops(self, stage: int) -> float:
        """The convolutions that training on one clip needs, whatever a contender really computes.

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
            1: conv5 + 3 * lsta,
            2: 3 * (3 * conv5 - entries[3]) + 3 * lsta,
            3: 2 * conv4 - entries[2] + 9 * conv5 + 3 * lsta,
        }
        return 2 * self.frames * (trunk + above_trunk[stage])


class Clip(NamedTuple):
    files: list[Path]
    labels: tuple[int, int, int]  # verb, noun, action


def clips_in(folder: Path, count: int = _CLIPS) -> list[Clip]:
    """The clips of synthetic JPEGs, over and over until there are `count`."""
    clips = [
        Clip([folder / f"{clip}_{frame}.jpg" for frame in range(_FRAMES_A_CLIP)], (clip, clip, clip))
        for clip in range(_CLIPS)
    ]
    return [clips[i % _CLIPS] for i in range(count)]
