"""EgoACO on a synthetic kitchen that it renders for itself. It needs no data, and takes minutes on a CPU.

egoaco --config demo
"""

from ml_collections import ConfigDict

from egoaco_jax.config import default_config, stage


def get_config() -> ConfigDict:
    config = default_config()
    config.model.update(backbone="resnet18", formulation="stable", memory_planes=32, dropout=0.4)
    config.data.update(synthetic_clips=960, frames=4, size=128, train_scales=(1.0,), test_scale=1.0)
    config.update(batch_size=16, cached_views=1)
    config.stages = (
        stage("head", ("head",), 12, 3e-3, optimizer="adam", weight_decay=0.0),
        stage("conv5", ("head", "@branches"), 0.15, 1e-3),
        stage("conv4", ("head", "@branches", "@trunk_top"), 0.05, 1e-4),
    )
    config.timeline.update(train=True, members=1)
    return config
