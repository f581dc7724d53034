"""The recipe for your own videos on a GPU: `laptop`, on a larger backbone.

egoaco --config custom --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("laptop")
    config.model.backbone = "dinov2_base"
    config.run.dtype = "auto"
    return config
