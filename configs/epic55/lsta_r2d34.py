"""CNN-LSTA on ResNet-34 (challenge report, section 6.1).

egoaco --config epic55/lsta_r2d34 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config, stage


def get_config() -> ConfigDict:
    config = load_config("epic55/egoaco_r2d34")
    config.model.update(object_descriptor="none", context_descriptor="none", dropout=0.7)
    config.data.update(temporal_jitter=False, test_offsets=(0.5,), ten_crop=True)
    config.stages = (
        stage("head", ("head",), 200, 1e-3, optimizer="adam", schedule="step", milestones=(25, 75, 150)),
        stage(
            "conv5", ("head", "@branches"), 150, 1e-4, optimizer="adam", schedule="step", milestones=(25, 75)
        ),
    )
    return config
