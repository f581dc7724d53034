"""The context descriptor in place of the object descriptor (section IV-C2).

egoaco --config ablations/context_for_object --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/egoaco")
    config.model.object_descriptor = "context"
    return config
