"""LSTA and the scene context (Table III).

egoaco --config ablations/lsta_context --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/egoaco")
    config.model.object_descriptor = "none"
    return config
