"""LSTA and the active object (Table III).

egoaco --config ablations/lsta_object --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/egoaco")
    config.model.context_descriptor = "none"
    return config
