"""Verbs and nouns without the action logits (section IV-C2).

egoaco --config ablations/no_bias_control --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/egoaco")
    config.model.bias_control = False
    return config
