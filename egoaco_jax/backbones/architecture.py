"""What every backbone has in common: five layers of blocks, and the input that its weights expect."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

# ResNet's names, as the papers use them. Other architectures are cut where the resolution halves.
LAYERS = ("stem", "conv2_x", "conv3_x", "conv4_x", "conv5_x")


class Block(NamedTuple):
    """A Flax module over [N, H, W, C], or [N, S, H, W, C] for snippets, computing in its input's dtype."""

    module: Callable[..., Callable]
    options: Mapping[str, object]
    takes_hf: bool = True  # whether HF-TSN puts a gate before it
    label: str = ""  # its name in the published network


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """`mean` and `std` are on the 0–255 scale, in the order of the channels that the network reads."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool = False


IMAGENET = Preprocessing(mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375))


@dataclasses.dataclass(frozen=True)
class Architecture:
    layers: Mapping[str, tuple[Block, ...]]  # by the names in LAYERS
    classes: int = 1000  # of the pretrained classifier, which starts the attention dictionaries
    preprocessing: Preprocessing = IMAGENET
    snippet: int = 1  # consecutive frames read for each time step
