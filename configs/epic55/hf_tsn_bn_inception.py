"""HF-TSN on BN-Inception (challenge report). The HF block is a reconstruction.

egoaco --config epic55/hf_tsn_bn_inception --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/hf_tsn_r2d50")
    config.model.backbone = "bn_inception"
    return config
