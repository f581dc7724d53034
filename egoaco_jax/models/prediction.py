"""What every model returns, and the multi-head prediction of section III-E that makes it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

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
    """Logits [B, classes], and by branch the attention [B, T, H, W] and its dictionary entries [B, T]."""

    verb: Array
    noun: Array
    action: Array
    attention: dict[str, Array] = struct.field(default_factory=dict)
    entries: dict[str, Array] = struct.field(default_factory=dict)

    def explained_by(self, **branches: Pooled) -> Prediction:
        attention = {name: p.attention for name, p in branches.items() if p.attention is not None}
        entries = {name: p.entry for name, p in branches.items() if p.entry is not None}
        return Prediction(
            self.verb, self.noun, self.action, self.attention | attention, self.entries | entries
        )

    def averaged_with(self, other: Prediction) -> Prediction:
        logits = (self.verb + other.verb) / 2, (self.noun + other.noun) / 2, (self.action + other.action) / 2
        return Prediction(*logits, self.attention | other.attention, self.entries | other.entries)

    def completed(self, supervised: Collection[str], pairs: Sequence[tuple[int, int]]) -> Prediction:
        """Replaces the heads that no loss trains with what the trained ones imply (Table IV)."""
        verb_of, noun_of = np.array(pairs).T
        verb, noun, action = self.verb, self.noun, self.action
        if "action" not in supervised:
            action = nn.log_softmax(verb)[:, verb_of] + nn.log_softmax(noun)[:, noun_of]
        else:
            verb = verb if "verb" in supervised else _marginal(action, verb_of, verb.shape[-1])
            noun = noun if "noun" in supervised else _marginal(action, noun_of, noun.shape[-1])
        return Prediction(verb, noun, action, self.attention, self.entries)


def _marginal(action_logits: Array, class_of_action: np.ndarray, classes: int) -> Array:
    """Log-probabilities summed over each class's actions; finite even for a class without any."""
    summed = jax.ops.segment_sum(nn.softmax(action_logits).T, class_of_action, classes).T
    return jnp.log(summed + 1e-30)


class MultiHead(nn.Module):
    """Fig. 3: the action layer reads every descriptor, and its logits bias the verb and noun layers.

    The verb layer reads the first descriptor.
    """

    classes: Classes
    settings: HeadSettings
    sizes: tuple[int, ...]  # of the descriptors
    noun_descriptor: int = 0
    dropout_stream: int = 0  # gives each head of one model its own masks

    def setup(self) -> None:
        kaiming, classes = self.settings.form.kaiming_init, self.classes
        small = KAIMING if kaiming else nn.initializers.normal(0.001)
        self.verb = Linear(self.sizes[0], classes.verb, small)
        self.noun = Linear(
            self.sizes[self.noun_descriptor], classes.noun, KAIMING if kaiming else linear_init()
        )
        self.action = Linear(sum(self.sizes), classes.action, small)
        if self.settings.bias_control:
            self.action_to_verb = Linear(classes.action, classes.verb, small)
            self.action_to_noun = Linear(classes.action, classes.noun, small)

    def __call__(self, descriptors: Sequence[Array], dropout_keys: Array | None = None) -> Prediction:
        joined = dropout(
            jnp.concatenate(descriptors, -1), self.settings.dropout, dropout_keys, self.dropout_stream
        )
        descriptors = jnp.split(joined, np.cumsum(self.sizes)[:-1], axis=-1)
        action = self.action(joined) / (len(descriptors) if self.settings.form.sums_descriptors else 1)
        verb, noun = self.verb(descriptors[0]), self.noun(descriptors[self.noun_descriptor])
        if self.settings.bias_control:
            verb, noun = verb + self.action_to_verb(action), noun + self.action_to_noun(action)
        return Prediction(verb, noun, action)


def as_dictionary(layer: Linear, inputs: slice = slice(None)) -> Dictionary:
    """A classifier's weights as attention weights: class activation mapping."""
    return Dictionary(layer.kernel[inputs].T, layer.bias[:, None, None])
