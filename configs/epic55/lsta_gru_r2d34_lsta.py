"""LSTA-GRU on ResNet-34, fine-tuning the GRUs and LSTA (challenge report, **).

egoaco --config epic55/lsta_gru_r2d34_lsta --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/lsta_gru_r2d34_conv5")
    config.stages[1].trains = ("head",)
    return config
