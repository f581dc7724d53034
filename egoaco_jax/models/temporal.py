"""The temporal head: from a clip model's descriptor at each step of a video to what happens there."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from egoaco_jax.models.layers import Linear, linear_init
from egoaco_jax.ops.products import exact_product
from egoaco_jax.vocabulary import Vocabulary

TEMPORAL = "temporal"  # its name among a model's weights
_INPUT_DROPOUT, _DROPOUT = 0.3, 0.3
_NOUN_WEIGHT = 0.3  # Nouns are less sure than verbs, and must not move the boundaries that those give.


@dataclasses.dataclass(frozen=True)
class TemporalSettings:
    step_seconds: float
    inputs: int  # a descriptor's length
    planes: int
    layers: int
    members: int  # networks whose answers are averaged
    switch_cost: float  # what the decoder pays for a change of label, in log probability

    def __post_init__(self) -> None:
        sizes_fit = min(self.inputs, self.planes, self.members) >= 1 and 1 <= self.layers <= 12
        if not (sizes_fit and 0.01 <= self.step_seconds <= 60 and 0 <= self.switch_cost < np.inf):
            raise ValueError(f"no temporal head has {self}")

    @property
    def reach(self) -> int:
        """How many steps before and after it a step's answer depends on."""
        return 2**self.layers - 1

    def learn_nouns(self, vocabulary: Vocabulary) -> list[bool]:
        """For each network. One that learns nouns too finds worse boundaries, so others name the verbs."""
        return [False] * self.members + [True] * (self.members if vocabulary.nouns else 0)


class StepLogits(NamedTuple):
    kind: Array  # [B, T, 1 + verbs], or 1 + single labels. The first is background.
    noun: Array | None  # [B, T, nouns]


class Member(nn.Module):
    """Residual convolutions over time, each dilated twice as far as the last, as in one stage of MS-TCN."""

    settings: TemporalSettings
    vocabulary: Vocabulary

    @nn.compact
    def __call__(self, x: Array, is_real: Array, dropout_key: Array | None = None) -> StepLogits:
        """x is [B, T, inputs]. `is_real` [B, T] is False beyond a video's ends."""
        planes, steps, real = self.settings.planes, x.shape[1], is_real[..., None]

        def dense(name: str, size: int, x: Array) -> Array:
            layer = Linear(x.shape[-1], size, linear_init(), exact_product, name=name)
            return layer(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], size)

        def dropped(x: Array, rate: float, stream: int, shape: tuple[int, ...]) -> Array:
            if dropout_key is None:
                return x
            drawn = _random_bytes(jax.random.fold_in(dropout_key, stream), shape)
            return x * (drawn >= 256 * rate) / (1 - rate)

        x = dropped(x, _INPUT_DROPOUT, 0, (len(x), 1, x.shape[-1]))
        y = dense("narrow", planes, x) * real
        for layer in range(self.settings.layers):
            # As a product, whose gradient is many times quicker on a CPU than a dilated convolution's.
            padded = jnp.pad(y, ((0, 0), (2**layer, 2**layer), (0, 0)))
            taps = jnp.concatenate([padded[:, :steps], y, padded[:, -steps:]], -1)
            change = dense(f"mix{layer}", planes, nn.relu(dense(f"taps{layer}", planes, taps)))
            y = (y + dropped(change, _DROPOUT, 1 + layer, change.shape)) * real
        kinds, nouns = 1 + len(self.vocabulary.labels or self.vocabulary.verbs), len(self.vocabulary.nouns)
        return StepLogits(dense("kind", kinds, y), dense("noun", nouns, y) if nouns else None)


class TemporalHead(nn.Module):
    settings: TemporalSettings
    vocabulary: Vocabulary

    @nn.compact
    def __call__(self, descriptors: Array, is_real: Array) -> tuple[Array, Array]:
        """The decoder's scores and the probabilities, both [B, T, 1 + actions] with background first."""
        mean, scale = (
            self.variable("batch_stats", name, jnp.zeros, descriptors.shape[-1:]).value
            for name in ("mean", "scale")
        )
        settings, vocabulary = self.settings, self.vocabulary
        count = len(settings.learn_nouns(vocabulary))
        members = nn.vmap(Member, {"params": 0}, {"params": True}, in_axes=None, axis_size=count)
        logits = members(settings, vocabulary, name="members")((descriptors - mean) * scale, is_real)
        kind = _consensus(logits.kind[: settings.members])
        if logits.noun is None:
            return kind, jnp.exp(kind)
        noun = _consensus(logits.noun[settings.members :])
        verb_of, noun_of = np.array(vocabulary.pairs).T
        by_pair = jnp.moveaxis(noun[..., noun_of], -1, 0)
        # Only pairs that exist compete, so a verb is worth what it is with its best noun.
        behind = by_pair - jax.ops.segment_max(by_pair, verb_of, len(vocabulary.verbs))[verb_of]
        verb, background = kind[..., 1 + verb_of], kind[..., :1]
        scores = jnp.concatenate([background, verb + _NOUN_WEIGHT * jnp.moveaxis(behind, 0, -1)], -1)
        return scores, jnp.exp(jnp.concatenate([background, verb + noun[..., noun_of]], -1))


def _consensus(logits: Array) -> Array:
    return nn.log_softmax(logits.mean(0))


def _random_bytes(key: Array, shape: tuple[int, ...]) -> Array:
    """Four from each word, where JAX would draw a word for each."""
    words = jax.random.bits(key, (*shape[:-1], -(-shape[-1] // 4)), jnp.uint32)
    return jnp.concatenate([words >> shift & 255 for shift in (0, 8, 16, 24)], -1)[..., : shape[-1]]
