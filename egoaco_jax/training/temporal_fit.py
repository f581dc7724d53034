"""Fits a temporal head to descriptors and their labels. It takes seconds, so it keeps no checkpoints."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from egoaco_jax import devices
from egoaco_jax.console import progress
from egoaco_jax.cores import usable_cores
from egoaco_jax.errors import UserError
from egoaco_jax.models.temporal import TEMPORAL, Member, TemporalSettings
from egoaco_jax.training.temporal_data import StepLabels
from egoaco_jax.vocabulary import Vocabulary
from egoaco_jax.weights import Weights, as_part, flatten

_WINDOWS = 8  # in a batch
_UPDATES_AT_ONCE = 25  # of each network, between two looks at signals
_LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP = 5e-3, 0.3, 10
_LABEL_SMOOTHING, _STEADINESS, _NOUN_SHARE = 0.1, 0.15, 0.5
# Against learning a video by heart: a window moves by how two steps of a class differ, and another shows.
_SHIFT, _SHOWING_THROUGH = 0.5, 0.7
_RARITY = 0.3  # Logits are trained with this much of each class's log share, which favours the rare ones.


class Batch(NamedTuple):
    descriptors: Any  # [B, T, inputs]
    is_real: Any  # [B, T]
    classes: Any  # [B, T, 2]
    shift: Any  # [B, 1, inputs]


def fit(
    settings: TemporalSettings,
    vocabulary: Vocabulary,
    descriptors: np.ndarray,
    labels: StepLabels,
    updates: int,
    seed: int,
    on_progress: Callable[[], None],
) -> Weights:
    """Standardises `descriptors` [steps, inputs] in place. `updates` of 0 suits their number."""
    mean = descriptors.mean(0, dtype=np.float64).astype(np.float32)
    descriptors -= mean
    spread = np.sqrt(np.einsum("nk,nk->k", descriptors, descriptors, dtype=np.float64) / len(descriptors))
    scale = (1 / (0.9 * spread + 0.1 * spread.mean() + 1e-12)).astype(np.float32)
    descriptors *= scale
    updates = updates or round(max(300, 8 * len(descriptors) ** 0.5))
    member, length = Member(settings, vocabulary), 3 * (settings.reach + 1)
    counts = np.bincount(labels.classes[:, 0], minlength=1 + len(vocabulary.labels or vocabulary.verbs))
    # A class without steps is treated as the commonest, or it would never learn to stay silent.
    rarity = (_RARITY * np.log(np.where(counts, counts, counts.max()) / counts.max())).astype(np.float32)
    start, update = _programs(member)

    def batch(rng: np.random.Generator) -> Batch:
        steps = np.stack([labels.window(length, rng) for _ in range(_WINDOWS)])
        one, other = descriptors[labels.alike(_WINDOWS, rng)][:, :, None]
        return Batch(descriptors[steps], steps >= 0, labels.classes[steps], one - other)

    learn_nouns = settings.learn_nouns(vocabulary)
    rngs = [np.random.default_rng([seed, number]) for number in range(len(learn_nouns))]
    members = [start(rng.integers(2**31)) for rng in rngs]

    def advance(steps: range, state: Any, rng: np.random.Generator, learns_nouns: bool) -> Any:
        for step in steps:
            following = batch(rng)  # while the update before it runs
            state[-1].block_until_ready()  # Its key comes with the rest, and is quicker to wait for.
            state = update(state, following, rarity, learns_nouns, _learning_rate(step, updates))
        return state

    # One network is too small to keep two cores busy.
    with (
        ThreadPoolExecutor(usable_cores()) as pool,
        progress("temporal head", len(members) * updates, "updates") as bar,
    ):
        for first in range(0, updates, _UPDATES_AT_ONCE):
            steps = range(first, min(first + _UPDATES_AT_ONCE, updates))
            members = list(pool.map(functools.partial(advance, steps), members, rngs, learn_nouns))
            bar.update(len(members) * len(steps))
            on_progress()
    stacked = jax.tree.map(lambda *each: np.stack(each), *(jax.device_get(state[0]) for state in members))
    weights = flatten({"params": {"members": stacked}, "batch_stats": {"mean": mean, "scale": scale}})
    if not all(np.isfinite(value).all() for value in weights.values()):
        raise UserError("the temporal head cannot be trained: the model's descriptors are not finite")
    return as_part(weights, TEMPORAL)


def _learning_rate(step: int, updates: int) -> np.float32:
    """Outside the compiled update, which then serves any amount of video."""
    return np.float32(
        _LEARNING_RATE * min(1, (step + 1) / _WARM_UP) * (1 + np.cos(np.pi * step / updates)) / 2
    )


def _programs(member: Member) -> tuple[Callable[..., Any], Callable[..., Any]]:
    optimizer = optax.flatten(optax.adamw(1.0, weight_decay=_WEIGHT_DECAY))

    def start(seed: Array) -> Any:
        first, rest = jax.random.split(jax.random.key(seed))
        params = member.init(first, jnp.zeros((1, 1, member.settings.inputs)), jnp.ones((1, 1)))["params"]
        return params, optimizer.init(params), rest

    def update(state: Any, batch: Batch, rarity: Array, learns_nouns: Array, rate: Array) -> Any:
        params, moments, key = state
        own, key = jax.random.split(key)
        gradients = jax.grad(_loss, 1)(member, params, batch, rarity, learns_nouns, own)
        changes, moments = optimizer.update(gradients, moments, params)
        return jax.tree.map(lambda value, change: value + rate * change, params, changes), moments, key

    return devices.jit(start), devices.jit(update, donate_argnums=0)


def _loss(member: Member, params: Any, batch: Batch, rarity: Array, learns_nouns: Array, key: Array) -> Array:
    mixing, dropping = jax.random.split(key)
    x, real = batch.descriptors + _SHIFT * batch.shift, batch.is_real
    x += _SHOWING_THROUGH * jax.random.uniform(mixing, (len(x), 1, 1)) * jnp.roll(x * real[..., None], 1, 0)
    logits: Any = member.apply({"params": params}, x, real, dropping)
    kind, (kinds, nouns) = nn.log_softmax(logits.kind + rarity), jnp.moveaxis(batch.classes, -1, 0)
    # MS-TCN's smoothing: a step's log probabilities stay near those of the step before.
    jumps = jnp.minimum((kind[:, 1:] - jax.lax.stop_gradient(kind[:, :-1])) ** 2, 16).mean(-1)
    total = _STEADINESS * jnp.sum(jumps * (real[:, 1:] & real[:, :-1]))
    total += jnp.sum(_cross_entropy(kind, kinds) * real)
    if logits.noun is not None:
        in_actions = real & (kinds > 0)
        total += learns_nouns * _NOUN_SHARE * jnp.sum(_cross_entropy(logits.noun, nouns) * in_actions)
    return total / real.sum()


def _cross_entropy(logits: Array, labels: Array) -> Array:
    smoothed = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), _LABEL_SMOOTHING)
    return optax.softmax_cross_entropy(logits, smoothed)
