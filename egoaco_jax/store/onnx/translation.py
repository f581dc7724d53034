"""Runs a JAX function on ONNX's nodes. All that depends on the weights alone is worked out on the way."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.export import is_symbolic_dim

from egoaco_jax.store.onnx.nodes import Graph, Node, Untranslatable, Value, placeholder
from egoaco_jax.store.onnx.primitives import REARRANGEMENTS, RULES
from egoaco_jax.store.onnx.rewrites import REWRITES

# The parameter that holds the body, for each primitive that only wraps one.
_CALLS = {"jit": "jaxpr", "remat2": "jaxpr", "checkpoint": "jaxpr"}
_CALLS |= dict.fromkeys(("closed_call", "custom_jvp_call", "custom_vjp_call"), "call_jaxpr")


def translate(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, for trees of nodes and constants."""
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), arguments)
    jaxpr, results = jax.make_jaxpr(function, return_shape=True)(*shapes)
    operands = [x if isinstance(x, Node) else np.asarray(x) for x in jax.tree.leaves(arguments)]
    return jax.tree.unflatten(jax.tree.structure(results), _run(jaxpr, operands))


def _run(jaxpr: Any, operands: Sequence[Value]) -> list[Value]:
    constants, jaxpr = map(np.asarray, getattr(jaxpr, "consts", ())), getattr(jaxpr, "jaxpr", jaxpr)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *operands], strict=True))

    def read(atoms: Sequence[Any]) -> list[Value]:
        return [np.asarray(x.val, x.aval.dtype) if hasattr(x, "val") else values[x] for x in atoms]

    for equation in _needed(jaxpr):
        results = _apply(equation, read(equation.invars))
        values.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _needed(jaxpr: Any) -> list[Any]:
    wanted, equations = set(map(id, jaxpr.outvars)), []
    for equation in reversed(jaxpr.eqns):
        if not wanted.isdisjoint(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]


def _apply(equation: Any, operands: list[Value]) -> Sequence[Value]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in _CALLS:
        return _run(params[_CALLS[primitive.name]], operands)
    if None in (params.get("branches_platforms") or ()):  # the plain form, and not the one for a CPU
        return _run(params["branches"][params["branches_platforms"].index(None)], operands[1:])

    if _is_constant(equation, operands) and primitive.name not in REARRANGEMENTS:
        with jax.default_matmul_precision("highest"):
            results = jax.tree.map(np.asarray, primitive.bind(*operands, **params))
    elif primitive.name == "scan":
        results = _scan(*operands, **params)
    elif primitive.name in REWRITES:
        results = translate(functools.partial(REWRITES[primitive.name], **params), *operands)
    elif primitive.name in RULES:
        results = RULES[primitive.name](*operands, **params)
    else:
        raise Untranslatable(f"JAX's {primitive.name}")
    return results if primitive.multiple_results else [results]


def _is_constant(equation: Any, operands: Sequence[Value]) -> bool:
    sizes = [equation.params.get("dim"), *(size for x in equation.outvars for size in x.aval.shape)]
    return not any(isinstance(x, Node) for x in operands) and not any(map(is_symbolic_dim, sizes))


def _scan(*operands: Value, jaxpr: Any, length: Any, reverse: bool, **counts: Any) -> list[Node]:
    """The body holds the constants. Whatever else does not change goes round with the state."""
    if "ft_in" in counts:
        num_consts, num_carry, _ = map(len, counts["ft_in"].unpack())
    else:  # JAX 0.10, the last for Python 3.11
        num_consts, num_carry = counts["num_consts"], counts["num_carry"]
    states = num_consts + num_carry
    if len(operands) == states:
        raise Untranslatable("a loop over no array")
    inner = [
        x if i < num_consts and not isinstance(x, Node) else placeholder(x.shape[i >= states :], x.dtype)
        for i, x in enumerate(operands)
    ]
    passed = [x for x in inner[:num_consts] if isinstance(x, Node)]
    results = _run(jaxpr, inner)
    body = Graph([x for x in inner if isinstance(x, Node)], [*passed, *results])
    sequences, stacked = len(operands) - states, len(results) - num_carry
    attributes = {
        "body": body,
        "num_scan_inputs": sequences,
        "scan_input_directions": [int(reverse)] * sequences,
    }
    attributes |= {"scan_output_directions": [int(reverse)] * stacked} if stacked else {}
    outer = [x for x, seen in zip(operands, inner, strict=True) if isinstance(seen, Node)]
    scan = Node("Scan", outer, (), None, attributes)
    return [
        Node("Output", [scan], (length,) * (i >= num_carry) + x.shape, x.dtype, {"index": len(passed) + i})
        for i, x in enumerate(results)
    ]
