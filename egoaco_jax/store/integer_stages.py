"""A model's frozen stages in 8-bit integers, which is what `fast` makes of them on a CPU.

Their JAX program is translated, quantised, and kept in the cache folder. Each core then runs its own time
steps in ONNX Runtime. A step's features never depend on the rest of its batch.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import jax
import numpy as np

from egoaco_jax.console import say
from egoaco_jax.cores import usable_cores
from egoaco_jax.data.views import Views
from egoaco_jax.description import Description
from egoaco_jax.models.recognizer import Inputs, Recognizer
from egoaco_jax.precision import has_vnni
from egoaco_jax.store.frozen import FrozenStages
from egoaco_jax.store.onnx.nodes import Untranslatable, ancestors, any_number_of, placeholder
from egoaco_jax.store.onnx.runtime import session
from egoaco_jax.store.program_cache import cached_program
from egoaco_jax.weights import Weights

FORMAT_VERSION = 1  # Raise it when the same stages would be quantised otherwise.
# Of weights. A smaller network gains no time, and its few channels lose accuracy. A larger one fits no file.
_FEWEST_BYTES, _MOST_BYTES = 1_000_000, 2_000_000_000
_FRAMES_AT_ONCE = 4  # on one core, which then fetches each kernel from memory once for all of them
_HAS_FIXED_RANGES = "has_fixed_ranges"  # in a program's metadata
_PATTERNS = 12
_HEADROOM = 2.5  # Patterns drive the early layers as hard as footage does, and the last about half as hard.


class IntegerStages:
    """From frames to what `depth` stages make of them. Without a program, that is none, and the frames."""

    def __init__(self, frozen: FrozenStages | None = None, program: bytes = b"", name: str = "") -> None:
        self._frozen, self._program, self.name = frozen, program, name
        self.depth = frozen.depth if frozen else 0

    @classmethod
    def of(
        cls, description: Description, model: Recognizer, weights: Weights, depth: int | None = None
    ) -> IntegerStages:
        """By default, the whole backbone."""
        depth = len(description.backbone.stages) if depth is None else depth
        if not (depth and _suits_integers(description, model)):
            return cls()
        return cls.in_place_of(FrozenStages(description, model, weights, depth), weights)

    @classmethod
    def in_place_of(cls, frozen: FrozenStages, weights: Weights) -> IntegerStages:
        size = sum(x.nbytes for x in frozen.own_weights(weights))
        if not _FEWEST_BYTES <= size <= _MOST_BYTES or not _suits_integers(frozen.description, frozen.model):
            return cls()
        name = f"{frozen.folder_name(weights)}-int{_bits()}-{FORMAT_VERSION}"
        try:
            return cls(frozen, cached_program(name, lambda: _quantised(frozen, weights)), name)
        except Untranslatable as error:
            say(f"The backbone stays in float32: it uses {error.operation}, which has no form in ONNX.")
            return cls()

    @classmethod
    def afresh(cls, frozen: FrozenStages, weights: Weights) -> IntegerStages:
        """Without reading or writing the cache."""
        return cls(frozen, _quantised(frozen, weights))

    def __call__(self, inputs: Inputs) -> Inputs:
        """From uint8 [..., T·snippet, H, W, 3] to arrays [..., T, ...]."""
        if not self._frozen:
            return inputs
        frames, run = np.asarray(inputs["rgb"]), self._session.run
        steps = frames.reshape(-1, *self._frozen.settings.shapes()["rgb"])
        leading = *frames.shape[:-4], frames.shape[-4] // self._frozen.settings.snippet
        encoded = [np.empty((len(steps), *x.shape[2:]), x.dtype) for x in self._frozen.leaves]

        def encode(group: np.ndarray) -> None:
            for array, result in zip(encoded, run(None, {"rgb": steps[group]}), strict=True):
                array[group] = result[:, 0]

        with ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(encode, self._groups(*steps.shape[:2])))
        return jax.tree.unflatten(self._frozen.tree, [x.reshape(*leading, *x.shape[1:]) for x in encoded])

    def _groups(self, steps: int, snippet: int) -> list[np.ndarray]:
        """Equal shares for the cores. A range that is measured on each call must see one step alone."""
        is_fixed = _HAS_FIXED_RANGES in self._session.get_modelmeta().custom_metadata_map
        most, cores = max(1, _FRAMES_AT_ONCE // snippet) if is_fixed else 1, usable_cores()
        return np.array_split(np.arange(steps), min(steps, cores * -(-steps // (most * cores))))

    @functools.cached_property
    def _session(self) -> Any:
        return session(self._program, threads=1)


def _suits_integers(description: Description, model: Recognizer) -> bool:
    """Flow is too faint for ranges that patterns set, and gates between frames leave no step on its own."""
    return description.arithmetic.int8 and description.views.streams == ("rgb",) and model.encodes_steps_alone


def _bits() -> int:
    return 8 if has_vnni() else 7


def _quantised(frozen: FrozenStages, weights: Weights) -> bytes:
    from egoaco_jax.store.onnx.int8 import quantised
    from egoaco_jax.store.onnx.programs import one_by_one
    from egoaco_jax.store.onnx.protos import model_proto

    rgb = placeholder(frozen.settings.shapes(any_number_of("steps"))["rgb"], np.uint8, "rgb")
    encode = functools.partial(Recognizer.encode, stop=frozen.depth)
    features = jax.tree.leaves(
        one_by_one(encode, frozen.model.clone(products="highest"), weights, {"rgb": rgb})
    )
    program = model_proto([rgb], {f"features{i}": x for i, x in enumerate(features)}, {}, ancestors(features))
    program = quantised(program, _patterns(*rgb.shape[1:3]), _bits(), _HEADROOM)
    if all(node.op_type != "DynamicQuantizeLinear" for node in program.graph.node):
        program.metadata_props.add(key=_HAS_FIXED_RANGES)
    return program.SerializeToString()


def _patterns(snippet: int, size: int) -> Iterator[Views]:
    """Coloured squares, from large to small. They set convolutions' ranges, so that no footage is needed."""
    rng = np.random.default_rng(0)
    for number in range(_PATTERNS):
        squares = rng.integers(64, 192, (2 + 2 * number, 2 + 2 * number, 3), np.uint8)
        picture = cv2.resize(squares, (size, size), interpolation=cv2.INTER_NEAREST)
        yield {"rgb": np.array([[np.roll(picture, number * frame, 1) for frame in range(snippet)]])}
