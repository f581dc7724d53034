"""CNN-LSTA on a ResNet-50 that was trained on Kinetics (challenge report).

egoaco --config epic55/lsta_r2d50_kinetics --config.data.dir=DATASET --config.model.weights=FILE
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/lsta_r2d34")
    config.model.backbone = "resnet50_kinetics"
    return config
