"""Every training photo, at every halving, in one array on the training device, and crops cut from it.

Nothing that draws a batch waits for the device or makes a tensor from Python values, so a whole training step can be
recorded as one CUDA graph.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

LEVELS = 5
FULLY_LABELLED = ("wider", "objects", "pets", "houses", "backgrounds")  # elsewhere the teachers miss some hard faces


def fused(function: Callable[..., Any], device: torch.device) -> Callable[..., Any]:
    """On a GPU, a chain of large element-wise steps as one kernel."""
    return torch.compile(function, dynamic=False) if device.type == "cuda" else function


def _decoded(file: np.ndarray) -> list[np.ndarray]:
    image = cv2.imdecode(file, cv2.IMREAD_COLOR)
    assert image is not None
    levels = [cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb)]
    while len(levels) < LEVELS:
        padded = cv2.copyMakeBorder(
            levels[-1], 0, levels[-1].shape[0] % 2, 0, levels[-1].shape[1] % 2, cv2.BORDER_REPLICATE
        )
        levels.append(cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return levels


class Lottery:
    """Draws indices in proportion to weights."""

    def __init__(self, weights: np.ndarray, device: torch.device) -> None:
        self._edges = torch.tensor(np.cumsum(weights, dtype=float) / weights.sum(dtype=float), device=device)

    def __call__(self, count: int) -> Tensor:
        tickets = torch.rand(count, device=self._edges.device, dtype=torch.float64)
        return torch.searchsorted(self._edges, tickets).clamp_(max=len(self._edges) - 1)


class Store:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.device = device
        self.labels = labels = dict(np.load(folder / "labels.npz"))
        self._load_pixels(folder)
        self.owners = torch.tensor(labels["owners"], device=device)
        self.windows, self.points, self.rotations, self.trusts = (
            torch.tensor(labels[name], device=device).float() for name in ("windows", "points", "rotations", "trusts")
        )
        # For each photo, padded: centre, side, roll, trust in the roll, and 1 for a face or -1 for a doubtful one.
        doubtful = labels["doubtful"]
        owners = np.r_[labels["owners"], doubtful[:, 0].astype(int)]
        rows = np.r_[
            np.c_[labels["windows"], labels["trusts"], np.ones(len(labels["trusts"]))],
            np.c_[doubtful[:, 1:], np.tile((0, 0, -1), (len(doubtful), 1))],
        ]
        order = np.argsort(owners, kind="stable")
        slots = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
        table = np.tile(np.array([-1e4, -1e4, 1, 0, 0, 0], "f4"), (len(labels["sets"]), slots.max() + 1, 1))
        table[owners[order], slots] = rows[order]
        self.faces_of = torch.tensor(table, device=device)
        complete = np.isin(labels["sets"], FULLY_LABELLED)
        self.complete = torch.tensor(complete, device=device)
        self._faceless = Lottery(complete & (table[:, 0, 5] == 0), device)
        self.crop_often = fused(self.crop, device)

    def _load_pixels(self, folder: Path) -> None:
        """Decoded once into a file beside the photos, which a CPU then reads in place."""
        cache, shapes_file = folder / "pixels.bin", folder / "shapes.npy"
        if not shapes_file.exists():
            shapes = []
            with ThreadPoolExecutor() as pool, cache.open("wb") as out:
                for part in map(np.load, sorted(folder.glob("photos-*.npz"))):
                    for levels in pool.map(_decoded, np.split(part["data"], np.cumsum(part["lengths"])[:-1])):
                        shapes.append([level.shape[1::-1] for level in levels])
                        out.writelines(levels)  # type: ignore[arg-type]
            np.save(shapes_file, shapes)
        sizes = np.load(shapes_file)
        counts = sizes.prod(2)
        self._starts = torch.tensor(counts.cumsum().reshape(counts.shape) - counts, device=self.device)
        self.sizes = torch.tensor(sizes, device=self.device)  # (photos, levels, 2): width and height
        self._pixels = torch.from_file(str(cache), size=3 * int(counts.sum()), dtype=torch.uint8).to(self.device)
        self._channels = torch.tensor([0, 2, 1], device=self.device).view(1, 3, 1, 1)

    def crop(
        self, photos: Tensor, to_photo: Tensor, pixels: int, softness: Tensor | float = 1, edges: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """(n, 3, pixels, pixels) of Y, Cb and Cr, and where that lies inside the photo.

        `to_photo` (n, 2, 3) maps offsets from the crop's centre to the photo's pixels. A `softness` of 4 gives a crop
        that was enlarged about four times. `edges` (n, 2, 2), the least and the greatest x and y, trims the photos.
        """
        level = (to_photo[:, :, 0].norm(dim=1) * softness).log2().add(0.25).floor().clamp(0, LEVELS - 1).long()
        width, height = self.sizes[photos, level].view(-1, 2, 1, 1, 1).unbind(1)
        wanted = torch.stack(grid(to_photo, pixels), 1)
        low, high = torch.zeros_like(to_photo[:, :, 0]), self.sizes[photos, 0] - 1.0
        if edges is not None:
            low, high = low.maximum(edges[:, 0]), high.minimum(edges[:, 1])
        held = wanted.clamp(low[..., None, None], high[..., None, None])
        inside = (held - wanted).abs().amax(1, keepdim=True) < 0.5
        x, y = ((held + 0.5) / 2.0 ** level.view(-1, 1, 1, 1) - 0.5).split(1, 1)
        x, y = x.clamp(min=0).minimum(width - 1.001), y.clamp(min=0).minimum(height - 1.001)
        first = 3 * (self._starts[photos, level].view(-1, 1, 1, 1) + y.long() * width + x.long()) + self._channels
        across, down = x.frac(), y.frac()
        top, bottom = (
            self._pixels.take(row).float().lerp(self._pixels[3:].take(row).float(), across)
            for row in (first, first + 3 * width)
        )
        return top.lerp(bottom, down), inside

    def on_a_face(self, photos: Tensor, centre: Tensor, side: Tensor) -> Tensor:
        """Whether each window is near enough to a face, sure or doubtful, that it may be taken for it."""
        others = self.faces_of[photos]
        close = (others[..., :2] - centre[:, None]).abs().amax(2) < 0.55 * others[..., 2].maximum(side[:, None])
        return (close & ((others[..., 2] / side[:, None]).log().abs() < 0.7)).any(1)

    def scenery(self, count: int, pixels: int) -> Tensor:
        """Crops of photos without faces."""
        photos = self._faceless(count)
        size = self.sizes[photos, 0].float()
        step = size.amin(1) / pixels * torch.rand(count, device=self.device).mul(0.8).add(0.15)
        centre = size * torch.rand(count, 2, device=self.device).mul(0.4).add(0.3)
        return self.crop_often(photos, similarity(centre, step, torch.randn(count, device=self.device) * 0.4), pixels)[
            0
        ]


def similarity(centre: Tensor, step: Tensor, turn: Tensor, stretch: Tensor | float = 1) -> Tensor:
    """(n, 2, 3) maps that stretch x (mirror it, if negative), scale, turn clockwise and move to `centre`."""
    cos, sin = step * turn.cos(), step * turn.sin()
    return torch.stack([cos * stretch, -sin, centre[:, 0], sin * stretch, cos, centre[:, 1]], 1).view(-1, 2, 3)


def grid(maps: Tensor, pixels: int) -> tuple[Tensor, ...]:
    """x and y, each (n, pixels, pixels), to which the maps send a square of pixels centred on 0."""
    offsets = torch.arange(pixels, device=maps.device) - (pixels - 1) / 2
    across, down, shift = maps[..., None, None].unbind(2)
    return ((across * offsets + shift) + down * offsets[:, None]).unbind(1)


def inverse(maps: Tensor) -> Tensor:
    a, b, x, c, d, y = maps.flatten(1).unbind(1)
    rows = torch.stack([d, -b, b * y - d * x, -c, a, c * x - a * y], 1)
    return (rows / (a * d - b * c)[:, None]).view(-1, 2, 3)


def moved(maps: Tensor, points: Tensor) -> Tensor:
    """(n, k, 2) points through (n, 2, 3) maps."""
    return (maps[:, None, :, :2] * points[:, :, None]).sum(3) + maps[:, None, :, 2]
