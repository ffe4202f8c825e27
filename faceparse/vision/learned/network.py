"""One of the 8-bit networks as it is stored, and laid out for this processor."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from faceparse.picture import Bytes
from faceparse.vision.faces import Floats
from faceparse.vision.kernels.convolution import INPUT_ZERO, STEP, Program, group_size, run, values
from faceparse.vision.kernels.simd import aligned
from faceparse.vision.kernels.tiles import PIXEL_OFFSET
from faceparse.vision.records import Records

# A layer's name is that of its module in training. The other fields are a step's.
LAYER = np.dtype(
    [
        ("name", "U32"),
        *((name, STEP[name]) for name in ("source", "addend", "gate", "stride", "margin", "scale", "zero")),
    ]
)


@dataclass
class Network:
    """A convolution has three arrays: NAME.kernel (outputs, rows, columns, inputs) of 7-bit integers, NAME.unit, which
    is what 1 stands for in each output's kernel, and NAME.bias. The other arrays are heads, which callers apply."""

    layers: Records
    arrays: dict[str, np.ndarray]

    @classmethod
    def load(cls, content: bytes) -> "Network":
        with np.load(io.BytesIO(content)) as stored:
            arrays = dict(stored)
        return cls(arrays.pop("layers"), arrays)

    def save(self, path: Path) -> None:
        np.savez(path, layers=self.layers, **self.arrays)  # type: ignore[arg-type]

    def _check(self) -> None:
        """The kernels check no index."""
        depths = [self.arrays[f"{self.layers['name'][0]}.kernel"].shape[3]]
        for name, source, addend, gate, stride, margin, *_ in self.layers.tolist():
            sound = source >= 0 and max(source, addend, gate) < len(depths)
            if sound and addend < 0:
                channels, _, columns, depth = (taps := self.arrays[f"{name}.kernel"]).shape
                sound = depth == depths[source] and columns * depth % 4 == 0 and stride > 0 and margin <= 1
                sound &= channels % 32 * (channels % 48) == 0 and max(-int(taps.min()), taps.max()) <= 64
            if not sound or (addend >= 0 and depths[addend] != depths[source]):
                raise ValueError(f"the layer {name} does not fit its network")
            depths.append(channels if addend < 0 else depths[source])

    @cached_property
    def program(self) -> Program:
        self._check()
        steps, weights, biases, scales = np.zeros(len(self.layers), STEP), list[np.ndarray](), list[np.ndarray](), []
        for field in LAYER.names[1:]:  # type: ignore[index]
            steps[field] = self.layers[field]
        scale_of, zero_of = np.r_[1, steps["scale"]], np.r_[INPUT_ZERO, steps["zero"]]
        for name, step in zip(self.layers["name"], steps, strict=True):
            if step["addend"] >= 0:
                shares = scale_of[maps := [step["source"], step["addend"]]] / step["scale"]
                step["mix"] = *shares, step["zero"] - shares @ zero_of[maps]
                continue
            taps, unit = self.arrays[f"{name}.kernel"], self.arrays[f"{name}.unit"] * scale_of[step["source"]]
            step["channels"], step["rows"], step["columns"], _ = taps.shape
            step["first_weight"], step["first_channel"] = 4 * sum(map(len, weights)), sum(map(len, biases))
            taps, group = taps.reshape(len(taps), -1), group_size(len(taps))
            weights.append(taps.view(np.int32).reshape(len(taps) // group, group, -1).swapaxes(1, 2).ravel())
            offset = (zero_of[step["source"]] - PIXEL_OFFSET) * taps.sum(1, np.int32)
            biases.append(np.rint(self.arrays[f"{name}.bias"] / unit - offset).astype(np.int32))
            scales.append((unit / step["scale"]).astype(np.float32))
        packed = np.concatenate(weights, out=aligned(sum(map(len, weights))).view(np.int32))
        return Program(steps, packed.view(np.int8), np.concatenate(biases), np.concatenate(scales))

    def index(self, module: str) -> int:
        """The step of the convolution in that module."""
        return self.layers["name"].tolist().index(f"{module}.0")

    def __call__(self, pixels: Bytes) -> Floats:
        """The last layer's values for (n, rows, columns, channels) pixels."""
        (cells,), last = run(self.program, pixels, np.array([len(self.layers) - 1])), self.layers[-1]
        return values(cells, last["scale"], last["zero"])
