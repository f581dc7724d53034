"""What each switch, block and fusion direction changes, and what it leaves alone."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from egoaco_jax.models import CAP, LSTA, Classes, EgoACO, HeadSettings, HFBlock, Prediction, TwoStream
from egoaco_jax.vocabulary import PAIR_TASKS, Vocabulary
from egoaco_jax.weights import flatten, nest
from tests.helpers import VOCABULARY, random_inputs, random_like, tiny

CLASSES = Classes(3, 2, 4)
rng = np.random.default_rng(0)
FEATURES = {name: rng.random((2, 3, 3, 3, 6), np.float32) for name in ("action", "object", "context", "flow")}


def settings(**changes):
    return HeadSettings(**{"formulation": "stable", "memory_planes": 6, "memory_entries": 5} | changes)


def head(kind=EgoACO, **changes):
    module = kind(CLASSES, settings(**changes), dictionary_size=7)
    return module, random_like(flatten(jax.eval_shape(module.init, jax.random.key(0), FEATURES)))


def run(module, weights, features=FEATURES, keys=None):
    return jax.jit(module.apply)(nest(weights), features, keys)


def shapes(**changes):
    return {name: value.shape for name, value in flatten(nest(head(**changes)[1])["params"]).items()}


DICTIONARIES = ("object/", "context/", "lsta/cap/")


@pytest.mark.parametrize(
    ("changes", "touched"),
    [
        ({"recurrent_attention": False}, ("lsta/cap/", "lsta/residual/")),
        (
            {"output_gating": False},
            ("lsta/from_y/", "lsta/cell/from_memory/", "lsta/cell/memory", "lsta/cell/choice"),
        ),
        ({"coupling": False}, ("lsta/cell/choice_coupling",)),
        ({"memory_entries": 9}, ("lsta/cell/memory_entries", "lsta/cell/choice_coupling")),
        ({"context_descriptor": "none"}, ("context/", "classifier/action/kernel")),
        ({"object_descriptor": "none"}, ("object/", "classifier/action/kernel")),
        ({"object_descriptor": "context"}, ("object/",)),
        ({"context_descriptor": "object"}, ("context/",)),
        ({"bias_control": False}, ("classifier/action_to_",)),
        (
            {"pooling": "attentional"},
            (*DICTIONARIES, "lsta/cell/memory_entries", "lsta/cell/choice_coupling"),
        ),
        ({"pooling": "cam"}, DICTIONARIES),
    ],
)
def test_an_ablation_changes_its_own_weights_and_no_others(changes, touched):
    full, ablated = shapes(), shapes(**changes)
    changed = {name for name in full.keys() | ablated.keys() if full.get(name) != ablated.get(name)}
    assert changed == {name for name in full if name.startswith(touched)}


@pytest.mark.parametrize(
    ("changes", "reads"),
    [
        ({}, {"verb": "a", "noun": "o", "action": "aco"}),
        ({"object_descriptor": "none"}, {"verb": "a", "noun": "a", "action": "ac"}),
        ({"context_descriptor": "none"}, {"verb": "a", "noun": "o", "action": "ao"}),
        ({"object_descriptor": "context"}, {"verb": "a", "noun": "c", "action": "ac"}),
        ({"context_descriptor": "object"}, {"verb": "a", "noun": "o", "action": "ao"}),
        ({"bias_control": True}, {"verb": "aco", "noun": "aco", "action": "aco"}),
    ],
)
def test_each_prediction_reads_the_branches_that_the_paper_gives_it(changes, reads):
    module, weights = head(**{"bias_control": False} | changes)
    before, found = run(module, weights), dict.fromkeys(PAIR_TASKS, "")
    for branch in ("action", "context", "object"):
        after = run(module, weights, FEATURES | {branch: 1 - FEATURES[branch]})
        for task in PAIR_TASKS:
            found[task] += branch[0] * (not np.array_equal(getattr(before, task), getattr(after, task)))
    assert found == reads


def test_coupling_sways_only_the_choice_of_memory_entry():
    module, weights = head()
    uncoupled, name = run(head(coupling=False)[0], weights), "params/lsta/cell/choice_coupling"
    np.testing.assert_allclose(
        run(module, weights | {name: 0 * weights[name]}).verb, uncoupled.verb, atol=1e-6
    )
    assert not np.allclose(
        run(module, weights | {name: -100 * weights[name]}).verb, uncoupled.verb, atol=1e-6
    )


def test_cam_attends_with_the_classifiers_weights():
    module, weights = head(pooling="cam", formulation="released")
    out = run(module, weights)
    for branch, layer, rows in (("object", "noun", 0), ("context", "action", 6), ("action", "verb", 0)):
        kernel, bias = (weights[f"params/classifier/{layer}/{leaf}"] for leaf in ("kernel", "bias"))
        maps = FEATURES[branch] @ kernel[rows : rows + 6] + bias
        scope = (1, 2, 3) if branch == "object" else (2, 3)
        top = maps.mean(scope, keepdims=True).argmax(-1)
        assert (out.entries[branch] == top[:, :, 0, 0]).all()
        if branch != "action":
            chosen = np.take_along_axis(maps, top[..., None], -1)[..., 0]
            np.testing.assert_allclose(out.attention[branch], jax.nn.softmax(chosen, scope), atol=1e-6)


def test_with_both_switches_off_lsta_is_flaxs_convlstm():
    import flax.linen as nn

    module, x = (
        LSTA(settings(formulation="released", recurrent_attention=False, output_gating=False)),
        FEATURES["action"],
    )
    ours = random_like(flatten(jax.eval_shape(module.init, jax.random.key(0), x)))

    def reordered(name):  # Flax orders its gates i, c, f, o
        return np.concatenate([np.split(ours[f"params/{name}"], 4, -1)[i] for i in (0, 2, 1, 3)], -1)

    theirs = {
        "ih": {"kernel": reordered("from_y/kernel"), "bias": reordered("from_y/bias")},
        "hh": {
            "kernel": reordered("cell/from_h/kernel"),
            "bias": -np.repeat([0.0, 0, 1, 0], 6),
        },  # it adds 1 to f
    }
    memory, _ = nn.RNN(nn.ConvLSTMCell(6, (3, 3)), return_carry=True).apply({"params": {"cell": theirs}}, x)[
        0
    ]
    np.testing.assert_allclose(run(module, ours, x)[0].descriptor, memory.mean((1, 2)), atol=1e-5)


def test_cap_works_alone_on_any_features():
    x = np.zeros((1, 2, 3, 5, 4), np.float32)
    x[0, 1, 2, 4] = 0, 0, 30, 0
    weights = {"params": {"entries": jnp.eye(4), "bias": jnp.zeros((4, 3, 5))}}
    pooled = CAP(entries=4, across_time=True).apply(weights, x)
    assert pooled.entry.tolist() == [[2, 2]]
    np.testing.assert_allclose(pooled.descriptor, [[0, 0, 30, 0]], atol=1e-4)


def test_untrained_heads_are_derived_from_the_trained_ones():
    verb, noun, action = np.log([[0.5, 0.3, 0.2]]), np.log([[0.9, 0.1]]), np.log([[0.1, 0.2, 0.3, 0.4]])
    out = Prediction(verb, noun, action)
    np.testing.assert_allclose(
        np.exp(out.completed(("verb", "noun"), VOCABULARY.pairs).action), [[0.45, 0.05, 0.27, 0.03]], 1e-5
    )
    from_actions = out.completed(("action",), VOCABULARY.pairs)
    np.testing.assert_allclose(np.exp(from_actions.verb), [[0.3, 0.7, 0]], atol=1e-6)
    np.testing.assert_allclose(np.exp(from_actions.noun), [[0.4, 0.6]], atol=1e-6)
    assert np.isfinite(from_actions.verb).all()
    assert tiny(*(f"stages.{i}.losses=action" for i in range(3))).build_model().supervised == ("action",)


def test_an_hf_block_starts_as_the_identity_and_keeps_the_sum_over_time():
    x = FEATURES["action"]
    start = HFBlock().init(jax.random.key(0), x)
    np.testing.assert_array_equal(HFBlock().apply(start, x), x)
    weights = random_like(flatten(start))
    y = HFBlock().apply(nest(weights), x)
    np.testing.assert_allclose(y.sum(1), x.sum(1), atol=1e-5)
    layout = ("NDHWC", "DHWIO", "NDHWC")
    g = np.tanh(
        jax.lax.conv_general_dilated(x, weights["params/kernel"], (1, 1, 1), "SAME", dimension_numbers=layout)
        + weights["params/bias"]
    )
    np.testing.assert_allclose(y[:, 1], x[:, 1] - (g * x)[:, 1] + (g * x)[:, 2], atol=1e-5)


@pytest.mark.parametrize(("backbone", "blocks"), [("resnet50", 16), ("bn_inception", 10)])
def test_hf_tsn_has_the_reports_number_of_blocks(backbone, blocks):
    weights = tiny("model.family=hf_tsn", f"model.backbone={backbone}").abstract_weights()
    assert sum("/hf" in name and name.endswith("/kernel") for name in weights) == blocks


@pytest.mark.parametrize(
    ("fusion", "source", "own_classifier"),
    [("flow_to_rgb", "flow", "motion_classifier"), ("rgb_to_flow", "action", "classifier")],
)
@pytest.mark.slow
def test_each_fusion_direction_reaches_the_other_stream_and_learns(fusion, source, own_classifier):
    module, weights = head(TwoStream)
    # With the source stream's own scores silenced, only the fusion can carry its features to the output.
    weights |= {
        name: 0 * value for name, value in weights.items() if name.startswith(f"params/{own_classifier}/")
    }
    kernel, altered = f"params/{fusion}/kernel", FEATURES | {source: 1 - FEATURES[source]}
    at_start = weights | {kernel: 0 * weights[kernel]}
    np.testing.assert_array_equal(run(module, at_start, altered).verb, run(module, at_start).verb)
    assert not np.allclose(run(module, weights, altered).verb, run(module, weights).verb, atol=1e-4)
    gradient = jax.jit(jax.grad(lambda k: module.apply(nest(at_start | {kernel: k}), FEATURES).verb.sum()))
    assert np.abs(gradient(at_start[kernel])).max() > 1e-4


def test_a_clips_dropout_follows_its_own_key():
    module, weights = head()
    keys = jax.random.split(jax.random.key(0))
    both = run(module, weights, keys=keys).verb
    swapped = run(module, weights, jax.tree.map(lambda x: x[::-1], FEATURES), keys[::-1]).verb
    np.testing.assert_allclose(swapped[::-1], both, atol=1e-6)
    assert not np.allclose(both, run(module, weights).verb, atol=1e-3)


@pytest.mark.slow
def test_equal_copies_of_conv5_may_run_once():
    description = tiny()
    weights, inputs = random_like(description.abstract_weights()), random_inputs(description, 2)
    model = description.build_model()
    assert not model.sharing_branches(weights).rgb.shares_branches
    weights = {name: weights[model.twin(name)] for name in weights}
    assert model.sharing_branches(weights).rgb.shares_branches
    shared, plain = (run(each, weights, inputs) for each in (model.sharing_branches(weights), model))
    np.testing.assert_allclose(shared.action, plain.action, atol=1e-6)


@pytest.mark.slow
def test_bfloat16_gradients_are_close_to_float32s():
    description = tiny("model.pooling=attentional")  # one entry, so that rounding cannot flip a choice
    weights, inputs = random_like(description.abstract_weights()), random_inputs(description, 8)
    names = [name for name in weights if name.endswith("/kernel") and ("head" in name or "conv5_x" in name)]

    def gradient(dtype):
        def loss(trained):
            out = description.with_precision(dtype).build_model().apply(nest(weights | trained), inputs)
            assert out.verb.dtype == jnp.float32
            return sum(-jax.nn.log_softmax(getattr(out, task))[:, 0].mean() for task in PAIR_TASKS)

        return jax.jit(jax.grad(loss))({name: weights[name] for name in names})

    half, full = gradient("bfloat16"), gradient("float32")
    for name in names:
        assert half[name].dtype == jnp.float32
        assert np.linalg.norm(half[name] - full[name]) < 0.15 * np.linalg.norm(full[name]), name
    assert any(not np.array_equal(half[name], full[name]) for name in names)


@pytest.mark.parametrize(
    "overrides",
    [
        *(
            [f"model.family={name}"]
            for name in ("egoaco", "lsta_gru", "tsn", "hf_tsn", "flow", "two_stream", "guided", "probe")
        ),
        ["model.family=flow", "model.flow_attention=false", "stages.0.losses=verb"],
        ["model.pooling=cam", "model.memory_planes=32"],
    ],
    ids=str,
)
def test_single_labels_give_every_family_one_task(overrides):
    description = tiny(*overrides, vocabulary=Vocabulary(labels=("sit", "stand", "walk")))
    init = description.build_model().init_with_output
    out, variables = jax.eval_shape(init, jax.random.key(0), description.abstract_inputs(2))
    assert {task: logits.shape for task, logits in out.logits.items()} == {"action": (2, 3)}
    assert not [name for name in flatten(variables) if "noun" in name or "/verb/" in name]
