"""The priors of the head for few labels, and the classifier that it shares with the probe."""

import jax
import numpy as np
import pytest

from egoaco_jax.models import Classes, HeadSettings
from egoaco_jax.models.guided import GuidedEgoACO, GuidedSettings, change, salience
from egoaco_jax.models.probe import Probe
from egoaco_jax.weights import flatten, nest
from tests.helpers import VOCABULARY, random_like

TABLE, CUP, OPEN_HAND, CLOSED_HAND = np.eye(4, dtype=np.float32) + 0.1
CLASSES = Classes(3, 2, 4)
GUIDED = GuidedEgoACO(CLASSES, GuidedSettings("stable", 2, 2, lsta_planes=2), 2, VOCABULARY.pairs)


def scene(hand, pan=0):
    """A cup at (0, 1) and a hand at (2, 2), seen by a camera that has turned by `pan` cells."""
    cells = np.tile(TABLE, (3, 4, 1))
    cells[0, 1], cells[2, 2] = CUP, hand
    return np.roll(cells, pan, axis=1)


def peaks(maps):
    return [tuple(np.unravel_index(each.argmax(), each.shape)) for each in np.asarray(maps)[0]]


def test_change_finds_what_alters_and_not_what_the_camera_moves():
    found = change(np.stack([scene(OPEN_HAND), scene(CLOSED_HAND, pan=1)])[None])
    assert peaks(found) == [(2, 2), (2, 3)] and np.abs(found[:, :, :2]).max() < 1e-5


def test_repeated_frames_of_a_short_clip_share_its_change():
    clip = np.stack([scene(OPEN_HAND)] * 4 + [scene(CLOSED_HAND)] * 4)
    assert peaks(change(clip[None])) == [(2, 2)] * 8


@pytest.mark.parametrize("steps", [1, 3])
def test_where_nothing_moves_what_stands_out_is_left(steps):
    still = np.stack([scene(OPEN_HAND)] * steps)[None]
    np.testing.assert_allclose(change(still), 0, atol=1e-6)
    assert np.argwhere(salience(still)[0, 0] > 0.3).tolist() == [[0, 1], [2, 2]]


@pytest.mark.slow
def test_attention_starts_on_the_hand_and_stays_finite_on_blank_frames():
    clip = np.stack([scene(OPEN_HAND), scene(CLOSED_HAND)])
    features = {"action": np.stack([clip, 0 * clip, np.ones_like(clip)])}
    variables = jax.jit(GUIDED.init)(jax.random.key(0), features)

    def loss(variables, features):
        out = GUIDED.apply(variables, features)
        return out.action[:, 0].sum() + out.embedding.sum(), out

    gradients, out = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(variables, features)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves((gradients, out)))
    assert min(out.attention[branch][0, :, 2, 2].min() for branch in ("object", "action")) > 0.95
    assert out.attention["context"][0, :, 0, 1].min() > 0.2  # It also keeps the cup, which lies still.


@pytest.fixture(scope="module")
def probe():
    module, rng = Probe(CLASSES, HeadSettings("stable"), pairs=VOCABULARY.pairs), np.random.default_rng(0)
    features = {
        "action": rng.random((2, 4, 3, 3, 5), np.float32),
        "summary": rng.random((2, 4, 5), np.float32),
    }
    weights = random_like(flatten(jax.eval_shape(module.init, jax.random.key(0), features)))
    return lambda weights, features: jax.jit(module.apply)(nest(weights), features), weights, features


def test_an_action_shares_the_logits_of_its_verb_and_its_noun(probe):
    run, weights, features = probe
    out = run(weights | {name: 0 * x for name, x in weights.items() if "/action/" in name}, features)
    expected = np.stack([out.verb[:, verb] + out.noun[:, noun] for verb, noun in VOCABULARY.pairs], 1)
    np.testing.assert_allclose(out.action, expected, atol=1e-6)


def test_playing_a_clip_backwards_changes_its_verb_and_not_its_noun(probe):
    run, weights, features = probe
    forwards, backwards = run(weights, features), run(weights, {k: x[:, ::-1] for k, x in features.items()})
    np.testing.assert_allclose(forwards.noun, backwards.noun, atol=1e-5)
    assert np.abs(forwards.verb - backwards.verb).max() > 0.1
