"""A model too small to learn much, that tries out a machine or a dataset in seconds and downloads nothing.

egoaco --config tiny --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.model.update(
        backbone="resnet_tiny", weights="random", formulation="stable", memory_planes=8, memory_entries=4
    )
    config.data.update(frames=3, size=64)
    config.batch_size = 4
    for stage in config.stages:
        stage.epochs = 1.0
    return config
