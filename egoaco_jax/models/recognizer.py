"""A whole model, from uint8 frames to logits. Every family is one of these with another head."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from egoaco_jax.models.encoder import Encoder, Place
from egoaco_jax.models.prediction import Prediction
from egoaco_jax.weights import Weights

# By stream: uint8 "rgb" [B, T·snippet, H, W, 3] and "flow" [B, T, H, W, 2·stack], or their encodings.
Inputs = Mapping[str, Any]


class Recognizer(nn.Module):
    head: nn.Module
    rgb: Encoder | None
    flow: Encoder | None
    pairs: tuple[tuple[int, int], ...]  # each action's verb and noun
    supervised: tuple[str, ...]  # the tasks that some loss trains
    products: str = "highest"  # as `jax.default_matmul_precision` takes it

    def __call__(self, inputs: Inputs, dropout_keys: Array | None = None, start: int = 0) -> Prediction:
        """`inputs` have been through `start` stages of `encode`. `dropout_keys` [B] turns dropout on."""
        features: dict[str, Array] = {}
        for stream, encoded in self.encode(inputs, start).items():
            features |= self.encoders[stream].by_branch(encoded)
        with jax.default_matmul_precision(self.products):
            return self.head(features, dropout_keys).completed(self.supervised, self.pairs)

    def encode(self, inputs: Inputs, start: int = 0, stop: int | None = None) -> dict[str, Any]:
        """The backbones alone. Every array of the result is [B, T, ...]."""
        with jax.default_matmul_precision(self.products):
            return {stream: encoder(inputs[stream], start, stop) for stream, encoder in self.encoders.items()}

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {name: encoder for name, encoder in (("rgb", self.rgb), ("flow", self.flow)) if encoder}

    @property
    def encodes_steps_alone(self) -> bool:
        """Whether a time step's encoding depends on no other step, so that clips can share it."""
        return not any(encoder.gate for encoder in self.encoders.values())

    @nn.nowrap
    def locate(self, weight: str) -> Place | None:
        """Where a weight such as "params/rgb/…" lies in its backbone. None for the head's."""
        _, part, *path = weight.split("/")
        return self.encoders[part].locate(*path) if part in self.encoders else None

    @nn.nowrap
    def twin(self, weight: str) -> str:
        """For a weight in a branch's copy of a stage, the same weight in the first branch's. Else itself."""
        if not (place := self.locate(weight)):
            return weight
        collection, stream, _, *path = weight.split("/")
        first, *_ = self.encoders[stream].module_names(place.stage)
        return "/".join([collection, stream, first, *path])

    @nn.nowrap
    def branches_are_equal(self, weights: Weights) -> bool:
        twins = ((name, self.twin(name)) for name in weights)
        return all(np.array_equal(weights[name], weights[twin]) for name, twin in twins if name != twin)

    @nn.nowrap
    def sharing_branches(self, weights: Weights | None = None) -> Self:
        """A model that runs one copy for all branches, unless `weights` forbid it. It cannot train them."""
        if weights is not None and not self.branches_are_equal(weights):
            return self
        rgb, flow = (each and each.clone(shares_branches=True) for each in (self.rgb, self.flow))
        return self.clone(rgb=rgb, flow=flow)


def average_views(
    model: Recognizer, variables: Mapping[str, Any], views: Inputs, start: int = 0
) -> Prediction:
    """From test views [B, V, ...]: the mean logits and embedding, and the first view's attention."""
    clips, count = jax.tree.leaves(views)[0].shape[:2]
    flat = jax.tree.map(lambda x: x.reshape(clips * count, *x.shape[2:]), views)
    out = jax.tree.map(
        lambda x: x.reshape(clips, count, *x.shape[1:]), model.apply(variables, flat, start=start)
    )
    attention, entries = jax.tree.map(lambda x: x[:, 0], (out.attention, out.entries))
    averaged = out.with_logits({task: logits.mean(1) for task, logits in out.logits.items()})
    embedding = jax.tree.map(lambda x: x.mean(1), out.embedding)
    return dataclasses.replace(averaged, attention=attention, entries=entries, embedding=embedding)
