"""The classifiers' weights as dictionaries (section IV-C4).

egoaco --config ablations/cam --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/egoaco")
    config.model.pooling = "cam"
    return config
