"""A picture as its decoder left it, with the way to show it. No full-size copy is made until someone asks for one."""

import math
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)  # the shares of red and of blue in luma
NO_COLOUR = np.full((2, 2), 128, np.uint8)
# EXIF orientation: transposed, flip_x, flip_y
_TURNS = {2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}


@dataclass(slots=True)
class Picture:
    """8-bit Y, Cb and Cr planes that cover the same area, each at any resolution and with any row padding.

    To show it: transpose if `transposed`, then flip as flagged, then stretch to `width` x `height`. Every coordinate in
    faceparse is a pixel of that shown picture, so the planes may also be smaller than it (a JPEG decoded at half size).
    """

    planes: tuple[Bytes, Bytes, Bytes]  # each C-contiguous (rows, stride); only the first `columns[i]` are picture
    columns: tuple[int, int, int]
    width: int
    height: int
    full_range: bool = True  # luma runs 0-255, as in JPEG, and not 16-235
    transposed: bool = False
    flip_x: bool = False
    flip_y: bool = False
    exact_rgb: Bytes | None = None  # the shown picture, where the source was RGB to begin with
    matrix: tuple[float, float] = BT601

    @classmethod
    def from_rgb(cls, rgb: Bytes) -> "Picture":
        """From an upright (height, width, 3) array."""
        height, width = rgb.shape[:2]
        luma, cr, cb = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
        return cls((luma, cb, cr), (width, width, width), width, height, exact_rgb=rgb)  # type: ignore[arg-type]

    def plane(self, index: int, width: int, height: int) -> Bytes:
        """One plane, upright, at the given size, in the range it is stored in."""
        plane: np.ndarray = self.planes[index][:, : self.columns[index]]
        if self.transposed:
            width, height = height, width
        while plane.shape[1] >= 2 * width and plane.shape[0] >= 2 * height:  # only halving has a fast area filter
            plane = _halved(plane)
        if plane.shape != (height, width):
            plane = cv2.resize(plane, (width, height))
        if self.transposed:
            plane = cv2.transpose(plane)
        return np.ascontiguousarray(plane[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1])

    def rgb(self) -> Bytes:
        """The shown picture, (height, width, 3)."""
        if self.exact_rgb is not None:
            return self.exact_rgb
        return self._coloured([self.plane(index, self.width, self.height) for index in range(3)])

    def crop(self, to_picture: np.ndarray, width: int, height: int) -> Bytes:
        """RGB pixels from where the (2, 3) map sends them in the shown picture. Beyond its edge it is black."""
        planes, whole = [], np.array([*to_picture.tolist(), (0, 0, 1)])
        for index, black in enumerate((0 if self.full_range else 16, 128, 128)):
            plane = self.planes[index][:, : self.columns[index]]
            planes.append(_warped(plane, (self.to_plane(*plane.shape) @ whole).tolist(), width, height, black))
        return self._coloured(planes)

    def to_plane(self, rows: int, columns: int) -> np.ndarray:
        """The (2, 3) map from the shown picture's pixels to those of a stored plane of that size."""
        across, down = (-1 if self.flip_x else 1) / self.width, (-1 if self.flip_y else 1) / self.height
        x, y = (rows, columns) if self.transposed else (columns, rows)
        axes = (across * x, 0, (across / 2 + self.flip_x) * x - 0.5), (0, down * y, (down / 2 + self.flip_y) * y - 0.5)
        return np.array(axes[::-1] if self.transposed else axes)

    def shown(self, width: int, height: int, orientation: int) -> "Picture":
        """For a picture as stored: the same at that size, and turned as the EXIF orientation says."""
        transposed, flip_x, flip_y = turn = tuple(map(bool, _TURNS.get(orientation, (0, 0, 0))))
        exact_rgb = None if any(turn) or width != self.width else self.exact_rgb
        size = (height, width) if transposed else (width, height)
        return Picture(
            self.planes, self.columns, *size, self.full_range, transposed, flip_x, flip_y, exact_rgb, self.matrix
        )

    def turned(self, quarters: int) -> "Picture":
        """Shown so many quarter turns further clockwise."""
        picture = replace(self, exact_rgb=None)
        for _ in range(quarters % 4):
            picture.width, picture.height = picture.height, picture.width
            picture.transposed, picture.flip_x, picture.flip_y = (
                not picture.transposed,
                not picture.flip_y,
                picture.flip_x,
            )
        return picture

    @property
    def facts(self) -> dict[str, int]:
        """Columns of the `files` table."""
        quarters = 3 - 2 * self.flip_x if self.transposed else 2 * self.flip_y
        return {"width": self.width, "height": self.height, "rotation_deg": 90 * quarters}

    def _coloured(self, planes: list[Bytes]) -> Bytes:
        return cv2.transform(cv2.merge(planes), _to_rgb(self.matrix, self.full_range))  # type: ignore[return-value]


@cache
def _to_rgb(matrix: tuple[float, float], full_range: bool) -> np.ndarray:
    (red, blue), green = matrix, 1 - sum(matrix)
    mixing = np.array(
        [[1, 0, 2 - 2 * red], [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green], [1, 2 - 2 * blue, 0]]
    )
    mixing *= 1 if full_range else (255 / 219, 255 / 224, 255 / 224)
    return np.c_[mixing, -mixing @ (0 if full_range else 16, 128, 128)]


def _warped(plane: np.ndarray, to_plane: list[list[float]], width: int, height: int, outside: int) -> Bytes:
    """Where it shrinks, the region is halved first, so that fine detail does not turn into noise."""
    if plane.size <= 4:  # the blank colour of a grey picture
        return np.full((height, width), plane[0, 0], np.uint8)
    if (step := min(math.hypot(*axis[:2]) for axis in to_plane)) >= 2:
        spans = []
        for (across, down, origin), size in zip(to_plane, plane.shape[::-1], strict=True):
            corners = [origin + across * x + down * y for x in (0, width) for y in (0, height)]
            first = min(max(int(min(corners) - 2 * step), 0), size - 1)
            spans.append(slice(first, max(int(max(corners) + 2 * step), first + 1)))
        plane = plane[spans[1], spans[0]]
        to_plane = [[a, b, origin - span.start] for (a, b, origin), span in zip(to_plane, spans, strict=True)]
        while step >= 2 and min(plane.shape) >= 2:
            plane, step = _halved(plane), step / 2
            to_plane = [[a / 2, b / 2, (origin - 0.5) / 2] for a, b, origin in to_plane]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(plane, np.array(to_plane), (width, height), flags=flags, borderValue=outside))


def _halved(plane: np.ndarray) -> np.ndarray:
    even = plane[: len(plane) & ~1, : plane.shape[1] & ~1]
    return cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
