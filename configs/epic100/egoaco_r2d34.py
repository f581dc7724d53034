"""EgoACO R2D-34 on EPIC-KITCHENS-100, by the paper's recipe.

egoaco --config epic100/egoaco_r2d34 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "epic100"
    return config
