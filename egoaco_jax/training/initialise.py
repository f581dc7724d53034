"""A run's first weights: from earlier models, else from the pretrained backbone, else at random."""

import collections
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from egoaco_jax import devices
from egoaco_jax.console import say
from egoaco_jax.data.seen import SeenFootage
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.models import Recognizer
from egoaco_jax.store.models import read_model
from egoaco_jax.store.pretrained import Pretrained, load_pretrained
from egoaco_jax.weights import Weights, flatten


def initial_weights(description: Description) -> tuple[Weights, SeenFootage]:
    """Also the footage that the earlier models have seen."""
    config, shapes, model = description.config, description.abstract_weights(), description.build_model()
    if config.needs_init_from and not config.init_from:
        raise UserError(f"this recipe starts from {config.needs_init_from}: name it with --config.init_from")
    weights: Weights = {}
    inherited = SeenFootage(is_complete=True)
    for source in config.init_from:
        earlier, theirs = read_model(source)
        _check_fits(source, earlier, description)
        kept = _kept(earlier, theirs, description, shapes)
        kept = {name: value for name, value in kept.items() if name not in weights}
        say(f"Kept from {source}: {_summary(kept, shapes)}")
        weights |= kept
        inherited |= earlier.seen
    if config.init_from:
        say(f"New: {_summary({n: s for n, s in shapes.items() if n not in weights}, shapes)}")

    published = [
        name for name in shapes if name not in weights and _is_published(name, description, model, shapes)
    ]
    if published and config.model.weights != "random":
        file = "" if config.model.weights == "published" else config.model.weights
        pretrained = load_pretrained(config.model.backbone, file, config.data.size)
        weights |= {name: _published(name, shapes[name].shape, model, pretrained) for name in published}
    return weights | _random(description, [name for name in shapes if name not in weights]), inherited


def _is_published(name: str, description: Description, model: Recognizer, shapes: Weights) -> bool:
    if place := model.locate(name):
        return place.block is not None
    # A CAP dictionary with an entry for each of the backbone's classes starts as its classifier.
    module, _, kind = name.rpartition("/")
    entries = shapes.get(f"{module}/entries")
    return (
        kind in ("entries", "bias")
        and entries is not None
        and entries.shape[0] == description.backbone.classes
    )


def _published(name: str, shape: tuple[int, ...], model: Recognizer, pretrained: Pretrained) -> np.ndarray:
    if place := model.locate(name):
        value = pretrained.weight(place)
        if value.shape != shape:  # Each plane of flow gets the mean of the colours' filters.
            value = np.repeat(value.mean(-2, keepdims=True), shape[-2], axis=-2)
    else:
        entries, biases = pretrained.classifier()
        value = entries if name.endswith("/entries") else np.tile(biases[:, None, None], (1, *shape[1:]))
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
    with jax.default_device(devices.cpu()):
        return jax.device_get(jax.jit(initialise)(jax.random.key(description.config.seed, impl="unsafe_rbg")))


def _check_fits(source: str, earlier: Description, description: Description) -> None:
    theirs, ours = earlier.config.model, description.config.model
    if theirs.backbone != ours.backbone:
        raise UserError(f"{source} has another backbone: pass --config.model.backbone={theirs.backbone}")
    if earlier.preprocessing != description.preprocessing:
        mean, std = (",".join(map(str, values)) for values in (theirs.mean, theirs.std))
        raise UserError(
            f"{source} has other normalisation: pass --config.model.mean={mean} --config.model.std={std}"
        )


def _kept(earlier: Description, theirs: Weights, description: Description, shapes: Weights) -> Weights:
    model, outdated = description.build_model(), _outdated_layers(earlier, description, shapes)
    kept = {}
    for name, like in shapes.items():
        # A branch that the earlier model lacks starts from its first branch, which suits its trunk.
        value: Any = theirs.get(name, theirs.get(model.twin(name)))
        if value is not None and value.shape == like.shape and name.rpartition("/")[0] not in outdated:
            kept[name] = value
    return kept


def _outdated_layers(earlier: Description, description: Description, shapes: Weights) -> set[str]:
    """Equal shapes are not enough: a classifier also needs the same classes and descriptor scales.

    In any head, the layers that depend on a task's classes are those that grow with one class more.
    """
    ours = description.vocabulary
    rescaled = earlier.config.model.formulation != description.config.model.formulation
    changed = [task for task in ours.tasks if rescaled or earlier.vocabulary.names(task) != ours.names(task)]
    if not changed:
        return set()
    model = description.build_model()
    classes = model.head.classes._replace(**{task: len(ours.names(task)) + 1 for task in changed})
    larger = model.clone(head=model.head.clone(classes=classes, pairs=()), pairs=())
    grown = flatten(jax.eval_shape(larger.init, jax.random.key(0), description.abstract_inputs(1)))
    return {name.rpartition("/")[0] for name, like in shapes.items() if grown[name].shape != like.shape}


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
