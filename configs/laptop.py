"""The recipe for your own videos on a CPU: EgoACO for few labels, on DINOv2-S's stored features.

egoaco --config laptop --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import default_config, stage


def get_config() -> ConfigDict:
    config = default_config()
    config.model.update(family="guided", backbone="dinov2_small", formulation="stable", grid_pooling=2)
    config.model.update(dictionary_size=8, memory_planes=16, memory_entries=4)
    # Users' classes may tell left from right, and their objects may lie anywhere in the picture.
    config.data.update(whole_frame=True, flip=False, train_scales=(1.0,), test_scale=1.0)
    # Every view is then drawn from 16 frames of its clip, which pass through the backbone once.
    config.data.update(frames=8, jitter_among_test_frames=True)
    config.update(batch_size=16, cached_views=64)
    config.stages = (
        stage("head", ("head",), 30, 2e-3, optimizer="adam", weight_decay=0.0),
        # For thousands of clips and a GPU, give this some epochs.
        stage("top", ("head", "@branches", "@trunk_top"), 0, 2e-5, optimizer="adam", weight_decay=0.0),
    )
    config.timeline.train = True
    config.run.dtype = "fast"
    config.run.validate_every_epochs = 0.0
    return config
