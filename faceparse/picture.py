"""A picture as its decoder left it, with the way to show it. No full-size copy is made until someone asks for one."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceparse.faces import Bytes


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
            even = plane[: plane.shape[0] & ~1, : plane.shape[1] & ~1]
            plane = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        plane = cv2.resize(plane, (width, height))
        if self.transposed:
            plane = cv2.transpose(plane)
        return np.ascontiguousarray(plane[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1])

    def rgb(self) -> Bytes:
        """The shown picture, (height, width, 3)."""
        if self.exact_rgb is not None:
            return self.exact_rgb
        planes = [self.plane(index, self.width, self.height) for index in (0, 2, 1)]
        if not self.full_range:
            gains = (255 / 219, 16, 0), (255 / 224, 128, 128), (255 / 224, 128, 128)
            planes = [
                cv2.addWeighted(plane, gain, plane, 0, new - gain * old)  # type: ignore[misc]
                for plane, (gain, old, new) in zip(planes, gains, strict=True)
            ]
        return cv2.cvtColor(cv2.merge(planes), cv2.COLOR_YCrCb2RGB)  # type: ignore[return-value]
