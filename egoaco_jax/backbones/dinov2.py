"""DINOv2 (Oquab et al., 2024), without registers. Its summary is the class token."""

import numpy as np

from egoaco_jax.backbones.backbone import Backbone, Published, StateDict, register_backbone
from egoaco_jax.backbones.transformer import Design, transformer_stages
from egoaco_jax.backbones.transformer_weights import Names, as_grid, read_unit

_LAYER = "encoder.layer.{}."
_NAMES: Names = {
    "patches": "embeddings.patch_embeddings.projection",
    "attention_norm": _LAYER + "norm1",
    "qkv": tuple(_LAYER + f"attention.attention.{part}" for part in ("query", "key", "value")),
    "merge": _LAYER + "attention.output.dense",
    "merge_gain": _LAYER + "layer_scale1.lambda1",
    "mlp_norm": _LAYER + "norm2",
    "widen": _LAYER + "mlp.fc1",
    "narrow": _LAYER + "mlp.fc2",
    "mlp_gain": _LAYER + "layer_scale2.lambda1",
    "final_norm": "layernorm",
}


def _read(state: StateDict, label: str, path: tuple[str, ...]) -> np.ndarray:
    if path == ("positions",):
        return as_grid(state["embeddings.position_embeddings"][0, 1:])
    if path == ("class_token",):  # its position never changes, so the two are one weight
        return state["embeddings.cls_token"][0, 0] + state["embeddings.position_embeddings"][0, 0]
    return read_unit(_NAMES, state, label, path)


def dinov2(width: int, depth: int, heads: int, source: str = "", positions: int = 37) -> Backbone:
    design = Design(width, depth, heads, 14, positions, class_token=True, layer_scale=True)
    published = Published(
        _read, source, renamings=((r"^dinov2\.", ""),), foreign=("embeddings.register_tokens",)
    )
    return Backbone(transformer_stages(design), copied=0, published=published)


register_backbone("dinov2_small", dinov2(384, 12, 6, "facebook/dinov2-small"))
register_backbone("dinov2_base", dinov2(768, 12, 12, "facebook/dinov2-base"))
