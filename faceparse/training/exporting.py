"""A trained network as an 8-bit ONNX file that takes and gives channels last."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from faceparse.training.networks import PartsNet, ProposerNet


class _ChannelsLast(nn.Module):
    def __init__(self, net: PartsNet | ProposerNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, blocks: Tensor) -> tuple[Tensor, ...]:
        return tuple(out.permute(0, 2, 3, 1) for out in self.net.shipped(blocks.permute(0, 3, 1, 2)))


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[Tensor]) -> None:
        self._batches = ({"blocks": batch.permute(0, 2, 3, 1).numpy()} for batch in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def export(net: PartsNet | ProposerNet, examples: list[Tensor], target: Path) -> None:
    axes = {"blocks": {0: "n", 1: "rows", 2: "columns"} if isinstance(net, ProposerNet) else {0: "n"}}
    for batch in examples:  # so that the input is quantised with a scale of 1 about 128, as pixels are
        batch[0, 0, 0, :2] = torch.tensor([-128, 127])
    example = (examples[0][:1].permute(0, 2, 3, 1),)
    with tempfile.TemporaryDirectory() as scratch:
        floats = Path(scratch) / "floats.onnx"
        torch.onnx.export(
            _ChannelsLast(net).eval(), example, floats, input_names=["blocks"], dynamic_axes=axes, dynamo=False
        )
        quantization.quantize_static(
            floats,
            target,
            _Examples(examples),
            quant_format=quantization.QuantFormat.QOperator,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # 7-bit weights, which x86 without VNNI multiplies without saturating
            extra_options={"CalibMovingAverage": True},  # the mean of the batches' ranges, not the rare extreme
        )
    onnx.save(_doubling_by_copies(_taking_bytes(onnx.load(target))), target)


def _taking_bytes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Pixels are 8-bit already, so the step that would quantise them goes."""
    graph = model.graph
    first = next(node for node in graph.node if node.op_type == "QuantizeLinear")
    first.op_type = "Identity"
    del first.input[1:], graph.value_info[:]
    graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    return model


def _doubling_by_copies(model: onnx.ModelProto) -> onnx.ModelProto:
    """onnxruntime resizes 8-bit maps a byte at a time. With channels last, two concatenations give the same bytes."""
    nodes, make = [], onnx.helper.make_node
    for node in model.graph.node:
        if node.op_type != "Resize":
            nodes.append(node)
            continue
        name = node.output[0]
        addend = next(other.input[0] for other in model.graph.node if name in other.input)
        small, wide, tall, like, shape, large = (f"{name}/{step}" for step in range(6))
        nodes += [
            make("Transpose", [node.input[0]], [small], perm=(0, 2, 3, 1)),
            make("Concat", [small, small], [wide], axis=3),
            make("Concat", [wide, wide], [tall], axis=2),
            make("Transpose", [addend], [like], perm=(0, 2, 3, 1)),
            make("Shape", [like], [shape]),
            make("Reshape", [tall, shape], [large]),
            make("Transpose", [large], [name], perm=(0, 3, 1, 2)),
        ]
    graph = model.graph
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    return model
