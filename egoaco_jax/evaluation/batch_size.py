"""How many clips a device scores at once."""

import math

import jax
import numpy as np
from jax.experimental import multihost_utils

from egoaco_jax.description import Description

# Of memory, for each value of a view: 30 MB for an RGB frame of 224², a few times what a ResNet needs.
_BYTES_A_VALUE = 200
_CPU_BYTES = 4 << 30  # A CPU reports no limit, and gains nothing from larger batches.
_MOST_BYTES = 32 << 30


def clips_at_once(description: Description, devices: int = 1) -> int:
    """For each of so many devices like this host's, whatever the model was trained on.

    It is never more views than a device would train on, so validation fits wherever training does.
    """
    config, views = description.config, description.views
    values = sum(math.prod(shape) for shape in views.shapes(views.test_views).values())
    fitting = min(_MOST_BYTES, *map(_memory, jax.local_devices())) // (_BYTES_A_VALUE * values)
    trained = config.batch_size // (devices * config.run.micro_batches * views.test_views)
    return max(1, min(fitting, trained))


def global_batch_size(description: Description) -> int:
    """Over all devices. Every host must ask, and all get the answer of the one with least memory."""
    clips = clips_at_once(description, jax.device_count())
    if jax.process_count() > 1:
        clips = int(multihost_utils.process_allgather(np.int32(clips)).min())
    return clips * jax.device_count()


def _memory(device: jax.Device) -> int:
    return (device.memory_stats() or {}).get("bytes_limit", _CPU_BYTES)
