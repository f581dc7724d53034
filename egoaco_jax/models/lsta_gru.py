"""LSTA-GRU: section 2 of the challenge report."""

from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from egoaco_jax.models.head import Head, register_family
from egoaco_jax.models.lsta import LSTA
from egoaco_jax.models.prediction import MultiHead, Prediction


@register_family("lsta_gru")
class LSTAGRU(Head):
    """CNN-LSTA's scores, averaged with those of two GRUs that read LSTA's output at each step."""

    @nn.compact
    def __call__(self, features: Mapping[str, Array], dropout_keys: Array | None = None) -> Prediction:
        classes, settings, planes = self.classes, self.settings, self.settings.memory_planes
        action, outputs = LSTA(settings, self.dictionary_size, name="lsta")(features["action"])
        final_states = [
            nn.RNN(nn.GRUCell(planes, name=f"gru{i}"), return_carry=True)(outputs)[0] for i in (1, 2)
        ]

        from_lsta = MultiHead(classes, settings, (planes,), name="classifier")
        from_grus = MultiHead(classes, settings, (2 * planes,), dropout_stream=1, name="gru_classifier")
        return (
            from_lsta([action.descriptor], dropout_keys)
            .averaged_with(from_grus([jnp.concatenate(final_states, axis=-1)], dropout_keys))
            .explained_by(action=action)
        )
