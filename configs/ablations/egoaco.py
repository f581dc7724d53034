"""The ablations' full EgoACO, on Baradel's split of EPIC-KITCHENS-55 (Tables III and IV).

egoaco --config ablations/egoaco --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/egoaco_r2d34")
    config.data.update(train_split="baradel_train", validation_split="baradel_validation")
    return config
