"""Plain TSN on BN-Inception: HF-TSN's baseline.

egoaco --config epic55/tsn_bn_inception --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/hf_tsn_bn_inception")
    config.model.family = "tsn"
    return config
