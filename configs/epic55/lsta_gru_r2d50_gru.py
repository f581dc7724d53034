"""LSTA-GRU on ResNet-50, fine-tuning the GRUs (challenge report, *).

egoaco --config epic55/lsta_gru_r2d50_gru --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/lsta_gru_r2d34_conv5")
    config.model.backbone = "resnet50"
    config.stages[1].trains = ("gru*",)
    return config
