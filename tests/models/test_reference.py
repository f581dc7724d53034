"""The head against numbers from the authors' code, and against the paper's equations in NumPy."""

from pathlib import Path

import jax
import numpy as np
import optax
import pytest

from egoaco_jax.models import Classes, EgoACO, HeadSettings
from egoaco_jax.store.authors import head_params
from egoaco_jax.vocabulary import PAIR_TASKS
from egoaco_jax.weights import flatten

REFERENCE = np.load(Path(__file__).parents[1] / "reference" / "egoaco_head.npz")
CLASSES = Classes(5, 7, 9)


def group(name):
    return {key.split("/", 1)[1]: REFERENCE[key] for key in REFERENCE.files if key.startswith(f"{name}/")}


def assert_close(actual, expected, tolerance=1e-4, name=""):
    assert actual.shape == expected.shape, name
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max(), name


def head(formulation):
    return EgoACO(CLASSES, HeadSettings(formulation, memory_planes=8, memory_entries=6), dictionary_size=10)


@pytest.fixture(scope="module")
def released():
    def loss(params, features):
        out = head("released").apply({"params": params}, features)
        labels = group("labels")
        entropy = optax.softmax_cross_entropy_with_integer_labels
        return sum(entropy(getattr(out, task), labels[task]).mean() for task in PAIR_TASKS), out

    return jax.jit(jax.value_and_grad(loss, (0, 1), has_aux=True))(
        head_params(group("weights")), group("features")
    )


def test_logits_loss_and_attention_are_the_authors(released):
    (loss, out), _ = released
    assert loss.dtype == np.float32
    assert_close(loss, REFERENCE["loss"])
    for task in PAIR_TASKS:
        assert_close(getattr(out, task), REFERENCE[f"logits/{task}"])
    for branch in ("object", "context"):
        assert_close(out.attention[branch], REFERENCE[f"trace/{branch}_attention"])
    np.testing.assert_array_equal(out.entries["action"], REFERENCE["trace/action_entry"])


def test_every_gradient_is_the_authors(released):
    _, (of_params, of_features) = released
    expected = flatten(head_params(group("weight_grads")))
    assert flatten(of_params).keys() == expected.keys()
    for name, gradient in flatten(of_params).items():
        assert_close(gradient, expected[name], name=name)
    for name, gradient in of_features.items():
        assert_close(gradient, REFERENCE[f"feature_grads/{name}"], name=name)


def softmax(x):
    e = np.exp(x - x.max())
    return e / e.sum()


def sigma(x):
    return 1 / (1 + np.exp(-x))


def convolve(x, kernel):
    padded = np.pad(x, ((1, 1), (1, 1), (0, 0)))
    return np.einsum(
        "hwkij,ijko->hwo", np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1)), kernel
    )


def activation(x, dictionary):
    """X·a of Eq. 6 and 7, with the entries' bias maps."""
    maps = [x @ a + bias for a, bias in zip(dictionary["entries"], dictionary["bias"], strict=True)]
    return max(maps, key=np.sum)


def ca_pool(x, dictionary):
    return softmax(activation(x, dictionary)).reshape(-1) @ x.reshape(-1, x.shape[-1])


def printed_lsta(x, p):
    r = s = np.zeros((7, 7, 1))
    o = c = np.zeros((7, 7, 8))
    residual, cell = p["residual"]["gates"], p["cell"]
    for x_t in x:
        nu_a = activation(x_t, p["cap"])[..., None]  # 24
        i, f, g, out = np.split(convolve(np.dstack([nu_a, r]), residual["kernel"]) + residual["bias"], 4, -1)
        s = sigma(f) * s + sigma(i) * np.tanh(g)
        r = sigma(out) * np.tanh(s)  # 25
        y = softmax(nu_a + r) * x_t  # 26
        h = o * np.tanh(c)
        w_c = np.concatenate([p["from_y"]["kernel"], cell["from_h"]["kernel"][..., :24]], 2)
        i, f, g = np.split(convolve(np.dstack([y, h]), w_c) + p["from_y"]["bias"], 3, -1)  # 27
        c = sigma(f) * c + sigma(i) * np.tanh(g)  # 28
        a_mem = cell["memory_entries"].T + y.sum((0, 1)) @ cell["coupling"]  # 23
        nu_c = softmax(max((c @ a for a in a_mem), key=np.sum))[..., None]  # 29
        w_o = np.concatenate([cell["from_memory"]["kernel"], cell["from_h"]["kernel"][..., 24:]], 2)
        o = sigma(convolve(np.dstack([nu_c * c, h]), w_o) + cell["from_memory"]["bias"])  # 30
    return c.sum((0, 1))  # 18


def test_printed_is_the_papers_equations():
    features, rng = group("features"), np.random.default_rng(0)
    shapes = jax.eval_shape(head("printed").init, jax.random.key(0), features)["params"]
    p = jax.tree.map(lambda leaf: 0.3 * rng.standard_normal(leaf.shape), shapes)
    out = jax.jit(head("printed").apply)({"params": p}, features)

    def linear(name, x):
        return x @ p["classifier"][name]["kernel"] + p["classifier"][name]["bias"]

    for clip in range(2):
        d_obj = ca_pool(features["object"][clip], p["object"])  # 9
        d_ctx = sum(ca_pool(x_t, p["context"]) for x_t in features["context"][clip])  # 11
        d_act = printed_lsta(features["action"][clip], p["lsta"])
        action = linear("action", np.concatenate([d_act, d_ctx, d_obj])) / 3
        assert_close(out.action[clip], action)
        assert_close(out.verb[clip], linear("verb", d_act) + linear("action_to_verb", action))
        assert_close(out.noun[clip], linear("noun", d_obj) + linear("action_to_noun", action))
