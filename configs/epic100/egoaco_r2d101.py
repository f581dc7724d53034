"""EgoACO R2D-101 on EPIC-KITCHENS-100, by the paper's recipe.

egoaco --config epic100/egoaco_r2d101 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic100/egoaco_r2d34")
    config.model.backbone = "resnet101"
    return config
