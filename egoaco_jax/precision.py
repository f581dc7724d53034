"""What each precision means on this machine."""

import functools
from pathlib import Path
from typing import NamedTuple

import jax

from egoaco_jax.errors import UserError

PRECISIONS = ("auto", "float32", "bfloat16", "fast")


class Arithmetic(NamedTuple):
    """Weights, softmax, LSTA's memory and the loss are always float32."""

    dtype: str  # of the features
    products: str  # as `jax.default_matmul_precision` takes it. Sums are float32
    int8: bool = False  # whether a backbone's frozen stages run in 8-bit integers, in ONNX Runtime

    def __str__(self) -> str:
        rounded = " with bfloat16 products" * (self.products == "bfloat16" != self.dtype)
        return f"{self.dtype}{rounded}{', and frozen layers in int8' * self.int8}"


def arithmetic(precision: str) -> Arithmetic:
    check_precision(precision)
    is_cpu = jax.default_backend() == "cpu"
    if precision == "fast" and is_cpu:
        return Arithmetic("float32", "bfloat16" if has_bfloat16() else "highest", int8=True)
    if precision == "float32" or (precision == "auto" and is_cpu):
        return Arithmetic("float32", "highest")  # By default, a GPU would use TF32 and a TPU bfloat16.
    return Arithmetic("bfloat16", "bfloat16")


def check_precision(precision: str) -> None:
    if precision not in PRECISIONS:
        raise UserError(f"the precision is {precision!r}: choose from {', '.join(PRECISIONS)}")


def has_bfloat16() -> bool:
    """Whether the processor multiplies it twice as fast as float32, as AMD's do from Zen 4 on."""
    return "avx512_bf16" in _processor_flags()


def has_vnni() -> bool:
    """Whether the processor sums products of 8-bit integers in 32 bits."""
    return not _processor_flags().isdisjoint({"avx512_vnni", "avx_vnni"})


@functools.cache
def _processor_flags() -> set[str]:
    about = Path("/proc/cpuinfo")
    return set(about.read_text().split()) if about.exists() else set()
