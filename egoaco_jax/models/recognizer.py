"""A whole model, from uint8 frames to logits. Every family is one of these with another head."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
from jax import Array

from egoaco_jax.models.encoder import DEPTH, Encoder
from egoaco_jax.models.prediction import Prediction
from egoaco_jax.vocabulary import TASKS

# By stream: uint8 "rgb" [B, T·snippet, H, W, 3] and "flow" [B, T, H, W, 2·stack], or their encodings.
Inputs = Mapping[str, Any]


class Recognizer(nn.Module):
    head: nn.Module
    rgb: Encoder | None
    flow: Encoder | None
    pairs: tuple[tuple[int, int], ...]  # each action's verb and noun
    supervised: tuple[str, ...] = TASKS

    def __call__(self, inputs: Inputs, dropout_keys: Array | None = None, start: int = 0) -> Prediction:
        """`inputs` have been through `start` layers of `encode`. `dropout_keys` [B] turns dropout on."""
        features: dict[str, Array] = {}
        for stream, encoded in self.encode(inputs, start).items():
            features |= self.encoders[stream].by_branch(encoded)
        prediction = self.head(features, dropout_keys)
        return prediction.completed(self.supervised, self.pairs)

    def encode(self, inputs: Inputs, start: int = 0, stop: int = DEPTH) -> dict[str, Any]:
        """The backbones alone. Every array of the result is [B, T, ...]."""
        return {stream: encoder(inputs[stream], start, stop) for stream, encoder in self.encoders.items()}

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {name: encoder for name, encoder in (("rgb", self.rgb), ("flow", self.flow)) if encoder}

    @property
    def encodes_steps_alone(self) -> bool:
        """Whether a time step's encoding depends on no other step, so that clips can share it."""
        return not any(encoder.hf for encoder in self.encoders.values())


def average_views(
    model: Recognizer, variables: Mapping[str, Any], views: Inputs, start: int = 0
) -> Prediction:
    """From test views [B, V, ...]: logits averaged over the views, and the first view's attention."""
    clips, count = jax.tree.leaves(views)[0].shape[:2]
    flat = jax.tree.map(lambda x: x.reshape(clips * count, *x.shape[2:]), views)
    out = jax.tree.map(
        lambda x: x.reshape(clips, count, *x.shape[1:]), model.apply(variables, flat, start=start)
    )
    attention, entries = jax.tree.map(lambda x: x[:, 0], (out.attention, out.entries))
    return Prediction(out.verb.mean(1), out.noun.mean(1), out.action.mean(1), attention, entries)
