"""A tiny copy of each frame, and whether it differs from the one before far more than recent frames did.

That is known at once, which tracking needs. Shots are decided later, from the thumbnails on both sides of a frame.
"""

from collections import deque

import numpy as np

from faceparse.picture import Bytes, Picture
from faceparse.vision.faces import Floats
from faceparse.vision.frames import COLOUR_PX, THUMBNAIL, THUMBNAIL_PX
from faceparse.vision.kernels.cache import inner, kernel
from faceparse.vision.kernels.simd import prefetch

_LEAST_CHANGE = 0.25  # unrelated pictures differ by about 1
_TIMES_RECENT = 2.0
_ALWAYS_ABRUPT = 0.8
_PAN_CELLS = 2
_UNEXPLAINED = 0.62  # of the change must be left after allowing for a pan
_LUMA = THUMBNAIL_PX**2


class ChangeWatcher:
    def __init__(self) -> None:
        self._previous: Floats | None = None
        self._recent: deque[float] = deque(maxlen=4)  # enough to span the repeats in footage of a low frame rate

    def see(self, picture: Picture) -> tuple[bytes, bool]:
        """The picture's thumbnail, and whether the change from the last one is abrupt."""
        thumbnail, previous = np.empty(THUMBNAIL.shape, np.uint8), self._previous
        self._previous = _sample(*picture.planes, *picture.columns, thumbnail)
        if previous is None:
            return thumbnail.tobytes(), False
        limit = min(_LEAST_CHANGE + _TIMES_RECENT * max(self._recent, default=0.1), _ALWAYS_ABRUPT)
        change = _change(previous, self._previous, 0)
        abrupt = change > limit and _change(previous, self._previous, _PAN_CELLS) > _UNEXPLAINED * change
        if abrupt:
            self._recent.clear()
        else:
            self._recent.append(change)
        return thumbnail.tobytes(), abrupt


@inner(allocates=True)
def _shrink(plane: Bytes, columns: int, out: Bytes) -> None:
    """Into a square. Each cell is the mean of 3 x 4 pixels spread over it."""
    side = round(len(out) ** 0.5)
    xs, sums = np.empty(4 * side, np.uint32), np.empty(side, np.uint32)
    for k in range(len(xs)):
        xs[k] = (2 * k + 1) * columns // (8 * side)
    for row in range(side):
        sums[:] = 6
        for k in range(3 * row, 3 * row + 3):
            line = plane[(2 * k + 1) * len(plane) // (6 * side)]
            ahead = (2 * k + 7) * len(plane) // (6 * side) * plane.shape[1]
            for x in range(0, columns, max(64, columns // len(xs))):
                prefetch(plane, ahead + x)
            for c in range(side):
                sums[c] += line[xs[4 * c]] + line[xs[4 * c + 1]] + line[xs[4 * c + 2]] + line[xs[4 * c + 3]]
        for c in range(side):
            out[row * side + c] = sums[c] // 12


@kernel(fastmath=True)
def _sample(luma: Bytes, cb: Bytes, cr: Bytes, columns: int, cb_columns: int, cr_columns: int, out: Bytes) -> Floats:
    """Also returns the luma less its mean and over its deviation, so that a flash or a fade changes it little.

    Black bars are left out of both, and of the comparison.
    """
    _shrink(luma, columns, out[:_LUMA])
    _shrink(cb, cb_columns, out[_LUMA : _LUMA + COLOUR_PX**2])
    _shrink(cr, cr_columns, out[_LUMA + COLOUR_PX**2 :])
    lit_rows, lit_columns = np.zeros(THUMBNAIL_PX, np.bool_), np.zeros(THUMBNAIL_PX, np.bool_)
    for k in range(_LUMA):
        if out[k] > 18 or out[k] != out[0]:
            lit_rows[k // THUMBNAIL_PX] = lit_columns[k % THUMBNAIL_PX] = True
    count, total, squares = 1e-6, 0.0, 0.0
    for k in range(_LUMA):
        if lit_rows[k // THUMBNAIL_PX] and lit_columns[k % THUMBNAIL_PX]:
            count, total, squares = count + 1, total + out[k], squares + float(out[k]) ** 2
    mean, cells = total / count, np.zeros((THUMBNAIL_PX, THUMBNAIL_PX), np.float32)
    gain = min(_LUMA / count, 4) / (np.sqrt(max(squares / count - mean**2, 0)) + 5)  # the 5 keeps noise from counting
    for k in range(_LUMA):
        if lit_rows[k // THUMBNAIL_PX] and lit_columns[k % THUMBNAIL_PX]:
            cells[k // THUMBNAIL_PX, k % THUMBNAIL_PX] = (out[k] - mean) * gain
    return cells


@kernel(fastmath=True)
def _change(a: Floats, b: Floats, reach: int) -> float:
    """The mean difference, at the best shift of up to `reach` cells."""
    least = 1e9
    for down in range(-reach, reach + 1):
        for across in range(-reach, reach + 1):
            total = np.float32(0)
            for y in range(reach, THUMBNAIL_PX - reach):
                for x in range(reach, THUMBNAIL_PX - reach):
                    total += abs(a[y, x] - b[y + down, x + across])
            least = min(least, float(total) / (THUMBNAIL_PX - 2 * reach) ** 2)
    return least
