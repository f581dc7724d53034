"""The linear probe, which any head should beat, and the classifier that it shares with `guided`."""

from collections.abc import Mapping, Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from egoaco_jax.models.head import Head, register_family
from egoaco_jax.models.layers import centred, dropout
from egoaco_jax.models.prediction import Prediction
from egoaco_jax.models.settings import Classes, HeadSettings

# The lengths of the descriptors, beside 1 for a sequence's mean.
_TREND, _CONTEXT = 0.7, 0.5


@register_family("probe")
class Probe(Head):
    """Linear in the mean over space and in the backbone's summary: their means and trends over time."""

    @nn.compact
    def __call__(self, features: Mapping[str, Array], dropout_keys: Array | None = None) -> Prediction:
        inputs = standardised(self, features)
        sequences = [inputs.pop("action").mean((2, 3)), *inputs.values()]
        classifier = SharedClassifier(self.classes, self.settings, self.pairs, name="classifier")
        return classifier(sequences, dropout_keys)


class SharedClassifier(nn.Module):
    """Linear layers that start at zero. An action's logit is its own plus its verb's and its noun's.

    So a pair with one example gains from every clip of its verb or its noun. Nouns do not read motion.
    """

    classes: Classes
    settings: HeadSettings
    pairs: tuple[tuple[int, int], ...]

    @nn.compact
    def __call__(
        self,
        sequences: Sequence[Array],
        dropout_keys: Array | None,
        context: Array | None = None,
        memory: Array | None = None,
    ) -> Prediction:
        """`sequences` are [B, T, K]. `context` [B, K] joins their means, and `memory` their trends."""
        _, steps, channels = sequences[0].shape
        if not self.is_initializing():
            self.sow("steps", "descriptors", jnp.concatenate([direction(x) for x in sequences], -1))
        ramp = (np.arange(steps, dtype=np.float32) - (steps - 1) / 2)[:, None] / steps
        looks = [direction(x.mean(1)) for x in sequences]
        motion = [_TREND * direction((ramp * x).mean(1), noise=_length(x.mean(1)) / 100) for x in sequences]
        looks += [] if context is None else [_CONTEXT * direction(context)]
        motion += [] if memory is None else [memory * memory.shape[-1] ** -0.5]
        embedding = channels**0.5 * jnp.concatenate(looks + motion, -1)
        x = dropout(embedding, self.settings.dropout, dropout_keys, stream=0)

        def layer(task: str, x: Array) -> Array:
            return nn.Dense(getattr(self.classes, task), kernel_init=nn.initializers.zeros, name=task)(x)

        action = layer("action", x)
        if not self.classes.verb:
            return Prediction(None, None, action, embedding=embedding)
        verb, noun = layer("verb", x), layer("noun", x[:, : sum(part.shape[-1] for part in looks)])
        if self.pairs:
            verb_of, noun_of = np.array(self.pairs).T
            action += verb[:, verb_of] + noun[:, noun_of]
        return Prediction(verb, noun, action, embedding=embedding)


def standardised(head: Head, features: Mapping[str, Array]) -> dict[str, Array]:
    """Every vector less its kind's mean, and of length √K, so that one recipe suits any backbone's scale."""
    centre = {
        name: centred(head, x.astype(jnp.float32), name, head.settings.form) for name, x in features.items()
    }
    return {name: x.shape[-1] ** 0.5 * direction(x) for name, x in centre.items()}


def direction(x: Array, noise: Array | float = 0.0) -> Array:
    """x at length 1, or shorter if it is within the `noise`."""
    return x * lax.rsqrt(jnp.sum(x * x, -1, keepdims=True) + noise**2 + 1e-12)


def _length(x: Array) -> Array:
    return jnp.sqrt(jnp.sum(x * x, -1, keepdims=True) + 1e-12)
