"""Plain TSN on ResNet-50: HF-TSN's baseline.

egoaco --config epic55/tsn_r2d50 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/hf_tsn_r2d50")
    config.model.family = "tsn"
    return config
