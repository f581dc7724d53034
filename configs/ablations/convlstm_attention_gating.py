"""LSTA without the coupling of Eq. 23 (Table I).

egoaco --config ablations/convlstm_attention_gating --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/lsta")
    config.model.coupling = False
    return config
