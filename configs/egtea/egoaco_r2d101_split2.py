"""EgoACO R2D-101 on split 2 of EGTEA Gaze+, fine-tuned from EPIC-KITCHENS (Table VI).

egoaco --config egtea/egoaco_r2d101_split2 --config.data.dir=DATASET --config.init_from=RUN
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("egtea/egoaco_r2d101_split1")
    config.data.update(train_split="train2", test_split="test2")
    return config
