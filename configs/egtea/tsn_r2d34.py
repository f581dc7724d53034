"""TSN on ResNet-34, on split 1 of EGTEA Gaze+ (Table VI), by the challenge report's TSN recipe.

egoaco --config egtea/tsn_r2d34 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("epic55/tsn_r2d50")
    config.model.backbone = "resnet34"
    config.data.update(name="egtea", train_split="train1", test_split="test1")
    return config
