"""The proposer and the parts network: one small U-shaped body with two kinds of head.

Plain 3x3 convolutions, since in 8 bits they do three times the arithmetic of separable ones in the same time.
Input is (n, 8, height / 2, width / 2), less 128: the four luma pixels of each 2x2 block, Cb, Cr and two zeros.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceparse.model.shapes import CELLS


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return _conv(inputs, outputs, size, stride).append(nn.ReLU(inplace=True))


def _stage(inputs: int, outputs: int, more: int) -> nn.Sequential:
    return nn.Sequential(_layer(inputs, outputs, stride=2), *(_layer(outputs, outputs) for _ in range(more)))


class Body(nn.Module):
    """Features at stride 8 that have seen the whole face, and the stride-32 features they learned it from."""

    def __init__(self, fine_layers: int) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(_stage(8, 32, fine_layers), _stage(32, 64, 1))
        self.to_16 = _stage(64, 96, 1)
        self.to_32 = _stage(96, 128, 1)
        self.from_32 = _layer(128, 96, 1)
        self.at_16 = nn.Sequential(_layer(96, 64))
        self.at_8 = _layer(64, 64)

    def forward(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.to_8(blocks)
        middle = self.to_16(fine)
        coarse = self.to_32(middle)
        middle = self.at_16(middle + functional.interpolate(self.from_32(coarse), scale_factor=2))
        return self.at_8(fine + functional.interpolate(middle, scale_factor=2)), coarse


class ProposerNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = Body(fine_layers=0)
        self.head = nn.Conv2d(64, 5, 1)
        self.head.bias.data[0] = -5  # type: ignore[union-attr]

    def shipped(self, blocks: Tensor) -> tuple[Tensor]:
        return (self.body(blocks)[0],)

    def forward(self, blocks: Tensor) -> Tensor:
        """For each cell: a logit, the window's centre from the cell's in sides, the log of its side, its roll."""
        (features,) = self.shipped(blocks)
        with torch.autocast(blocks.device.type, enabled=False):
            return self.head(features.float())


class PartsNet(nn.Module):
    """Only `shipped` runs as a network. The heads are the trees' 1x1 filters, applied where the search asks."""

    def __init__(self) -> None:
        super().__init__()
        self.body = Body(fine_layers=1)
        self.local = _layer(64, 96, 1)
        self.pooled = nn.Sequential(nn.Conv2d(128, 128, CELLS // 4, bias=False), nn.BatchNorm2d(128), nn.ReLU())
        self.parts = nn.Conv2d(96, 3 * 68, 1)
        self.whole = nn.Linear(128, 7)

    def shipped(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        fine, coarse = self.body(blocks)
        return self.local(fine), self.pooled(coarse)

    def forward(self, blocks: Tensor) -> tuple[Tensor, Tensor]:
        """(n, 3, 68, cells): response and x and y offsets; and (n, 7): a face logit and two rows of the rotation."""
        local, pooled = self.shipped(blocks)
        with torch.autocast(blocks.device.type, enabled=False):
            return self.parts(local.float()).reshape(-1, 3, 68, CELLS**2), self.whole(pooled.float().flatten(1))
