"""The decoder, the blocks, the steps and the head, each against a plainer way to the same answer."""

import itertools
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from egoaco_jax.config import default_config
from egoaco_jax.models.temporal import Member, TemporalHead, TemporalSettings
from egoaco_jax.timelines.blocks import BLOCK, Blockwise
from egoaco_jax.timelines.decoder import best_path
from egoaco_jax.timelines.steps import Steps
from egoaco_jax.training.temporal_data import StepLabels, suited_settings
from egoaco_jax.vocabulary import Vocabulary
from egoaco_jax.weights import flatten, nest

SMALL = TemporalSettings(0.25, inputs=5, planes=6, layers=3, members=2, switch_cost=1.0)
PAIRS = Vocabulary(("open", "take", "unused"), ("cup", "jar"), ((0, 1), (1, 0), (1, 1)))


@pytest.mark.parametrize("before", [None, 1])
@pytest.mark.parametrize("seed", range(5))
def test_the_decoder_finds_the_best_of_all_paths(seed, before):
    scores = np.random.default_rng(seed).standard_normal((6, 3))

    def worth(path):
        changes = np.count_nonzero(np.diff([path[0] if before is None else before, *path]))
        return scores[range(6), path].sum() - 0.7 * changes

    assert tuple(best_path(scores, 0.7, before)) == max(itertools.product(range(3), repeat=6), key=worth)


@pytest.mark.parametrize(("length", "at_once"), [(0, 1), (1, 1), (BLOCK, 3), (50, 1), (50, 7), (50, 50)])
def test_blocks_give_what_the_whole_gives_and_hold_little(length, at_once):
    x, kernel = np.random.default_rng(0).random(length), np.arange(1.0, 16)
    blocks = Blockwise(lambda window, is_real: np.correlate(window * is_real, kernel), before=11, after=3)
    found = []
    for first in range(0, length, at_once):
        found += blocks.push(x[first : first + at_once].tolist())
        assert len(blocks._held) < 11 + BLOCK + 3
    found += blocks.push([], is_last=True)
    np.testing.assert_allclose(found, np.correlate(np.pad(x, (11, 4)), kernel)[:length])


def frames(fps, first, count):
    return SimpleNamespace(fps=fps, num_frames=count, time=lambda index: (first + index) / fps)


@pytest.mark.parametrize("fps", [1, 15, 30000 / 1001, 240])
def test_a_step_shows_its_middle_at_any_rate_and_in_any_part(fps):
    whole = Steps.of(frames(fps, 0, round(20 * fps)), 0.25)
    middles = (np.arange(len(whole.indices)) + 0.5) / 4
    assert whole.first == 0 and len(middles) == 80
    assert np.all(whole.indices / fps <= middles + 1e-9) and np.all(middles < (whole.indices + 1) / fps)
    part = Steps.of(frames(fps, first := round(7 * fps), round(3 * fps)), 0.25)
    assert (part.indices + first).tolist() == whole.indices[part.first :][:12].tolist()


@pytest.mark.parametrize("seconds", [0.5, 1, 3, 20, 300])
def test_settings_follow_the_actions_lengths(seconds):
    settings = suited_settings(default_config(), seconds * np.linspace(0.8, 1.2, 9), inputs=4)
    assert seconds / settings.step_seconds >= 4
    assert settings.reach * settings.step_seconds >= min(seconds, 240)


def test_training_windows_stay_within_a_stretch_unless_they_jump_at_a_boundary():
    lengths, rng = [5, 1, 30, 9, 2, 14], np.random.default_rng(0)
    starts, run_of = np.cumsum([0, *lengths]), np.repeat(range(6), lengths)
    opens = np.array([True, False, False, True, False, False, True])
    labels = StepLabels(np.stack([run_of % 3, run_of], 1), starts, opens)
    moves = []
    for _ in range(300):
        window = labels.window(24, rng)
        real = np.flatnonzero(window >= 0)
        assert 12 in real and len(real) == real[-1] - real[0] + 1 and window.max() < starts[-1]
        for here, there in itertools.pairwise(window[real]):
            if not 0 <= there - here <= 3:
                assert starts[run_of[here] + 1] - here <= 3 and there - starts[run_of[there]] <= 3
            moves.append((run_of[here], run_of[there]))
    assert moves.count((2, 3)) < 0.1 * moves.count((3, 4))
    one, other = labels.classes[labels.alike(50, rng)]
    assert (one[:, 0] == other[:, 0]).all() and (one[:, 1] != other[:, 1]).any()


def random_variables(module, *inputs):
    shapes, rng = flatten(jax.eval_shape(module.init, jax.random.key(0), *inputs)), np.random.default_rng(0)
    return nest({name: 0.4 * rng.standard_normal(x.shape, np.float32) for name, x in shapes.items()})


@pytest.mark.slow
def test_a_member_is_pytorchs_dilated_convolutions_and_ignores_padding():
    torch = pytest.importorskip("torch")
    x, member = np.random.default_rng(1).standard_normal((1, 30, 5), np.float32), Member(SMALL, PAIRS)
    is_real = (np.arange(30) < 21)[None]
    variables = random_variables(member, x, is_real)
    params = jax.tree.map(torch.tensor, variables["params"])

    def convolved(name, y, dilation=0):
        kernel = params[name]["kernel"].reshape(3 if dilation else 1, y.shape[1], -1).permute(2, 1, 0)
        return torch.conv1d(y, kernel, params[name]["bias"], padding=dilation, dilation=dilation or 1)

    y = convolved("narrow", torch.tensor(x[:, :21]).mT)
    for layer in range(3):
        y = y + convolved(f"mix{layer}", convolved(f"taps{layer}", y, 2**layer).relu())
    found = jax.jit(member.apply)(variables, x, is_real)
    np.testing.assert_allclose(found.kind[:, :21], convolved("kind", y).mT, atol=1e-4)


def test_the_head_sees_as_far_as_it_says_and_a_noun_costs_its_verb_nothing():
    head, is_real = TemporalHead(SMALL, PAIRS), np.ones((2, 31), bool)
    x = np.random.default_rng(1).standard_normal((1, 31, 5), np.float32).repeat(2, 0)
    x[1, 15] += 5
    scores, probabilities = jax.jit(head.apply)(random_variables(head, x, is_real), x, is_real)
    assert np.flatnonzero(np.any(scores[0] != scores[1], -1)).tolist() == list(range(15 - 7, 15 + 8))
    assert SMALL.reach == 7 and np.all(probabilities.sum(-1) <= 1)
    np.testing.assert_allclose(np.exp(scores[..., 2:].max(-1)), probabilities[..., 2:].sum(-1), rtol=1e-4)
