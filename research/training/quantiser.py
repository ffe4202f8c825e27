"""A trained network in 8 bits. onnxruntime's quantiser chooses the scales."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from faceparse.vision.learned.network import Network
from research.training.layers import network_of
from research.training.networks import EightBitNet, ShotsNet


class _Shipped(nn.Module):
    def __init__(self, net: EightBitNet) -> None:
        super().__init__()
        self.net = net

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self.net.shipped(pixels)


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[Tensor]) -> None:
        self._batches = ({"pixels": batch.contiguous().numpy()} for batch in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._batches, None)


def quantised(net: EightBitNet, examples: list[Tensor]) -> Network:
    """With its heads. `examples` are batches of what `net.shipped` takes."""
    for batch in examples:  # so that the input is quantised with a scale of 1 about 128, as pixels are
        batch[0, 0, 0, :2] = torch.tensor([-128, 127])
    with tempfile.TemporaryDirectory() as scratch:
        floats, integers = Path(scratch) / "floats.onnx", Path(scratch) / "integers.onnx"
        example, axes = examples[0][:1], {"pixels": {0: "n"}}
        torch.onnx.export(
            _Shipped(net).eval(), (example,), floats, input_names=["pixels"], dynamic_axes=axes, dynamo=False
        )
        quantization.quantize_static(
            floats,
            integers,
            _Examples(examples),
            quant_format=quantization.QuantFormat.QOperator,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # 7-bit weights, which x86 without VNNI multiplies without saturating
            extra_options={"CalibMovingAverage": True},  # the mean of the batches' ranges, not the rare extreme
        )
        network = network_of(onnx.load(integers).graph, getattr(net, "TRIMS", {}))
    for name, head in net.named_children():
        if isinstance(head, nn.Linear):
            network.arrays[name] = np.c_[head.weight.detach(), head.bias.detach()]
    return network


def export_shots(net: ShotsNet, target: Path) -> None:
    """It is small enough to stay in floats."""
    example, axes = torch.zeros(1, net.first[0].in_channels, 8), {"features": {2: "frames"}}  # type: ignore[arg-type]
    torch.onnx.export(net.eval(), (example,), target, input_names=["features"], dynamic_axes=axes, dynamo=False)
