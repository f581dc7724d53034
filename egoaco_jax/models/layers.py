"""Small layers and initialisers that the heads share."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.nn.initializers import Initializer

from egoaco_jax.models.settings import Formulation
from egoaco_jax.ops import conv

MEAN_SUFFIX = "_feature_mean"


def linear_init(fan_in_axis: int = -2) -> Initializer:
    """PyTorch's default for a linear layer: uniform within ±1/√fan_in."""
    return nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform", fan_in_axis, -3 - fan_in_axis)


KAIMING = nn.initializers.variance_scaling(2, "fan_in", "normal")


def gate_init(inputs: int, planes: int, kaiming: bool) -> Initializer:
    """Kaiming or Xavier for one gate's 3×3 convolution, however many gates share a kernel."""
    return nn.initializers.normal((2 / (9 * (inputs if kaiming else inputs + planes))) ** 0.5)


class Conv(nn.Module):
    """A size-keeping convolution in its input's dtype, with a float32 result."""

    features: int
    kernel_init: Initializer
    window: tuple[int, ...] = (3, 3)
    use_bias: bool = True
    form: Callable[[Array, Array], Array] = conv

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (*self.window, x.shape[-1], self.features))
        images = x.reshape(-1, *x.shape[-len(self.window) - 1 :])
        y = self.form(images, kernel).reshape(*x.shape[:-1], -1)
        y = y.astype(jnp.promote_types(kernel.dtype, jnp.float32))
        return y + self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else y


class Linear(nn.Module):
    """A dense layer whose weights can be read before it runs, as class activation mapping needs."""

    inputs: int
    outputs: int
    kernel_init: Initializer
    form: Callable[[Array, Array], Array] = jnp.matmul

    def setup(self) -> None:
        self.kernel = self.param("kernel", self.kernel_init, (self.inputs, self.outputs))
        self.bias = self.param("bias", nn.initializers.zeros, (self.outputs,))

    def __call__(self, x: Array) -> Array:
        return self.form(x, self.kernel) + self.bias


def centred(module: nn.Module, x: Array, branch: str, form: Formulation) -> Array:
    """x [..., K] less its branch's mean feature, which `module` stores and training measures at the start."""
    if not form.centred_features:
        return x
    return x - module.variable("batch_stats", f"{branch}{MEAN_SUFFIX}", jnp.zeros, x.shape[-1:]).value


def dropout(x: Array, rate: float, keys: Array | None, stream: int) -> Array:
    """Dropout on x [B, F] with one key a clip, so that masks do not depend on how a batch is divided."""
    if keys is None or rate == 0:
        return x
    keep = jax.vmap(lambda key: jax.random.bernoulli(jax.random.fold_in(key, stream), 1 - rate, x.shape[1:]))
    return jnp.where(keep(keys), x / (1 - rate), 0)
