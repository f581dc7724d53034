"""V-JEPA 2's encoder (Assran et al., 2025), on one tubelet of two frames for each time step."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from egoaco_jax.backbones.backbone import Backbone, Published, register_backbone
from egoaco_jax.backbones.transformer import Design, transformer_stages
from egoaco_jax.backbones.transformer_weights import Names, read_unit

_LAYER = "encoder.layer.{}."
_NAMES: Names = {
    "patches": "encoder.embeddings.patch_embeddings.proj",
    "attention_norm": _LAYER + "norm1",
    "qkv": tuple(_LAYER + f"attention.{part}" for part in ("query", "key", "value")),
    "merge": _LAYER + "attention.proj",
    "mlp_norm": _LAYER + "norm2",
    "widen": _LAYER + "mlp.fc1",
    "narrow": _LAYER + "mlp.fc2",
    "final_norm": "encoder.layernorm",
}


def _rotate(x: Array, rows: int, columns: int) -> Array:
    """A third of each head turns with the time, which is 0 here, one with the row and one with the column.

    The two values of a pair get different frequencies. That is no true rotation, but the weights learned it.
    """
    pairs = x.shape[-1] // 6
    frequencies = np.tile(10000.0 ** -(np.arange(pairs) / pairs), 2)
    places = np.indices((1, rows, columns)).reshape(3, -1).T
    angles = (places[..., None] * frequencies).reshape(rows * columns, 1, -1)
    angles = np.pad(angles, ((0, 0), (0, 0), (0, x.shape[-1] - 6 * pairs)))
    turned = jnp.stack([-x[..., 1::2], x[..., ::2]], axis=-1).reshape(x.shape)
    exact = jnp.promote_types(x.dtype, jnp.float32)
    return (x * np.cos(angles).astype(exact) + turned * np.sin(angles).astype(exact)).astype(x.dtype)


def vjepa2(width: int, depth: int, heads: int, source: str = "") -> Backbone:
    stages = transformer_stages(Design(width, depth, heads, 16, rotate=_rotate))
    read, renamings = functools.partial(read_unit, _NAMES), ((r"^vjepa2\.", ""),)
    published = Published(read, source, renamings, saw_video=True, unused=("predictor.",))
    return Backbone(stages, copied=0, published=published, snippet=2)


register_backbone("vjepa2_large", vjepa2(1024, 24, 16, "facebook/vjepa2-vitl-fpc64-256"))
