"""Counts a function's multiply-accumulates from its program, without running it."""

import math
from typing import Any

import jax
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

from egoaco_jax.description import Description
from egoaco_jax.ops import bilinear
from egoaco_jax.weights import nest


def view_macs(description: Description) -> int:
    """The forward pass over one view of one clip."""
    model = description.build_model()
    forward = jax.jit(lambda weights, inputs: model.apply(nest(weights), inputs))
    return count_macs(forward.trace(description.abstract_weights(), description.abstract_inputs(1)))


def count_macs(traced: jax.stages.Traced) -> int:
    """One device's matrix products and convolutions, in their plain form, without what no result needs."""
    jaxpr = traced.jaxpr.jaxpr
    return _macs(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0])


def _macs(jaxpr: core.Jaxpr) -> int:
    return sum(map(_macs_of_equation, jaxpr.eqns))


def _macs_of_equation(equation: Any) -> int:
    name, params = equation.primitive.name, equation.params
    if name == "dot_general":
        contracted = params["dimension_numbers"][0][0]
        return equation.outvars[0].aval.size * math.prod(
            equation.invars[0].aval.shape[axis] for axis in contracted
        )
    if name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        taps = kernel.size // kernel.shape[params["dimension_numbers"].rhs_spec[0]]
        # A strided convolution's gradient spreads its input over zeros, which cost nothing.
        return equation.outvars[0].aval.size * taps // math.prod(params["lhs_dilation"])
    if equation.primitive is bilinear.primitive:
        plain = jax.make_jaxpr(lambda a, b: bilinear.plain(a, b, **params))
        return _macs(plain(*(operand.aval for operand in equation.invars)).jaxpr)
    if params.get("branches_platforms"):  # the same work for each platform; the first form hides none of it
        return _macs(params["branches"][0].jaxpr)
    return params.get("length", 1) * sum(map(_macs, core.jaxprs_in_params(params)))
