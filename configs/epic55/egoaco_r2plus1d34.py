"""EgoACO R(2+1)D-34 on EPIC-KITCHENS-55 (Table V).

egoaco --config epic55/egoaco_r2plus1d34 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/egoaco_r2d34")
    config.model.backbone = "r2plus1d_34"
    config.data.size = 112  # the crops keep their shares of the short side: 128, 112, 96 and 84 of 128
    return config
