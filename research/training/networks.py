"""The networks that find, describe and tell apart faces.

They are plain 3x3 convolutions, since in 8 bits those do three times the arithmetic of separable ones in the same time.
Except for the embedder, the input is (n, 8, height / 2, width / 2), less 128: the four luma pixels of each 2x2 block,
Cb, Cr and two zeros. Only `shipped` is exported. The heads are applied by kernels, where the search asks for them.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceparse.vision.embedder import SEEN
from faceparse.vision.learned.shapes import CELLS
from faceparse.vision.shots import FEATURES

EMBEDDING_SIZE = 192


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, padded: bool = True) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2 * padded, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1, padded: bool = True) -> nn.Sequential:
    return _conv(inputs, outputs, size, stride, padded).append(nn.ReLU(inplace=True))


def _stage(inputs: int, outputs: int, more: int) -> nn.Sequential:
    return nn.Sequential(_layer(inputs, outputs, stride=2), *(_layer(outputs, outputs) for _ in range(more)))


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2)


class Body(nn.Module):
    """Features at stride 8 that have seen the whole face, and the stride-32 features they learned it from."""

    def __init__(self, fine_layers: int) -> None:
        super().__init__()
        fine, middle, coarse = 64, 96, 128
        self.to_8 = nn.Sequential(_stage(8, 32, fine_layers), _stage(32, fine, 1))
        self.to_16 = _stage(fine, middle, 1)
        self.to_32 = _stage(middle, coarse, 1)
        self.from_32 = _layer(coarse, middle, 1)
        self.at_16 = nn.Sequential(_layer(middle, fine))
        self.at_8 = _layer(fine, fine)

    def forward(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.to_8(blocks)
        middle = self.to_16(fine)
        coarse = self.to_32(middle)
        middle = self.at_16(middle + _doubled(self.from_32(coarse)))
        return self.at_8(fine + _doubled(middle)), coarse


class ProposerNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = Body(0)
        self.head = nn.Linear(64, 6)
        self.head.bias.data[0] = -5

    def shipped(self, blocks: Tensor) -> tuple[Tensor]:
        return (self.body(blocks)[0],)

    def forward(self, blocks: Tensor) -> Tensor:
        """(n, cells, 6): a logit, the window's centre from the cell's in sides, the log of its side, and the cosine
        and sine of its roll."""
        (features,) = self.shipped(blocks)
        with torch.autocast(blocks.device.type, enabled=False):
            return self.head(features.permute(0, 2, 3, 1).flatten(1, 2).float())


class _FaceNet(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.parts, self.eyes, self.whole = nn.Linear(channels, 3 * 68), nn.Linear(channels, 2), nn.Linear(128, 7)

    def shipped(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def forward(self, blocks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(n, cells, 3, 68): each point's response and x and y offsets. (n, cells, 2): logits that the right eye and
        the left are open. (n, 7): a face logit and two rows of the head's rotation."""
        local, pooled = self.shipped(blocks)
        with torch.autocast(blocks.device.type, enabled=False):
            local = local.permute(0, 2, 3, 1).flatten(1, 2).float()
            return self.parts(local).unflatten(2, (3, 68)), self.eyes(local), self.whole(pooled.float().flatten(1))


class PartsNet(_FaceNet):
    def __init__(self) -> None:
        super().__init__(96)
        self.body = Body(1)
        self.local = _layer(64, 96, 1)
        self.pooled = _layer(128, 128, CELLS // 4, padded=False)

    def shipped(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        fine, coarse = self.body(blocks)
        return self.local(fine), self.pooled(coarse)


class LightNet(_FaceNet):
    """The same cells from a smaller crop that takes in more of the surroundings, at stride 4."""

    TRIMS: ClassVar = {"local.0": 1}  # cells at each edge of its input that a convolution leaves out

    def __init__(self) -> None:
        super().__init__(48)
        self.to_4, self.to_8, self.to_16 = _stage(8, 32, 1), _stage(32, 64, 1), _stage(64, 96, 1)
        self.pooled = _layer(96, 128, 4, padded=False)
        self.from_16, self.at_8, self.local = _layer(96, 64, 1), _layer(64, 32), _layer(32, 48, padded=False)

    def shipped(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.to_4(blocks)
        middle = self.to_8(fine)
        coarse = self.to_16(middle)
        fine = fine + _doubled(self.at_8(middle + _doubled(self.from_16(coarse))))
        return self.local(fine[:, :, 1:-1, 1:-1]), self.pooled(coarse)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = _layer(channels, channels), _conv(channels, channels)
        nn.init.constant_(self.second[1].weight, 0.3)  # type: ignore[arg-type]

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features))


class EmbedderNet(nn.Module):
    """From (n, 3, 112, 112) aligned RGB faces, 0 to 255. The vector is shorter the less the picture tells."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _layer(3, 64, 4, 4, padded=False)
        self.layers = nn.Sequential(
            _Residual(64),
            _layer(64, 128, stride=2), _Residual(128), _Residual(128),
            _layer(128, 256, stride=2), _Residual(256), _Residual(256),
        )  # fmt: skip
        self.vector = nn.Sequential(nn.Conv2d(256, EMBEDDING_SIZE, (6, 5), bias=False), nn.BatchNorm2d(EMBEDDING_SIZE))
        nn.init.constant_(self.vector[1].weight, 0.05)  # type: ignore[arg-type]

    def shipped(self, pixels: Tensor) -> tuple[Tensor]:
        return (self.vector(self.layers(self.stem(pixels))),)

    def forward(self, rgb: Tensor) -> Tensor:
        return self.shipped(rgb[..., *SEEN] - 128)[0].flatten(1)


class ShotsNet(nn.Module):
    """From (n, FEATURES, frames) to each frame's logits of a cut, of a gradual change's middle, and of being in one."""

    def __init__(self) -> None:
        super().__init__()

        def layer(inputs: int, size: int, gap: int) -> nn.Sequential:
            convolution = nn.Conv1d(inputs, 64, size, padding=gap * (size // 2), dilation=gap, bias=False)
            return nn.Sequential(convolution, nn.BatchNorm1d(64), nn.ReLU())

        self.first = layer(FEATURES, 1, 1)
        self.layers = nn.ModuleList(layer(64, 3, gap) for gap in (1, 2, 4, 8, 16, 1, 2))
        self.head = nn.Conv1d(64, 3, 1)

    def forward(self, features: Tensor) -> Tensor:
        features = self.first(features)
        for layer in self.layers:
            features = features + layer(features)
        return self.head(features)


FaceNet = PartsNet | LightNet
EightBitNet = ProposerNet | FaceNet | EmbedderNet
