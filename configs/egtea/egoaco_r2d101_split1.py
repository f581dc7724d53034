"""EgoACO R2D-101 on split 1 of EGTEA Gaze+, fine-tuned from EPIC-KITCHENS (Table VI).

egoaco --config egtea/egoaco_r2d101_split1 --config.data.dir=DATASET --config.init_from=RUN
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/egoaco_r2d101")
    config.needs_init_from = "a run of epic55/egoaco_r2d101"
    config.data.update(name="egtea", train_split="train1", test_split="test1")
    return config
