"""A run's first weights: from earlier models, else from the pretrained backbone, else at random."""

import collections
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from egoaco_jax.backbones import BACKBONES, LAYERS
from egoaco_jax.console import say
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.store.exports import read_model
from egoaco_jax.store.pretrained import Pretrained, load_pretrained
from egoaco_jax.weights import Weights, action_copy, flatten

_CONV5 = LAYERS[-1]
_DICTIONARIES = ("object", "context", "lsta/cap")
# The classes on which each classifier layer's weights depend.
_CLASSES_OF_LAYER = {
    "verb": ("verb",),
    "flow_verbs": ("verb",),
    "noun": ("noun",),
    "action": ("action",),
    "action_to_verb": ("action", "verb"),
    "action_to_noun": ("action", "noun"),
}


def initial_weights(description: Description) -> Weights:
    config, shapes = description.config, description.abstract_weights()
    if config.needs_init_from and not config.init_from:
        raise UserError(f"this recipe starts from {config.needs_init_from}: name it with --config.init_from")
    weights: Weights = {}
    for source in config.init_from:
        kept = _kept_from(source, description, {n: s for n, s in shapes.items() if n not in weights})
        say(f"Kept from {source}: {_summary(kept, shapes)}")
        weights |= kept
    if config.init_from:
        say(f"New: {_summary({n: s for n, s in shapes.items() if n not in weights}, shapes)}")

    published = [name for name in shapes if name not in weights and _is_published(name, description)]
    if published and config.model.weights != "random":
        file = "" if config.model.weights == "published" else config.model.weights
        pretrained = load_pretrained(config.model.backbone, file)
        weights |= {name: _published(name, shapes[name].shape, pretrained) for name in published}
    return weights | _random(description, [name for name in shapes if name not in weights])


def _is_published(name: str, description: Description) -> bool:
    _, part, *path = name.split("/")
    if part == "head":
        model = description.config.model
        fits = model.pooling == "cap" and model.dictionary_size in (0, BACKBONES[model.backbone].classes)
        return fits and "/".join(path[:-1]) in _DICTIONARIES
    return path[1].startswith("block")  # and not an HF gate


def _published(name: str, shape: tuple[int, ...], pretrained: Pretrained) -> np.ndarray:
    _, part, layer, *path = name.split("/")
    if part == "head":
        entries, biases = pretrained.classifier()
        value = entries if path[-1] == "entries" else np.tile(biases[:, None, None], (1, *shape[1:]))
    else:
        value = pretrained.weight((_CONV5 if layer.startswith(_CONV5) else layer, *path))
    if part == "flow" and layer == LAYERS[0] and value.ndim > 1 and value.shape[-2] == 3:
        # Each plane of flow gets the mean of the colours' filters.
        value = np.repeat(value.mean(-2, keepdims=True), shape[-2], axis=-2)
    if value.shape != shape:
        raise UserError(
            f"{pretrained.source} does not fit: {name} has shape {shape}, and it gives {value.shape}"
        )
    return np.ascontiguousarray(value)


def _random(description: Description, names: list[str]) -> Weights:
    """Flax's own initial values. Under `jit`, only those asked for are computed."""

    def initialise(key: jax.Array) -> Weights:
        inputs = jax.tree.map(jnp.zeros_like, description.abstract_inputs(1))
        weights = flatten(description.build_model().init(key, inputs))
        return {name: weights[name] for name in names}

    # The default generator takes a second a weight to compile. This one differs by platform, hence the CPU.
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        return jax.device_get(jax.jit(initialise)(jax.random.key(description.config.seed, impl="unsafe_rbg")))


def _kept_from(source: str, description: Description, wanted: Weights) -> Weights:
    earlier, weights = read_model(source)
    theirs, ours = earlier.config.model, description.config.model
    if theirs.backbone != ours.backbone:
        raise UserError(f"{source} has another backbone: pass --config.model.backbone={theirs.backbone}")
    if earlier.preprocessing != description.preprocessing:
        mean, std = (",".join(map(str, values)) for values in (theirs.mean, theirs.std))
        raise UserError(
            f"{source} has other normalisation: pass --config.model.mean={mean} --config.model.std={std}"
        )

    def means_the_same(name: str) -> bool:
        """Equal shapes are not enough: a classifier also needs the same classes and descriptor scales."""
        tasks = _CLASSES_OF_LAYER.get(name.split("/")[-2], ())
        same_classes = all(
            earlier.vocabulary.names(task) == description.vocabulary.names(task) for task in tasks
        )
        return not tasks or (same_classes and theirs.formulation == ours.formulation)

    kept = {}
    for name, like in wanted.items():
        # A branch that the earlier model lacks starts from its action branch, which suits its trunk.
        value: Any = weights.get(name, weights.get(action_copy(name)))
        if value is not None and value.shape == like.shape and means_the_same(name):
            kept[name] = value
    return kept


def _summary(some: Weights, everything: Weights) -> str:
    """Names the largest groups of weights that lie wholly within `some`."""

    def prefixes(name: str) -> list[str]:
        parts = name.split("/")[1:]
        return ["/".join(parts[: i + 1]) for i in range(len(parts))]

    outside = {prefix for name in everything if name not in some for prefix in prefixes(name)}
    sizes: collections.Counter[str] = collections.Counter()
    for name, value in some.items():
        sizes[next(prefix for prefix in prefixes(name) if prefix not in outside)] += value.size
    return f"{', '.join(sorted(sizes))} ({sizes.total():,} numbers)" if sizes else "nothing"
