"""A model's first stages as a function of their own: what they give, and what that depends on."""

import dataclasses
import hashlib
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from egoaco_jax import devices
from egoaco_jax.description import Description
from egoaco_jax.models import Recognizer
from egoaco_jax.weights import Weights, nest

# Raise it when a record's layout or key changes, or the way from a stored frame to the network's input.
FORMAT_VERSION = 1


class FrozenStages:
    """Encodes pieces of views: single time steps, or whole views where the backbone mixes their steps.

    It traces the backbone once, and compiles it only if it has to run.
    """

    def __init__(self, description: Description, model: Recognizer, shapes: Weights, depth: int) -> None:
        self.description, self.depth = description, depth
        self.span = 1 if model.encodes_steps_alone else description.views.frames  # time steps in a piece
        self.settings = dataclasses.replace(description.views, frames=self.span)
        self.batch_size = max(1, (16 if jax.default_backend() == "cpu" else 64) // self.span)
        names = self._names = _weights_read(model, shapes, depth)
        rgb, flow = (each and each.clone(remat=False) for each in (model.rgb, model.flow))
        # `remat` would change the program, and not its result.
        self.model = model = model.clone(rgb=rgb, flow=flow)

        def encode(weights: list[jax.Array], inputs: Any, start: int) -> Any:
            variables = nest(dict(zip(names, weights, strict=True)))
            return model.apply(variables, inputs, start, depth, method="encode")

        self.encode = devices.jit(encode, static_argnums=2)
        inputs = self.settings.shapes(self.batch_size)
        self._traced = self.encode.trace(
            [jax.ShapeDtypeStruct(shapes[name].shape, shapes[name].dtype) for name in names],
            {stream: jax.ShapeDtypeStruct(shape, np.uint8) for stream, shape in inputs.items()},
            0,
        )
        self.leaves, self.tree = jax.tree.flatten(self._traced.out_info)
        self.piece_bytes = sum(x.size * x.dtype.itemsize for x in self.leaves) // self.batch_size

    def own_weights(self, weights: Weights) -> list[Any]:
        """As `encode` takes them."""
        return [weights[name] for name in self._names]

    def folder_name(self, weights: Weights) -> str:
        """The same for any head on these stages, and another if anything would change their output.

        The traced program stands for the architecture, depth, size, normalisation, precision and pooling.
        It also changes when someone edits their own backbone's code, as no list of settings would.
        """
        program = self._traced.jaxpr
        text = re.sub(r" at 0x\w+", "", f"{FORMAT_VERSION} {self.tree} {program}")
        digest = hashlib.sha256(text.encode())
        for array in (*program.consts, *self.own_weights(weights)):
            digest.update(_bytes_of(np.asarray(array)))
        backbone = re.sub(r"[^A-Za-z0-9_]", "_", self.description.config.model.backbone)
        return f"{backbone}-{self.depth}-{digest.hexdigest()[:24]}"

    def to_records(self, encoded: Any) -> Iterator[bytes]:
        """Each piece's arrays, one after another, in their own dtypes."""
        for arrays in zip(*map(np.asarray, jax.tree.leaves(encoded)), strict=True):
            yield b"".join(map(_bytes_of, arrays))

    def from_records(self, records: Iterable[memoryview], count: int, leading: tuple[int, ...]) -> Any:
        """Arrays [*leading, T, ...], from `count` records in that order."""
        pieces = count // math.prod(leading)
        arrays = [np.empty((*leading, pieces * x.shape[1], *x.shape[2:]), x.dtype) for x in self.leaves]
        rows = [array.reshape(count, -1).view(np.uint8) for array in arrays]
        for i, record in zip(range(count), records, strict=True):
            start = 0
            for each in rows:
                each[i] = np.frombuffer(record, np.uint8, each.shape[1], start)
                start += each.shape[1]
        return jax.tree.unflatten(self.tree, arrays)


def _bytes_of(array: np.ndarray) -> memoryview:
    return np.ravel(array).view(np.uint8).data


def _weights_read(model: Recognizer, names: Iterable[str], depth: int) -> list[str]:
    """In an order that does not depend on what a head calls its branches."""
    places = {}
    for name in names:
        if place := model.locate(name):
            collection, stream, _, *path = name.split("/")
            encoder = model.encoders[stream]
            stage = list(encoder.backbone.stages).index(place.stage)
            copy = encoder.branches.index(place.branch) if place.branch else 0
            if stage < depth and not (copy and encoder.shares_branches):
                places[name] = stream, stage, copy, collection, path
    return sorted(places, key=places.__getitem__)
