"""What every model returns, and the multi-head prediction of section III-E that makes it."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from egoaco_jax.models.cap import Dictionary, Pooled
from egoaco_jax.models.layers import KAIMING, Linear, dropout, linear_init
from egoaco_jax.models.settings import Classes, HeadSettings


@struct.dataclass
class Prediction:
    """Logits [B, classes], and by branch the attention [B, T, H, W] and its dictionary entries [B, T].

    A model of single labels has None for `verb` and `noun`. `embedding` [B, D] is what the classifiers read.
    """

    verb: Any
    noun: Any
    action: Array
    attention: dict[str, Array] = struct.field(default_factory=dict)
    entries: dict[str, Array] = struct.field(default_factory=dict)
    embedding: Any = None

    @property
    def logits(self) -> dict[str, Array]:
        """By task, for the tasks that the model has."""
        every = {"verb": self.verb, "noun": self.noun, "action": self.action}
        return {task: logits for task, logits in every.items() if logits is not None}

    @property
    def main_attention(self) -> Array | None:
        """The one map [B, T, H, W] to show where there is room for no more."""
        return self.attention.get("object", next(iter(self.attention.values()), None))

    def with_logits(self, logits: Mapping[str, Any]) -> Prediction:
        return dataclasses.replace(self, **logits)

    def explained_by(self, **branches: Pooled) -> Prediction:
        attention = {name: p.attention for name, p in branches.items() if p.attention is not None}
        entries = {name: p.entry for name, p in branches.items() if p.entry is not None}
        return dataclasses.replace(self, attention=self.attention | attention, entries=self.entries | entries)

    def averaged_with(self, other: Prediction) -> Prediction:
        """The mean of two classifiers' logits, with what each read side by side."""
        mean = self.with_logits(jax.tree.map(lambda a, b: (a + b) / 2, self.logits, other.logits))
        read = [each.embedding for each in (self, other) if each.embedding is not None]
        return dataclasses.replace(mean, embedding=jnp.concatenate(read, -1) if read else None)

    def completed(self, supervised: Collection[str], pairs: Sequence[tuple[int, int]]) -> Prediction:
        """Replaces the heads that no loss trains with what the trained ones imply (Table IV)."""
        if not pairs:
            return self
        class_of = dict(zip(("verb", "noun"), np.array(pairs).T, strict=True))
        if "action" not in supervised:
            verb, noun = (nn.log_softmax(self.logits[task])[:, of] for task, of in class_of.items())
            return self.with_logits({"action": verb + noun})
        derived = class_of.keys() - set(supervised)
        return self.with_logits(
            {task: _marginal(self.action, class_of[task], self.logits[task].shape[-1]) for task in derived}
        )


def _marginal(action_logits: Array, class_of_action: np.ndarray, classes: int) -> Array:
    """Log-probabilities summed over each class's actions; finite even for a class without any."""
    summed = jax.ops.segment_sum(nn.softmax(action_logits).T, class_of_action, classes).T
    return jnp.log(summed + 1e-30)


class MultiHead(nn.Module):
    """Fig. 3: the action layer reads every descriptor, and its logits bias the verb and noun layers.

    The verb layer reads the first descriptor. Single labels have the action layer alone.
    """

    classes: Classes
    settings: HeadSettings
    sizes: tuple[int, ...]  # of the descriptors
    noun_descriptor: int = 0
    dropout_stream: int = 0  # gives each head of one model its own masks

    def setup(self) -> None:
        kaiming, classes = self.settings.form.kaiming_init, self.classes
        small = KAIMING if kaiming else nn.initializers.normal(0.001)
        self.action = Linear(sum(self.sizes), classes.action, small)
        if not classes.verb:
            return
        self.verb = Linear(self.sizes[0], classes.verb, small)
        self.noun = Linear(
            self.sizes[self.noun_descriptor], classes.noun, KAIMING if kaiming else linear_init()
        )
        if self.settings.bias_control:
            self.action_to_verb = Linear(classes.action, classes.verb, small)
            self.action_to_noun = Linear(classes.action, classes.noun, small)

    def __call__(self, descriptors: Sequence[Array], dropout_keys: Array | None = None) -> Prediction:
        embedding = jnp.concatenate(descriptors, -1)
        joined = dropout(embedding, self.settings.dropout, dropout_keys, self.dropout_stream)
        descriptors = jnp.split(joined, np.cumsum(self.sizes)[:-1], axis=-1)
        action = self.action(joined) / (len(descriptors) if self.settings.form.sums_descriptors else 1)
        if not self.classes.verb:
            return Prediction(None, None, action, embedding=embedding)
        verb, noun = self.verb(descriptors[0]), self.noun(descriptors[self.noun_descriptor])
        if self.settings.bias_control:
            verb, noun = verb + self.action_to_verb(action), noun + self.action_to_noun(action)
        return Prediction(verb, noun, action, embedding=embedding)


def as_dictionary(layer: Linear, inputs: slice = slice(None)) -> Dictionary:
    """A classifier's weights as attention weights: class activation mapping."""
    return Dictionary(layer.kernel[inputs].T, layer.bias[:, None, None])
