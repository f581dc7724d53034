"""EgoACO R(2+1)D-34 on EPIC-KITCHENS-100, by the paper's recipe.

egoaco --config epic100/egoaco_r2plus1d34 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/egoaco_r2plus1d34")
    config.data.name = "epic100"
    return config
