import json

import pytest

from egoaco_jax.config import config_to_json, default_config, load_config, shipped_configs
from egoaco_jax.config_checks import check_config
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.training import planning
from egoaco_jax.training.cost import view_macs
from egoaco_jax.training.planning import OFFICIAL, describe_without_data
from egoaco_jax.training.stages import plan_stages
from egoaco_jax.weights import flatten
from tests.helpers import tiny


def full_size(name):
    return describe_without_data(load_config(name))


def count(weights):
    return sum(value.size for name, value in weights.items() if name.startswith("params/"))


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped_configs())
def test_every_shipped_config_builds_at_full_size(name):
    description = full_size(name)
    check_config(description.config)
    plans = plan_stages(description, description.abstract_weights())
    assert [plan.steps.start for plan in plans[1:]] == [plan.steps.stop for plan in plans[:-1]]
    stored = json.loads(json.dumps(description.to_json()))
    assert Description.from_json(stored).build_model().head == description.build_model().head


@pytest.mark.parametrize(
    ("name", "in_use", "unused_classifier", "table_millions", "table_gmac"),
    [
        ("egoaco_r2d34", 73_686_460, 513 * 1000, 74.2, 117.77),
        ("egoaco_r2d50", 114_173_628, 2049 * 1000, 116.22, 154.37),
        ("egoaco_r2d101", 133_165_756, 2049 * 1000, 135.21, 228.92),
        ("egoaco_r2plus1d34", None, 513 * 400, 167.02, 643.56),
        ("lsta_r2d34", None, 513 * 1000, 44.28, 92.03),
    ],
)
def test_sizes_are_those_of_table_v(name, in_use, unused_classifier, table_millions, table_gmac):
    description = full_size(f"epic55/{name}")
    parameters = count(description.abstract_weights())
    assert in_use in (None, parameters)
    assert (parameters + unused_classifier) / 1e6 == pytest.approx(table_millions, rel=0.001)
    assert view_macs(description) / 1e9 == pytest.approx(table_gmac, rel=0.01)


@pytest.mark.parametrize(
    ("name", "trained"),
    [
        (
            "egoaco_r2d34",
            {"head", "rgb/conv5_x_action", "rgb/conv5_x_object", "rgb/conv5_x_context", "rgb/conv4_x"},
        ),
        ("lsta_gru_r2d50_gru", {"head/gru1", "head/gru2", "head/gru_classifier"}),
        ("lsta_gru_r2d34_lsta", {"head"}),
        ("lsta_gru_r2d34_conv5", {"head", "rgb/conv5_x_action/block2"}),
        ("two_stream_r2d34", {"head", "rgb/conv5_x_action", "flow/conv5_x_flow"}),
    ],
)
def test_the_last_stage_trains_what_the_papers_say(name, trained):
    description = full_size(f"epic55/{name}")
    weights = description.abstract_weights()
    expected = {key for key in weights if key.startswith(tuple(f"params/{part}/" for part in trained))}
    without_gradient = {"params/head/lsta/cell/choice_coupling"}
    assert plan_stages(description, weights)[-1].trainable == expected - without_gradient


@pytest.mark.parametrize("name", [name for name in shipped_configs() if name.startswith("ablations/")])
def test_an_ablation_keeps_the_recipe_and_the_data(name):
    ours, base = (config_to_json(load_config(each)) for each in (name, "ablations/egoaco"))
    for config in (ours, base):
        for stage in config["stages"]:
            del stage["losses"]
    changed = {key for key, value in flatten(ours).items() if value != flatten(base)[key]}
    assert {key[0:6] for key in changed} <= {"model/"}
    assert not changed & {"model/backbone", "model/formulation", "model/dropout", "model/memory_planes"}


def test_overrides_take_the_forms_that_people_type():
    overrides = [
        "stages.0.epochs=2.5",
        "stages[1].epochs=3",
        "stages.conv4.trains=head,conv3_x",
        "data.flip=False",
    ]
    config = load_config(
        "tiny", [*overrides, "data.train_scales=(1, 0.5)", "model.mean=1,2,3", "init_from=2024"]
    )
    assert [stage.epochs for stage in config.stages] == [2.5, 3, 1]
    assert config.stages[2].trains == ("head", "conv3_x")
    assert (config.data.flip, config.data.train_scales) == (False, (1, 0.5))
    assert (config.model.mean, config.init_from) == ((1, 2, 3), ("2024",))
    assert default_config().stages[0].epochs == 60


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.backbon=resnet50", "Did you mean backbone"),
        ("model.backbone=vgg", "choose from bn_inception.*resnet18"),
        ("batch_size=many", "expected a value like 4"),
        ("batch_size=0", "use 1 to"),
        ("model=3", "group of settings"),
        ("stages.7.epochs=1", "no setting '7'"),
        ("stages.0.losses=colour", "choose from verb"),
        ("stages.0.trains=conv9", "matches no weight"),
        ("model.dropout=nan", "use 0 to"),
        ("model.family=guide", "choose from egoaco, flow, guided"),
    ],
)
def test_a_bad_setting_is_named(egoaco, override, message):
    with pytest.raises(SystemExit, match=message):
        egoaco("plan", "--config", "tiny", f"--config.{override}", "--no-memory")


def test_an_unknown_config_lists_the_shipped_ones():
    with pytest.raises(UserError, match="epic55/egoaco_r2d34"):
        load_config("epic")


def test_a_newer_format_is_refused():
    with pytest.raises(UserError, match="upgrade"):
        Description.from_json(tiny().to_json() | {"format_version": 99})


@pytest.mark.slow
def test_plan_counts_the_papers_recipe(egoaco):
    out = egoaco("plan", "--config", "epic55/egoaco_r2d34", "--no-memory", "--weights")
    steps = -(-60 * OFFICIAL["epic55"][1]["train"] // 32)
    assert "73,686,460 parameters" in out and "head/lsta/cell/from_h/kernel" in out
    rows = [line.split() for line in out.splitlines()[-3:]]
    assert rows[0][2] == f"{steps:,}"
    # Counted on the PyTorch model: frozen layers cost no backward pass, and equal copies run once.
    assert [float(row[3]) for row in rows] == pytest.approx([257, 460, 570], rel=0.015)


@pytest.mark.slow
def test_plan_shows_that_micro_batches_save_memory(egoaco):
    def gigabytes(*flags):
        only_last = "--config.stages.0.epochs=0", "--config.stages.1.epochs=0"
        return float(
            egoaco("plan", "--config", "tiny", "--config.batch_size=1024", *only_last, *flags).split()[-1]
        )

    assert 0 < gigabytes("--config.run.micro_batches=8") < gigabytes() / 2


@pytest.mark.slow
def test_plan_counts_stored_features(monkeypatch, tmp_path):
    monkeypatch.setattr(planning, "_ASSUMED", ((10, 20, 50), 5000))
    settings = ["cached_views=12", "data.frames=8", "stages.1.epochs=0", "stages.2.epochs=0.5"]
    config = load_config("epic55/egoaco_r2d34", [*settings, "data.name=", f"run.feature_store={tmp_path}"])
    result = planning.plan(config, memory=False)
    assert [stage.stored_bytes for stage in result.stages] == [5000 * 12 * 8 * 7 * 7 * 512 * 4, 0]
    assert f"48.17 GB of disk, in {tmp_path}" in str(result)


def test_class_activation_mapping_with_a_narrow_memory_is_explained(egoaco):
    with pytest.raises(SystemExit, match=r"--config\.model\.memory_planes=32"):
        egoaco("plan", "--config", "tiny", "--config.model.pooling=cam")
    with pytest.raises(SystemExit, match="pooling is 'cam': choose from cap"):
        egoaco("plan", "--config", "laptop", "--config.model.pooling=cam")


@pytest.mark.parametrize("name", shipped_configs())
def test_only_the_recipes_for_users_videos_see_the_whole_frame_and_never_mirror_it(name):
    data, is_for_users = load_config(name).data, name in ("custom", "laptop")
    assert (data.whole_frame, not data.flip) == (is_for_users, is_for_users)
    assert data.test_scale == 1 or not is_for_users
