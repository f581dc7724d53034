"""The action loss alone; verbs and nouns are its marginals (Table IV).

egoaco --config ablations/action_loss --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/egoaco")
    for each in config.stages:
        each.losses = ("action",)
    return config
