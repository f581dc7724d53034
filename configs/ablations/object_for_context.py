"""The object descriptor in place of the context descriptor (section IV-C2).

egoaco --config ablations/object_for_context --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/egoaco")
    config.model.context_descriptor = "object"
    return config
