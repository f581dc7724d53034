"""EgoACO R2D-34 on EPIC-KITCHENS-55 (Table V).

egoaco --config epic55/egoaco_r2d34 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.data.name = "epic55"
    return config
