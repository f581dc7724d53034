"""The two PyTorch input pipelines. Both read one JPEG file a frame, and sample and crop as the paper does."""

import dataclasses
import random
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset
from torchvision.io import decode_jpeg, read_file
from torchvision.transforms.functional import normalize, to_tensor

from benchmarks.workload import Clip

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
_CROP_SCALES = (1.0, 0.875, 0.75, 0.65625)  # 256, 224, 192 and 168 of 256
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5))


def normalised(frames: Tensor) -> Tensor:
    """From uint8 [..., H, W, 3] to what the released model reads, float32 [..., 3, H, W]."""
    last = frames.ndim - 1  # A negative axis would be exported to ONNX wrongly.
    return normalize(frames.movedim(last, last - 2) / 255, MEAN, STD)


@dataclasses.dataclass(frozen=True)
class _Crop:
    left: int
    top: int
    side: int
    flip: bool


class _Clips(Dataset[tuple[Tensor, Tensor]]):
    """An item is a random view of a clip, and its labels."""

    def __init__(self, clips: Sequence[Clip], frames: int, size: int) -> None:
        self.clips, self.frames, self.size = clips, frames, size

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        files, labels = self.clips[index]
        positions = (int((i + random.random()) * len(files) / self.frames) for i in range(self.frames))
        return self._load([files[position] for position in positions]), torch.tensor(labels)

    def _choose_crop(self, width: int, height: int) -> _Crop:
        side = round(min(width, height) * random.choice(_CROP_SCALES))
        x, y = random.choice(_CORNERS)
        return _Crop(int(x * (width - side)), int(y * (height - side)), side, random.random() < 0.5)

    def _load(self, files: list[Path]) -> Tensor:
        raise NotImplementedError


class PilClips(_Clips):
    """As released: PIL, then normalised float32 [T, 3, H, W]."""

    def _load(self, files: list[Path]) -> Tensor:
        images = [Image.open(file).convert("RGB") for file in files]
        crop = self._choose_crop(*images[0].size)
        box = crop.left, crop.top, crop.left + crop.side, crop.top + crop.side
        images = [
            image.crop(box).resize((self.size, self.size), Image.Resampling.BILINEAR) for image in images
        ]
        if crop.flip:
            images = [image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for image in images]
        return torch.stack([normalize(to_tensor(image), MEAN, STD, inplace=True) for image in images])


class Uint8Clips(_Clips):
    """Tuned: torchvision's decoder and the vectorised uint8 resize, giving uint8 [T, H, W, 3]."""

    def _load(self, files: list[Path]) -> Tensor:
        frames = torch.empty(len(files), self.size, self.size, 3, dtype=torch.uint8)
        crop = None
        for frame, file in zip(frames, files, strict=True):  # one at a time, so that it stays in the cache
            image = decode_jpeg(read_file(str(file)))
            crop = crop or self._choose_crop(image.shape[2], image.shape[1])
            image = image[None, :, crop.top : crop.top + crop.side, crop.left : crop.left + crop.side]
            if crop.side != self.size:
                image = image.contiguous(memory_format=torch.channels_last)
                image = F.interpolate(image, self.size, mode="bilinear")
            frame.copy_((image.flip(3) if crop.flip else image)[0].permute(1, 2, 0))
        return frames
