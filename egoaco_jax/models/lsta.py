"""Long Short-Term Attention: Eq. 24–30 of the EgoACO paper.

The attention (Eq. 24–26) never reads the memory, so it runs first for all frames, and the gates'
convolution of y is one batched call. Only the memory (Eq. 27–30) is left in the costly scan.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from flax.linen import sigmoid, tanh
from jax import Array
from jax.typing import DTypeLike

from egoaco_jax.models import gate_tangents
from egoaco_jax.models.cap import CAP, Dictionary, Pooled, attend, spatial_softmax
from egoaco_jax.models.layers import KAIMING, Conv, centred, gate_init, linear_init
from egoaco_jax.models.settings import HeadSettings
from egoaco_jax.ops import conv_by_patches


class State(NamedTuple):
    c: Array  # the memory [B, H, W, planes]
    h: Array  # the output o ⊙ tanh(c)


def _empty(inputs: Array, planes: int) -> State:
    """The state before the first of inputs [B, T, H, W, ...], on their devices and in float32 at least."""
    dtype = jnp.promote_types(inputs.dtype, jnp.float32)
    zeros = jnp.zeros_like(inputs, dtype, (len(inputs), *inputs.shape[2:4], planes))
    return State(zeros, zeros)


class ResidualCell(nn.Module):
    """The one-plane ConvLSTM of Eq. 25. Its output h is the residual r."""

    kaiming_init: bool

    @nn.compact
    def __call__(self, state: State, nu: Array) -> tuple[State, Array]:
        gates = Conv(4, gate_init(1, 1, self.kaiming_init), form=conv_by_patches, name="gates")
        i, f, candidate, o = jnp.split(gates(jnp.concatenate([nu, state.h], axis=-1)), 4, axis=-1)
        c = sigmoid(f) * state.c + sigmoid(i) * tanh(candidate)
        r = sigmoid(o) * tanh(c)
        return State(c, r), r


class LSTACell(nn.Module):
    """One step of the memory, from W_c ∗ y [B, H, W, 4M] (gates i, f, c, o) and the mean of y [B, K]."""

    settings: HeadSettings = HeadSettings()
    dtype: DTypeLike = jnp.float32  # of the convolutions; the memory stays in float32

    @nn.compact
    def __call__(self, state: State, from_y: Array, mean_y: Array) -> tuple[State, Array]:
        planes = self.settings.memory_planes
        init = gate_init(planes, planes, self.settings.form.kaiming_init)

        def convolved(name: str, x: Array, gates: int, use_bias: bool) -> Array:
            x = x.astype(self.dtype)
            self.sow("intermediates", f"{name}_input", x)  # for `gate_tangents`
            return Conv(gates * planes, init, use_bias=use_bias, name=name)(x)

        from_h = convolved("from_h", state.h, gates=4, use_bias=False)
        i, f, candidate, o = jnp.split(from_y + from_h, 4, axis=-1)  # Eq. 27
        c = sigmoid(f) * state.c + sigmoid(i) * tanh(candidate)  # Eq. 28
        if self.settings.output_gating:
            attended = self._memory_attention(c, mean_y) * c
            o += convolved("from_memory", attended, gates=1, use_bias=True)  # Eq. 30
        h = sigmoid(o) * tanh(c)
        return State(c, h), h.mean((1, 2))

    def _memory_attention(self, c: Array, mean_y: Array) -> Array:
        """Eq. 29: weights over space [B, H, W, 1] as printed, or over planes [B, 1, 1, M] as released."""
        settings, (_, height, width, planes) = self.settings, c.shape
        entries, channels = settings.entries(settings.memory_entries), mean_y.shape[-1]
        init = KAIMING if settings.form.kaiming_init else linear_init()
        a_mem = self.param("memory_entries", init, (planes, entries))
        scores = c.mean((1, 2)) @ a_mem

        if settings.form.spatial_memory_attention:
            a = jnp.take(a_mem.T, scores.argmax(-1), 0)
            if settings.coupling:
                a += height * width * mean_y @ self.param("coupling", init, (channels, planes))  # Eq. 23
            return spatial_softmax(jnp.einsum("bhwm,bm->bhw", c, a))[..., None]
        if settings.coupling:
            scores += mean_y @ self.param("choice_coupling", init, (channels, entries))
        return jnp.take(a_mem.T, scores.argmax(-1), 0)[:, None, None]


def over_time(cell: type[nn.Module]) -> Any:
    """The cell for inputs and outputs [B, T, ...], with the same weights at every step."""
    return nn.scan(
        cell,
        variable_broadcast="params",
        variable_axes={"intermediates": 1},
        split_rngs={"params": False},
        in_axes=1,
        out_axes=1,
    )


class LSTA(nn.Module):
    """Encodes features x [B, T, H, W, K] as the action descriptor [B, M], and each step's mean output.

    Without `recurrent_attention` and `output_gating` it is a plain ConvLSTM. `gate_bias` [B, T, H, W, 4M]
    is added to the gates before their nonlinearities, and `prior` [B, T, H, W] to the attention's logits.
    """

    settings: HeadSettings = HeadSettings()
    dictionary_size: int = 1000
    branch: str | None = "action"  # whose mean feature to subtract, if x is a backbone's

    @nn.compact
    def __call__(
        self,
        x: Array,
        dictionary: Dictionary | None = None,
        gate_bias: Array | float = 0.0,
        prior: Array | float = 0.0,
    ) -> tuple[Pooled, Array]:
        settings, form, planes = self.settings, self.settings.form, self.settings.memory_planes
        y, attention, entry = centred(self, x, self.branch, form) if self.branch else x, None, None
        if settings.recurrent_attention:
            entries = settings.entries(self.dictionary_size)
            cap = CAP(entries, normalised=form.normalised_attention, name="cap")
            residual = over_time(ResidualCell)(form.kaiming_init, name="residual")
            nu, entry = cap.activation_map(x, dictionary)  # Eq. 24
            _, r = residual(_empty(nu, 1), nu[..., None])  # Eq. 25
            attention = spatial_softmax(nu + r[..., 0] + prior)
            y = attend(y, attention, form.normalised_attention)  # Eq. 26

        gates = 3 if settings.output_gating else 4  # Eq. 30's output gate does not read y
        init = gate_init(x.shape[-1], planes, form.kaiming_init)
        from_y = Conv(gates * planes, init, name="from_y")(y.astype(x.dtype))
        from_y = jnp.pad(from_y, [(0, 0)] * 4 + [(0, (4 - gates) * planes)]) + gate_bias
        cell = over_time(LSTACell)(settings, x.dtype, name="cell")
        mean_y = y.mean((2, 3), dtype=from_y.dtype)
        last, outputs = gate_tangents.call(cell, _empty(from_y, planes), from_y, mean_y)  # Eq. 27–30
        pool = jnp.sum if form.sums_descriptors else jnp.mean
        return Pooled(pool(last.c, axis=(1, 2)), attention, entry), outputs  # Eq. 18
