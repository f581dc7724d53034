"""EgoACO for few labels. A hundred labels cannot teach attention where the hands are, so change shows it."""

import dataclasses
from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from egoaco_jax.errors import UserError
from egoaco_jax.models.cap import CAP, Pooled
from egoaco_jax.models.head import Head, register_family
from egoaco_jax.models.lsta import LSTA
from egoaco_jax.models.prediction import Prediction
from egoaco_jax.models.probe import SharedClassifier, direction, standardised
from egoaco_jax.models.settings import HeadSettings

_NOISE = 0.01  # in a cosine distance. Where nothing moves by more, salience alone decides.
_OF_OTHER_STEPS = 0.25  # A short clip repeats frames, and those take their prior from the steps that differ.


@dataclasses.dataclass(frozen=True)
class GuidedSettings(HeadSettings):
    guidance: float = 3.0  # attention starts in proportion to this power of the priors; 0 for no prior
    lsta_planes: int = 32  # LSTA reads the features through a projection to this many

    def __post_init__(self) -> None:
        if not (0 <= self.guidance <= 100 and 1 <= self.lsta_planes <= 16384):
            raise UserError("--config.model.guided takes a guidance of 0 to 100, and 1 to 16384 lsta_planes")


@register_family("guided")
class GuidedEgoACO(Head):
    """EgoACO's three descriptors from one set of features, with priors on their attention maps."""

    settings: GuidedSettings = GuidedSettings()

    @nn.compact
    def __call__(self, features: Mapping[str, Array], dropout_keys: Array | None = None) -> Prediction:
        settings, entries = self.settings, self.settings.entries(self.dictionary_size)
        inputs = standardised(self, features)
        x, raw = inputs.pop("action"), features["action"]
        stands_out, changes = (settings.guidance * jnp.log(of(raw) + _NOISE) for of in (salience, change))
        prior = stands_out + changes

        object_ = CAP(entries, normalised=True, name="object")(x, prior=prior)
        context = CAP(entries, normalised=True, name="context")(x, prior=stands_out)
        narrow = nn.Dense(settings.lsta_planes, name="narrow")(x)
        action, _ = LSTA(settings, self.dictionary_size, branch=None, name="lsta")(narrow, prior=prior)

        sequences = [_in_each_frame(object_, x), *inputs.values()]
        classifier = SharedClassifier(self.classes, settings, self.pairs, name="classifier")
        prediction = classifier(sequences, dropout_keys, context.descriptor, action.descriptor)
        return prediction.explained_by(object=object_, context=context, action=action)


def _cells(x: Array) -> Array:
    return direction(jnp.reshape(x, (*x.shape[:2], -1, x.shape[-1])).astype(jnp.float32))


def salience(x: Array) -> Array:
    """How unlike its frame's mean each cell of x [B, T, H, W, K] is. Walls and tables score lowest."""
    cells = _cells(x)
    return 1 - jnp.sum(cells * direction(cells.mean(2, keepdims=True)), -1).reshape(x.shape[:-1])


def change(x: Array) -> Array:
    """How new each cell of x [B, T, H, W, K] is to the frames beside it.

    It is compared with its best match anywhere in those, so a turn of the head changes little. The hands
    and what they hold change their looks, and score highest.
    """
    if x.shape[1] == 1:
        return jnp.zeros(x.shape[:-1])
    cells = _cells(x)
    unlike = 1 - jnp.einsum("btik,btjk->btij", cells[:, :-1], cells[:, 1:])
    to_next, to_last = unlike.min(-1), unlike.min(-2)
    own = (jnp.hstack([to_next, to_last[:, -1:]]) + jnp.hstack([to_next[:, :1], to_last])) / 2
    return (own + _OF_OTHER_STEPS * own.mean(1, keepdims=True)).reshape(x.shape[:-1])


def _in_each_frame(pooled: Pooled, x: Array) -> Array:
    """Eq. 10's terms [B, T, K], before they are summed over time."""
    return jnp.einsum("bthw,bthwk->btk", pooled.attention, x)
