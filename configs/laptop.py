"""`custom`, sized to train on a hundred clips in minutes on two CPU cores.

egoaco --config laptop --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("custom")
    config.model.memory_planes = 64
    config.data.frames = 8
    config.update(batch_size=8, cached_views=12)
    config.stages = config.stages[:1]  # a hundred clips are too few to fine-tune the backbone on
    config.run.validate_every_epochs = 0.0
    return config
