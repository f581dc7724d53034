"""Writes nodes in ONNX's file format."""

import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from jax.export import is_symbolic_dim
from onnx import helper, numpy_helper

from egoaco_jax.store.onnx.nodes import Graph, Node, Value, ancestors, size_name

OPSET = 20  # the first with Gelu
BACKBONE = "backbone/"  # starts the names of its nodes


def model_proto(
    inputs: Sequence[Node],
    outputs: Mapping[str, Value],
    metadata: Mapping[str, Any],
    backbone: Collection[Node] = (),
) -> onnx.ModelProto:
    """The inputs have names, and their symbolic sizes are plain variables. The metadata is stored as JSON."""
    sizes = {
        str(size): helper.make_node(
            "Shape", [x.attributes["name"]], [size_name(str(size))], start=i, end=i + 1
        )
        for x in inputs
        for i, size in enumerate(x.shape)
        if is_symbolic_dim(size)
    }
    graph = _Writer(backbone).graph(
        Graph(inputs, list(outputs.values())), list(outputs), list(sizes.values())
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="egoaco-jax")
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return model


class _Writer:
    """Gives names that differ throughout a model, the bodies of its scans included."""

    def __init__(self, backbone: Collection[Node]) -> None:
        self._backbone, self._numbers = set(backbone), itertools.count()

    def graph(
        self, graph: Graph, output_names: Sequence[str] = (), first: Sequence[onnx.NodeProto] = ()
    ) -> onnx.GraphProto:
        proto, names = helper.make_graph(first, self._new("graph"), [], []), {}

        def name(x: Value) -> str:
            if id(x) not in names:
                given = isinstance(x, Node) and x.attributes.get("name")
                names[id(x)] = given or self._new(x.op if isinstance(x, Node) else "constant", x)
                if isinstance(x, np.ndarray):
                    proto.initializer.append(numpy_helper.from_array(x, names[id(x)]))
            return names[id(x)]

        for node in ancestors(graph.outputs):
            if node.op == "Output":
                names[id(node)] = f"{name(node.inputs[0])}_{node.attributes['index']}"
            elif node.op != "Input":
                body = node.attributes.get("body")
                results = [f"{name(node)}_{i}" for i in range(len(body.outputs))] if body else [name(node)]
                attributes = {key: self._attribute(value) for key, value in node.attributes.items()}
                inputs = list(map(name, node.inputs))
                proto.node.append(helper.make_node(node.op, inputs, results, name(node), **attributes))
        proto.input.extend(_declared(name(x), x) for x in graph.inputs)
        for x, given in itertools.zip_longest(graph.outputs, output_names):
            proto.output.append(_declared(given or self._new("result"), x))
            proto.node.append(helper.make_node("Identity", [name(x)], [proto.output[-1].name]))
        return proto

    def _new(self, kind: str, x: Value | None = None) -> str:
        return f"{BACKBONE if isinstance(x, Node) and x in self._backbone else ''}{kind}{next(self._numbers)}"

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, Graph):
            return self.graph(value)
        if isinstance(value, np.dtype):
            return helper.np_dtype_to_tensor_dtype(value)
        return np.asarray(value).tolist()


def _declared(name: str, x: Value) -> onnx.ValueInfoProto:
    shape = [str(size) if is_symbolic_dim(size) else int(size) for size in x.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), shape)
