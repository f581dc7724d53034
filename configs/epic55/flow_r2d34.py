"""The flow stream: verbs first, then all three tasks with attention (challenge report, section 6.3).

egoaco --config epic55/flow_r2d34 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from egoaco_jax.config import load_config, stage


def get_config() -> ConfigDict:
    config = load_config("epic55/lsta_r2d34")
    config.model.family = "flow"
    config.data.frames = 5
    halving = {"schedule": "step", "decay": 0.5}
    verbs_alone = {"losses": ("verb",), "model": {"flow_attention": False}}
    config.stages = (
        stage(
            "verbs",
            ("flow", "flow_verbs"),
            700,
            1e-2,
            milestones=(75, 150, 250, 500),
            **halving,
            **verbs_alone,
        ),
        stage("actions", ("*",), 500, 1e-2, milestones=(50, 100), **halving),
    )
    return config
