"""The layers of a graph that onnxruntime has quantised, in the form that faceparse runs."""

from itertools import pairwise
from typing import Any

import numpy as np
import onnx

from faceparse.vision.learned.network import LAYER, Network


def _module(node: onnx.NodeProto) -> str:
    """The name of the torch module, which the exporter leaves in each node's name."""
    scopes = node.name.split("/")[1:]
    return ".".join(scope for scope, inner in pairwise(scopes) if not inner.startswith(f"{scope}.")).removeprefix(
        "net."
    )


def network_of(graph: onnx.GraphProto, trims: dict[str, int]) -> Network:
    """Only convolutions and sums count. A sum doubles its smaller map by itself, and `trims` says which convolutions
    leave out cells at their input's edge."""
    given = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    maps, layers, arrays = {graph.input[0].name: 0}, [], {}
    for node in graph.node:
        inputs: list[Any] = [given.get(name, maps.get(name)) for name in node.input]
        if node.op_type == "QLinearConv":
            source, input_scale, _, kernel, unit, _, scale, zero, bias = inputs
            name, sizes = _module(node), {each.name: each.ints for each in node.attribute}
            layers.append(
                (name, source, -1, -1, sizes["strides"][0], sizes["pads"][0] - trims.get(name, 0), scale, zero)
            )
            arrays[f"{name}.kernel"] = np.ascontiguousarray(kernel.transpose(0, 2, 3, 1))
            arrays[f"{name}.unit"], arrays[f"{name}.bias"] = unit, bias * unit * input_scale
        elif node.op_type == "QLinearAdd":
            layers.append(("sum", inputs[0], inputs[3], -1, 1, 0, inputs[6], inputs[7]))
        elif node.input and node.input[0] in maps:
            maps[node.output[0]] = maps[node.input[0]]
        if node.op_type.startswith("QLinear"):
            maps[node.output[0]] = len(layers)
    return Network(np.array(layers, LAYER), arrays)
