"""Two small models with fixed weights and frames, whose shapes reach each platform's special forms.

Nothing above the stem makes a choice, as ReLU and a dictionary of several entries do. Rounding can tip a
choice, which changes the gradients by more than the faults that are looked for.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from egoaco_jax.backbones import Backbone, Block, ConvBN
from egoaco_jax.backbones.dinov2 import dinov2
from egoaco_jax.backbones.resnet import Stem
from egoaco_jax.config import default_config
from egoaco_jax.description import Description
from egoaco_jax.models import Recognizer
from egoaco_jax.training.stages import trainable_weights
from egoaco_jax.vocabulary import Vocabulary
from egoaco_jax.weights import Weights, nest

_VOCABULARY = Vocabulary(labels=tuple("abcdefghijklmnop"))
_CLIPS = 2
FROZEN_STAGES = 1


class _Smooth(nn.Module):
    width: int
    stride: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return nn.tanh(ConvBN(self.width, (3, 3), (self.stride,) * 2)(x))


def _smooth(*shapes: tuple[int, int]) -> tuple[Block, ...]:
    return tuple(Block(_Smooth, {"width": width, "stride": stride}) for width, stride in shapes)


# On a CPU those with a stride of 1 are Winograd's, with small and with large tiles.
_LOWER = (Block(Stem, {"width": 64}), *_smooth((64, 1)))
_CONVOLUTIONS = Backbone({"lower": _LOWER, "upper": _smooth((256, 2), (256, 1), (32, 2))}, copied=0)
# Heads of 64 suit cuDNN, and the class token makes the number of tokens odd.
(_EMBED,), _, (_FIRST, *_REST) = dinov2(width=128, depth=2, heads=2, positions=5).stages.values()
_TRANSFORMER = Backbone({"lower": (_EMBED, _FIRST), "upper": tuple(_REST)}, copied=0)


@dataclasses.dataclass(frozen=True)
class _OnOwnBackbone(Description):
    own: Backbone = _CONVOLUTIONS  # The registry is for those that users can train.

    @property
    def backbone(self) -> Backbone:
        return self.own


class Specimen:
    def __init__(self, family: str, backbone: Backbone) -> None:
        config = default_config()
        config.model.update(family=family, formulation="stable", pooling="attentional", memory_planes=16)
        config.model.context_descriptor = "none"  # It is the object's code again, and would take a second.
        config.data.update(frames=4, size=112)
        self.description = _OnOwnBackbone(config, _VOCABULARY, own=backbone)
        shapes = self.description.views.shapes(_CLIPS)
        *leading, size, _, planes = shapes["rgb"]
        random = np.random.default_rng(0)
        # Patches, so that a frame's cells differ as in a picture. Fine noise alone would average out.
        patches = random.integers(0, 192, (*leading, size // 28, size // 28, planes), np.uint8)
        self.inputs = {
            "rgb": patches.repeat(28, 2).repeat(28, 3) + random.integers(0, 64, shapes["rgb"], np.uint8)
        }

    @functools.cached_property
    def weights(self) -> Weights:
        return random_weights(self.description.abstract_weights())

    def program(self, model: Recognizer, start: int = 0) -> Callable[[Weights, Any], Weights]:
        """From weights, and inputs that have been through `start` stages, to logits and gradients."""
        trained = trainable_weights(model, ("head", "upper"), self.weights)

        def loss(trainable: Weights, frozen: Weights, inputs: Any) -> tuple[Array, Array]:
            prediction: Any = model.apply(nest(frozen | trainable), inputs, start=start)
            return -nn.log_softmax(prediction.action)[:, 0].sum(), prediction.action

        def results(weights: Weights, inputs: Any) -> Weights:
            gradients, logits = jax.grad(loss, has_aux=True)(
                {n: weights[n] for n in trained}, weights, inputs
            )
            return gradients | {"logits": logits}

        return results


def specimens() -> dict[str, Specimen]:
    return {"EgoACO": Specimen("egoaco", _CONVOLUTIONS), "transformer": Specimen("tsn", _TRANSFORMER)}


def random_weights(shapes: Weights) -> Weights:
    """Of a size at which every path matters. Flax's initial values would hide some, and need compiling."""
    random = np.random.default_rng(0)

    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        noise = random.random(shape, np.float32) - 0.5
        if name.endswith(("/var", "/scale", "_gain")):
            return 1 + noise
        return noise * (12 * shape[-1] / noise.size) ** 0.5 if name.endswith("/kernel") else noise / 4

    return {name: draw(name, like.shape) for name, like in sorted(shapes.items())}
