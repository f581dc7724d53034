"""The job's processes and their devices: how it was launched, joining it, and what it runs on."""

from egoaco_jax.cluster.hardware import hardware_in_words, has_accelerator, has_nvidia_driver
from egoaco_jax.cluster.joining import join_cluster
from egoaco_jax.cluster.launchers import is_one_of_several

__all__ = ["hardware_in_words", "has_accelerator", "has_nvidia_driver", "is_one_of_several", "join_cluster"]
