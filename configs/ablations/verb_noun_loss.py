"""Verb and noun losses alone; actions are their product (Table IV).

egoaco --config ablations/verb_noun_loss --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/egoaco")
    for each in config.stages:
        each.losses = ("verb", "noun")
    return config
