"""A JAX primitive for a bilinear function whose value and two gradients each have their own CPU code.

For y = f(x, w), any two of x, w and y (or of their tangents and cotangents) give the third. The primitive
computes any of the three, so its derivatives of every order, forward and reverse, are the primitive again.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

X, W, Y = range(3)


class Function(Protocol):
    """It must be hashable."""

    def plain(self, x: Array, w: Array, /) -> Array: ...

    def on_cpu(self, call: "Call", a: Array, b: Array, /) -> Array: ...


class Call(NamedTuple):
    """Its operands a and b are the two of x, w and y that are not `wanted`, in that order."""

    function: Function
    shapes: tuple[tuple[int, ...], ...]  # of x and w
    wanted: int = Y
    mapped: tuple[frozenset[int], ...] = ()  # for each vmap, outermost first, those that have its axis

    @property
    def given(self) -> list[int]:
        return [role for role in (X, W, Y) if role != self.wanted]

    def by_transposing(self, f: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
        """What is wanted, as JAX derives it from y = f(x, w)."""
        if self.wanted == Y:
            return f(a, b)
        linear = (lambda x: f(x, a)) if self.wanted == X else (lambda w: f(a, w))
        return jax.linear_transpose(linear, jnp.zeros_like(b, shape=self.shapes[self.wanted]))(b)[0]


def apply(function: Function, x: Array, w: Array) -> Array:
    return primitive.bind(_varying_like(x, w), _varying_like(w, x), call=Call(function, (x.shape, w.shape)))


def plain(a: Array, b: Array, *, call: Call) -> Array:
    """The primitive in JAX's own operations, as accelerators run it."""
    f = functools.partial(_under_vmaps, lambda _, x, w: call.function.plain(x, w), call._replace(wanted=Y))
    return call.by_transposing(f, a, b)


@functools.partial(jax.jit, static_argnames="call")  # so that a repeated call is compiled once
def _by_platform(a: Array, b: Array, *, call: Call) -> Array:
    on_cpu = functools.partial(_under_vmaps, call.function.on_cpu, call)
    return lax.platform_dependent(a, b, cpu=on_cpu, default=functools.partial(plain, call=call))


def _under_vmaps(form: Callable[[Call, Array, Array], Array], call: Call, a: Array, b: Array) -> Array:
    if not call.mapped:
        return form(call, a, b)
    roles = call.mapped[0]
    shapes = tuple(shape[1:] if role in roles else shape for role, shape in enumerate(call.shapes))
    one = functools.partial(_under_vmaps, form, call._replace(shapes=shapes, mapped=call.mapped[1:]))
    results = jax.vmap(one, [0 if role in roles else None for role in call.given])(a, b)
    return results if call.wanted in roles else results.sum(0)


def _varying_like(a: Array, b: Array) -> Array:
    """Inside `shard_map`, a primitive's operands must vary over the same devices."""
    axes = jax.typeof(b).manual_axis_type.varying - jax.typeof(a).manual_axis_type.varying
    return lax.pcast(a, tuple(axes), to="varying") if axes else a


def _result_type(a: Any, b: Any, *, call: Call) -> Any:
    return jax.make_jaxpr(functools.partial(plain, call=call))(a, b).out_avals[0]


def _transpose(linear: int, cotangent: Array, *operands: Array, call: Call) -> Array:
    """The cotangent of `operands[linear]`."""
    known = dict(zip(call.given, operands, strict=True)) | {call.wanted: cotangent}
    call = call._replace(wanted=call.given[linear])
    return primitive.bind(*(known[role] for role in call.given), call=call)


def _batch(operands: Sequence[Array], axes: Sequence[int | None], *, call: Call) -> tuple[Array, int]:
    operands = [jnp.moveaxis(a, axis, 0) if axis else a for a, axis in zip(operands, axes, strict=True)]
    mapped = [i for i, axis in enumerate(axes) if axis is not None]
    size, roles = operands[mapped[0]].shape[0], frozenset({call.wanted, *(call.given[i] for i in mapped)})
    shapes = tuple((size, *shape) if role in roles else shape for role, shape in enumerate(call.shapes))
    return primitive.bind(*operands, call=call._replace(shapes=shapes, mapped=(roles, *call.mapped))), 0


primitive = Primitive("bilinear")
primitive.def_impl(_by_platform)
primitive.def_abstract_eval(_result_type)
mlir.register_lowering(primitive, mlir.lower_fun(_by_platform, multiple_results=False))
ad.defbilinear(primitive, functools.partial(_transpose, 0), functools.partial(_transpose, 1))
batching.primitive_batchers[primitive] = _batch
