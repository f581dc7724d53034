"""What a clip model makes of each step of a video: from its frames, or from their stored features."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from egoaco_jax import devices
from egoaco_jax.data.dataset import Clip
from egoaco_jax.data.views import View, Views
from egoaco_jax.description import Description
from egoaco_jax.models.recognizer import Inputs, Recognizer
from egoaco_jax.store.feature_shards import store_folder
from egoaco_jax.store.features import StoredFeatures
from egoaco_jax.store.frozen import FrozenStages
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.timelines.blocks import BLOCK, Blockwise, unstacked
from egoaco_jax.timelines.steps import read_ahead
from egoaco_jax.video.frames import FrameSource
from egoaco_jax.weights import Weights, nest

_READ_AT_ONCE = 64  # steps


def describe_middles(
    module: Recognizer, variables: Any, clips: Inputs, depth: int
) -> tuple[Any, Array | None]:
    """The descriptor [B, D] and the attention of the middle step of encoded clips [B, 3, ...].

    That is what the head sows in the collection "steps" for this step, or else its whole embedding.
    """
    prediction, noted = module.apply(variables, clips, start=depth, mutable="steps")
    own, attention = [x[:, 1] for x in jax.tree.leaves(noted)], prediction.main_attention
    descriptors = jnp.concatenate(own, -1) if own else prediction.embedding
    return descriptors, None if attention is None else attention[:, 1]


class Describer:
    def __init__(self, description: Description, weights: Weights) -> None:
        self._description, self._weights = description, weights
        self._variables = nest(jax.device_put(weights))
        self._module = module = description.build_model().sharing_branches(weights)
        self._depth = depth = len(description.backbone.stages)
        self.views = dataclasses.replace(description.views, frames=BLOCK)

        def encode(variables: Any, steps: Inputs) -> Inputs:
            view = jax.tree.map(lambda x: x[None], _in_a_row(steps))
            return jax.tree.map(lambda x: x[0], module.apply(variables, view, method="encode"))

        def describe(variables: Any, features: Inputs) -> tuple[Any, Array | None]:
            clips = jax.tree.map(lambda x: x[np.arange(BLOCK)[:, None] + np.arange(3)], features)
            return describe_middles(module, variables, clips, depth)

        self._encode, self._describe = devices.jit(encode), devices.jit(describe)

    @functools.cached_property
    def length(self) -> int:
        """A descriptor's. 0 for a model that reads flow, mixes steps in its backbone, or has no embedding."""
        if self.views.streams != ("rgb",) or not self._module.encodes_steps_alone:
            return 0
        shape = BLOCK + 2, self.views.snippet, self.views.size, self.views.size, 3
        features = self._encode.eval_shape(self._variables, {"rgb": jax.ShapeDtypeStruct(shape, np.uint8)})
        descriptors, _ = self._describe.eval_shape(self._variables, features)
        return 0 if descriptors is None else descriptors.shape[-1]

    def encoding(self) -> Blockwise:
        """From each step's pictures, by stream [snippet, ...], to its features."""
        if self._integers.depth:
            return Blockwise(lambda steps, _: self._integers(_in_a_row(steps)))
        return Blockwise(lambda steps, _: self._encode(self._variables, steps))

    @functools.cached_property
    def _integers(self) -> IntegerStages:
        return IntegerStages.of(self._description, self._module, self._weights)

    def describing(self) -> Blockwise:
        """From each step's features to its descriptor and its attention."""
        return Blockwise(lambda features, _: self._describe(self._variables, features), before=1, after=1)

    def features(self, clip: FrameSource, indices: np.ndarray) -> Iterator[list[Any]]:
        """Those of these frames, some at a time. A dataset's come from the store, if they are all there."""
        if isinstance(clip, Clip) and self.store.has(clip, self.view(indices)):
            for first in range(0, len(indices), _READ_AT_ONCE):
                view = self.view(indices[first : first + _READ_AT_ONCE])
                yield unstacked(self.store.read([(clip, view)], ()))
        else:
            encoding = self.encoding()
            for block, pictures in enumerate(read_ahead(clip, indices, self.views)):
                yield encoding.push(_by_step(pictures))[: len(indices) - block * BLOCK]

    @functools.cached_property
    def store(self) -> StoredFeatures:
        frozen = FrozenStages(self._description, self._module, self._weights, self._depth)
        return StoredFeatures(store_folder(self._description.config.run.feature_store), frozen, self._weights)

    def view(self, indices: np.ndarray) -> View:
        return View(tuple(indices.tolist()), self.views.test_crops[0])

    def descriptors(self, clip: FrameSource, indices: np.ndarray) -> Iterator[np.ndarray]:
        describing = self.describing()
        for some in self.features(clip, indices):
            yield from (descriptor for descriptor, _ in describing.push(some))
        yield from (descriptor for descriptor, _ in describing.push([], is_last=True))


def _in_a_row(steps: Inputs) -> Inputs:
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), steps)


def _by_step(view: Views) -> list[Views]:
    return unstacked({stream: x.reshape(BLOCK, -1, *x.shape[2:]) for stream, x in view.items()})
