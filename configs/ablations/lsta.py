"""CNN-LSTA: the action branch alone (Tables I to III).

egoaco --config ablations/lsta --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/egoaco")
    config.model.update(object_descriptor="none", context_descriptor="none")
    return config
