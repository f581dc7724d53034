"""The recipe for your own videos, on a GPU: the paper's model, in the form that learns from little data.

egoaco --config custom --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import default_config


def get_config() -> ConfigDict:
    config = default_config()
    config.model.formulation = "stable"
    # Users' classes may tell left from right, and their objects may lie anywhere in the picture.
    config.data.update(whole_frame=True, flip=False, train_scales=(1.0, 0.875), test_scale=1.0)
    config.batch_size = 16
    for each, epochs, learning_rate in zip(
        config.stages, (40.0, 20.0, 10.0), (1e-2, 1e-3, 1e-4), strict=True
    ):
        each.update(epochs=epochs, learning_rate=learning_rate)
    return config
