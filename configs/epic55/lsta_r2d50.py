"""CNN-LSTA on ResNet-50 (challenge report).

egoaco --config epic55/lsta_r2d50 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/lsta_r2d34")
    config.model.backbone = "resnet50"
    return config
