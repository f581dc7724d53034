"""What a backbone tells the rest: its stages, the input that it expects, and where its weights are."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from jax import Array

from egoaco_jax.errors import UserError
from egoaco_jax.plugins import Registry

StateDict = Mapping[str, np.ndarray]


class Tokens(NamedTuple):
    """What a block may give in place of a bare grid."""

    grid: Array  # [N, h, w, K]
    summary: Array | None = None  # [N, K]: one vector for the whole frame


class Block(NamedTuple):
    """A Flax module that computes in its input's dtype.

    The first reads [N, H, W, C], or [N, S, H, W, C] for snippets. Each gives such an array, or `Tokens`.
    """

    module: Callable[..., Callable]
    options: Mapping[str, object] = {}
    takes_gate: bool = True  # whether a family such as HF-TSN may mix frames before it
    label: str = ""  # its name in the published network


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """`mean` and `std` are on the 0–255 scale, in the order of the channels that the network reads."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool = False


IMAGENET = Preprocessing(mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375))
PLUS_MINUS_ONE = Preprocessing(mean=(127.5,) * 3, std=(127.5,) * 3)


class Published(NamedTuple):
    """A backbone's pretrained weights, as a PyTorch state dict."""

    # From the state dict, a block's label and a weight's path within that block, to the weight.
    read: Callable[[StateDict, str, tuple[str, ...]], np.ndarray]
    source: str = ""  # a Hugging Face model or a URL; empty where the user must bring a file
    renamings: tuple[tuple[str, str], ...] = ()  # patterns in other programs' keys, and their replacements
    classes: int = 0  # of its classifier `fc`, which starts the attention dictionaries; 0 if it has none
    saw_video: bool = False
    unused: tuple[str, ...] = ()  # the starts of keys that are not worth loading
    foreign: tuple[str, ...] = ()  # keys that only a related network has, which is otherwise the same


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    stages: Mapping[str, tuple[Block, ...]]  # in order, by any names
    copied: int = 1  # each branch of a head has its own copy of this many of the last stages
    preprocessing: Preprocessing = IMAGENET
    published: Published | None = None
    snippet: int = 1  # consecutive frames read for each time step

    def __post_init__(self) -> None:
        if not self.stages or not 0 <= self.copied <= len(self.stages):
            raise UserError(f"a backbone cannot copy {self.copied} of {len(self.stages)} stages")

    @property
    def trunk(self) -> tuple[str, ...]:
        """The stages that all branches share."""
        return tuple(self.stages)[: len(self.stages) - self.copied]

    @property
    def classes(self) -> int:
        return self.published.classes if self.published else 0


BACKBONES: Registry[Backbone] = Registry("backbone", __package__)
register_backbone = BACKBONES.register
