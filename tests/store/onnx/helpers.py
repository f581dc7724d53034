"""ONNX Runtime for the tests."""

import collections
import json

import onnx

from egoaco_jax.store.onnx import runtime


def runner(program):
    """From inputs by name to outputs by name, for a file that ONNX's own checker accepts."""
    onnx.checker.check_model(program, full_check=True)
    session = runtime.session(program.SerializeToString(), threads=1)
    names = [each.name for each in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def operators(program, prefix=""):
    return collections.Counter(node.op_type for node in program.graph.node if node.name.startswith(prefix))


def metadata(program):
    return {each.key: json.loads(each.value) for each in program.metadata_props}
