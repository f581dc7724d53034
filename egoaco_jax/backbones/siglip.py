"""SigLIP's vision tower (Zhai et al., 2023). Its summary is the vector that it aligns with text."""

import numpy as np

from egoaco_jax.backbones.backbone import (
    PLUS_MINUS_ONE,
    Backbone,
    Block,
    Published,
    StateDict,
    register_backbone,
)
from egoaco_jax.backbones.transformer import AttentionPool, Design, transformer_stages
from egoaco_jax.backbones.transformer_weights import Names, as_grid, as_kernel, read_unit

_LAYER = "encoder.layers.{}."
_NAMES: Names = {
    "patches": "embeddings.patch_embedding",
    "attention_norm": _LAYER + "layer_norm1",
    "qkv": tuple(_LAYER + f"self_attn.{part}_proj" for part in "qkv"),
    "merge": _LAYER + "self_attn.out_proj",
    "mlp_norm": _LAYER + "layer_norm2",
    "widen": _LAYER + "mlp.fc1",
    "narrow": _LAYER + "mlp.fc2",
    "final_norm": "post_layernorm",
}
_POOL_NAMES: Names = {
    "merge": "head.attention.out_proj",
    "mlp_norm": "head.layernorm",
    "widen": "head.mlp.fc1",
    "narrow": "head.mlp.fc2",
}


def _read(state: StateDict, label: str, path: tuple[str, ...]) -> np.ndarray:
    if path == ("positions",):
        return as_grid(state["embeddings.position_embedding.weight"])
    if path == ("probe",):
        return state["head.probe"].ravel()
    if path[0] in ("query", "kv"):
        qkv = state[f"head.attention.in_proj_{'bias' if path[1] == 'bias' else 'weight'}"]
        return as_kernel(qkv[: len(qkv) // 3] if path[0] == "query" else qkv[len(qkv) // 3 :])
    return read_unit(_POOL_NAMES if label == "head" else _NAMES, state, label, path)


def siglip(width: int, depth: int, heads: int, source: str = "", positions: int = 14) -> Backbone:
    design = Design(width, depth, heads, 16, positions, tanh_gelu=True)
    stages = transformer_stages(design, Block(AttentionPool, {"design": design}, False, "head"))
    published = Published(_read, source, renamings=((r"^vision_model\.", ""),), unused=("text_model.",))
    return Backbone(stages, copied=0, preprocessing=PLUS_MINUS_ONE, published=published)


register_backbone("siglip_base", siglip(768, 12, 12, "google/siglip-base-patch16-224"))
