"""LSTA-GRU on ResNet-34, fine-tuning the GRUs, LSTA and conv5_3 (challenge report, ***).

egoaco --config epic55/lsta_gru_r2d34_conv5 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/lsta_r2d34")
    config.model.family = "lsta_gru"
    config.stages[1].update(name="fine_tune", trains=("head", "conv5_x*/block2"))
    return config
