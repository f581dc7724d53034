"""HF-TSN on ResNet-50 (challenge report, section 6.2). The HF block is a reconstruction.

egoaco --config epic55/hf_tsn_r2d50 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config, stage


def get_config() -> ConfigDict:
    config = load_config("epic55/egoaco_r2d34")
    config.model.update(family="hf_tsn", backbone="resnet50")
    config.data.update(frames=16, test_offsets=(0.5,), ten_crop=True)
    config.stages = (stage("all", ("*",), 120, 1e-2, schedule="step", milestones=(50, 100)),)
    return config
