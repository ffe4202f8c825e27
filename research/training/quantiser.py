"""A trained network as an 8-bit ONNX file that takes and gives channels last."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from faceparse.vision.learned.network import session
from research.training.centring import Centring
from research.training.networks import EmbedderNet, FaceNet, ProposerNet, ShotsNet


class _ChannelsLast(nn.Module):
    def __init__(self, net: FaceNet | ProposerNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, blocks: Tensor) -> tuple[Tensor, ...]:
        return tuple(out.permute(0, 2, 3, 1) for out in self.net.shipped(blocks.permute(0, 3, 1, 2)))


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, name: str, batches: Iterable[Tensor]) -> None:
        self._batches = ({name: batch.contiguous().numpy()} for batch in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def _quantised(net: nn.Module, name: str, axes: dict[int, str], examples: list[Tensor]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as scratch:
        floats, integers = Path(scratch) / "floats.onnx", Path(scratch) / "integers.onnx"
        torch.onnx.export(
            net.eval(), (examples[0][:1],), floats, input_names=[name], dynamic_axes={name: axes}, dynamo=False
        )
        quantization.quantize_static(
            floats,
            integers,
            _Examples(name, examples),
            quant_format=quantization.QuantFormat.QOperator,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # 7-bit weights, which x86 without VNNI multiplies without saturating
            extra_options={"CalibMovingAverage": True},  # the mean of the batches' ranges, not the rare extreme
        )
        return onnx.load(integers)


def export(net: FaceNet | ProposerNet, examples: list[Tensor], target: Path) -> None:
    axes = {0: "n", 1: "rows", 2: "columns"} if isinstance(net, ProposerNet) else {0: "n"}
    for batch in examples:  # so that the input is quantised with a scale of 1 about 128, as pixels are
        batch[0, 0, 0, :2] = torch.tensor([-128, 127])
    model = _quantised(_ChannelsLast(net), "blocks", axes, [batch.permute(0, 2, 3, 1) for batch in examples])
    onnx.save(_doubling_by_copies(_taking_bytes(model)), target)


def export_embedder(net: EmbedderNet, examples: list[Tensor], strangers: Iterable[np.ndarray], target: Path) -> None:
    """`strangers` are aligned faces, to which the last step is fitted. That step stays in floats."""
    body = _quantised(net, "rgb", {0: "n"}, examples)
    network = session(body.SerializeToString())
    blobs = (np.array([rgb.transpose(2, 0, 1)], np.float32) for rgb in strangers)
    vectors = np.array([network.run(None, {"rgb": blob})[0][0] for blob in blobs])
    example, axes = torch.from_numpy(vectors[:1]), {"raw": {0: "n"}}
    torch.onnx.export(Centring(vectors), (example,), target, input_names=["raw"], dynamic_axes=axes, dynamo=False)
    link = body.graph.output[0].name, "last/raw"
    onnx.save(onnx.compose.merge_models(body, onnx.compose.add_prefix(onnx.load(target), "last/"), [link]), target)


def export_shots(net: ShotsNet, target: Path) -> None:
    """It is small enough to stay in floats."""
    example, axes = torch.zeros(1, net.first[0].in_channels, 8), {"features": {2: "frames"}}  # type: ignore[arg-type]
    torch.onnx.export(net.eval(), (example,), target, input_names=["features"], dynamic_axes=axes, dynamo=False)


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
