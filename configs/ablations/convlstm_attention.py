"""ConvLSTM with recurrent attention (Table I).

egoaco --config ablations/convlstm_attention --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("ablations/lsta")
    config.model.update(output_gating=False, coupling=False)
    return config
