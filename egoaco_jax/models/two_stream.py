"""The flow stream, and its cross-modal fusion with LSTA: section 5 of the challenge report."""

import dataclasses
from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from egoaco_jax.models.cap import CAP, Pooled, attend
from egoaco_jax.models.head import Head, register_family
from egoaco_jax.models.layers import Conv, Linear, centred, dropout
from egoaco_jax.models.lsta import LSTA
from egoaco_jax.models.prediction import MultiHead, Prediction, as_dictionary
from egoaco_jax.models.settings import Classes, HeadSettings


def _verb_layer(x: Array, classes: Classes) -> Linear:
    """Learns verbs, or single labels, in the flow stream's first stage, and then directs its attention."""
    return Linear(
        x.shape[-1], classes.verb or classes.action, nn.initializers.normal(0.001), name="flow_verbs"
    )


def _pool_by_verb(x: Array, verbs: Linear, settings: HeadSettings) -> Pooled:
    """Ego-RNN's attention: the softmax of the top class's activation map."""
    return CAP(normalised=settings.form.normalised_attention)(x, as_dictionary(verbs))


@register_family("flow")
class FlowStream(Head):
    @classmethod
    def branches(cls, settings: HeadSettings) -> dict[str, tuple[str, ...]]:
        return {"flow": ("flow",)}

    @nn.compact
    def __call__(self, features: Mapping[str, Array], dropout_keys: Array | None = None) -> Prediction:
        x, settings = features["flow"], self.settings
        verbs = _verb_layer(x, self.classes)
        classifier = MultiHead(self.classes, settings, x.shape[-1:], name="flow_classifier")
        if settings.flow_attention:
            flow = _pool_by_verb(x, verbs, settings)
            descriptor = centred(self, flow.descriptor / x.shape[1], "flow", settings.form)
            return classifier([descriptor], dropout_keys).explained_by(flow=flow)
        mean = centred(self, x.mean((1, 2, 3), dtype=jnp.float32), "flow", settings.form)
        logits = verbs(dropout(mean, settings.dropout, dropout_keys, stream=1))
        return classifier([mean], dropout_keys).with_logits(
            {"verb" if self.classes.verb else "action": logits}
        )


@register_family("two_stream")
class TwoStream(Head):
    """LSTA on appearance and a ConvLSTM on motion, each with the other's features as a bias on its gates.

    The fusion kernels start at zero, so a trained appearance stream starts out unchanged.
    """

    @classmethod
    def branches(cls, settings: HeadSettings) -> dict[str, tuple[str, ...]]:
        return {"rgb": ("action",), "flow": ("flow",)}

    @nn.compact
    def __call__(self, features: Mapping[str, Array], dropout_keys: Array | None = None) -> Prediction:
        classes, settings, planes = self.classes, self.settings, self.settings.memory_planes
        rgb, flow = features["action"], features["flow"]
        from_flow = Conv(4 * planes, nn.initializers.zeros, (3, 3), use_bias=False, name="flow_to_rgb")(flow)
        from_rgb = Conv(4 * planes, nn.initializers.zeros, (3, 3, 3), use_bias=False, name="rgb_to_flow")(rgb)

        action, _ = LSTA(settings, self.dictionary_size, name="lsta")(rgb, gate_bias=from_flow)
        appearance = MultiHead(classes, settings, (planes,), name="classifier")

        attended = _pool_by_verb(flow, _verb_layer(flow, classes), settings)
        assert attended.attention is not None
        y = attend(flow, attended.attention, settings.form.normalised_attention)
        plain = dataclasses.replace(settings, recurrent_attention=False, output_gating=False)
        memory, _ = LSTA(plain, branch="flow", name="convlstm")(y.astype(flow.dtype), gate_bias=from_rgb)
        motion = MultiHead(classes, settings, (planes,), dropout_stream=1, name="motion_classifier")

        return (
            appearance([action.descriptor], dropout_keys)
            .averaged_with(motion([memory.descriptor], dropout_keys))
            .explained_by(action=action, flow=attended)
        )
