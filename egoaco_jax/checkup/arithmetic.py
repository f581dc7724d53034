"""Compares each device's logits and gradients with the reference."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from egoaco_jax import devices
from egoaco_jax.checkup import reference
from egoaco_jax.checkup.findings import REPORT_IT, Finding
from egoaco_jax.checkup.specimens import FROZEN_STAGES, Specimen, specimens
from egoaco_jax.precision import Arithmetic, arithmetic
from egoaco_jax.store.frozen import FrozenStages
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.weights import Weights

# By specimen, the errors of its "logits" and of its "gradients" on each device.
Errors = Mapping[str, Mapping[str, np.ndarray]]

# Relative errors, by the features' type. float32's lies between Winograd's rounding and TF32's.
_LIMITS = {"float32": 1e-4, "bfloat16": 0.1, "int8": 0.25}
_LIKE_FEWER_BITS = 0.05  # up to here, float32's error is that of TF32 or of bfloat16 products
_FEWER_BITS_REMEDY = (
    "float32 is computed with fewer bits, as in TF32. Unset NVIDIA_TF32_OVERRIDE and XLA_FLAGS. If it stays "
    f"so, {REPORT_IT}"
)
_WRONG_REMEDY = (
    "Do not train in a precision that fails. Unset XLA_FLAGS, and install JAX afresh in a new environment. "
    f"If one device alone is wrong, replace it. Otherwise {REPORT_IT}"
)


class Comparison:
    """It computes the reference once, and so any arithmetic that two precisions share."""

    def __init__(self) -> None:
        self._specimens, beside = specimens(), ThreadPoolExecutor(1)
        self._expected = beside.submit(reference.compute)  # while the first programs compile
        beside.shutdown(wait=False)
        self._errors: dict[Arithmetic, Errors] = {}

    def check(self, precision: str) -> Finding:
        if (kind := arithmetic(precision)) not in self._errors:
            found = {name: _on_each_device(each, precision) for name, each in self._specimens.items()}
            expected = self._expected.result()
            self._errors[kind] = {name: _errors(found[name], expected[name]) for name in found}
        return _judged(precision, self._errors[kind])


def _on_each_device(specimen: Specimen, precision: str) -> Weights:
    """Arrays [this process's devices, ...]. No other host takes part."""
    description, weights = specimen.description.with_precision(precision), specimen.weights
    model, integers = description.build_model(), IntegerStages()
    if description.arithmetic.int8:
        integers = IntegerStages.afresh(FrozenStages(description, model, weights, FROZEN_STAGES), weights)
    program = specimen.program(model, integers.depth)
    each = jax.shard_map(
        lambda *arguments: jax.tree.map(lambda x: x[None], program(*arguments)),
        mesh=Mesh(jax.local_devices(), (devices.AXIS,)),
        in_specs=PartitionSpec(),
        out_specs=PartitionSpec(devices.AXIS),
        check_vma=False,
    )
    return jax.device_get(devices.jit(each)(weights, integers(specimen.inputs)))


def _errors(found: Weights, expected: Weights) -> dict[str, np.ndarray]:
    """For each device, the logits' relative error and the worst among the gradients'."""
    by_array = {}
    for name, exact in expected.items():
        differences = (found[name] - exact).reshape(len(found[name]), -1)
        by_array[name] = np.linalg.norm(differences, axis=1) / np.linalg.norm(exact)
    return {"logits": by_array.pop("logits"), "gradients": np.max(list(by_array.values()), axis=0)}


def _judged(precision: str, errors: Errors) -> Finding:
    kind = arithmetic(precision)
    limit = _LIMITS["int8" if kind.int8 else kind.dtype]
    worst = {name: {of: float(x.max()) for of, x in own.items()} for name, own in errors.items()}
    each = (f"{name} {own['logits']:.0e} and {own['gradients']:.0e}" for name, own in worst.items())
    summary = f"Errors in logits and gradients: {', '.join(each)}; the limit is {limit:g}"
    # JSON has no NaN.
    figures: dict[str, Any] = jax.tree.map(lambda x: x if np.isfinite(x) else None, worst) | {"limit": limit}
    if str(kind) != precision:
        summary = f"It is {kind} here. {summary}"
    by_device = np.max(jax.tree.leaves(errors), axis=0)
    is_right = by_device <= limit
    if is_right.all():
        return Finding(precision, "ok", summary, figures=figures)
    if is_right.any():
        summary += f". Wrong only on local device {', '.join(map(str, np.flatnonzero(~is_right)))}"
    has_fewer_bits = not is_right.any() and by_device.max() <= _LIKE_FEWER_BITS
    return Finding(
        precision, "failed", summary, _FEWER_BITS_REMEDY if has_fewer_bits else _WRONG_REMEDY, figures
    )
