"""Two-stream LSTA with cross-modal fusion (challenge report, sections 5 and 6.3).

egoaco --config epic55/two_stream_r2d34 --config.data.dir=DATASET --config.init_from=RGB_RUN,FLOW_RUN
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config, stage


def get_config() -> ConfigDict:
    config = load_config("epic55/lsta_r2d34")
    config.model.family = "two_stream"
    config.needs_init_from = "a run of epic55/lsta_r2d34 and one of epic55/flow_r2d34"
    config.stages = (
        stage(
            "fusion", ("head", "@branches"), 100, 1e-2, optimizer="adam", schedule="exponential", decay=0.99
        ),
    )
    return config
