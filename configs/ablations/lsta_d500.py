"""LSTA with 500 entries in its memory dictionary (Table II).

egoaco --config ablations/lsta_d500 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/lsta")
    config.model.memory_entries = 500
    return config
