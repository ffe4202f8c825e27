"""Cut detection: a frame begins a shot when it differs from the one before far more than recent frames did."""

from collections import deque

import numpy as np
from numba import njit

from faceparse.faces import Bytes, Floats
from faceparse.picture import Picture

_ROWS, _COLUMNS = 18, 32
_LEAST_CHANGE = 0.25  # unrelated pictures differ by about 1
_TIMES_RECENT = 2.0
_ALWAYS_A_CUT = 0.8
_PAN_CELLS = 2
_UNEXPLAINED = 0.62  # of the change must be left after allowing for a pan


class CutDetector:
    def __init__(self) -> None:
        self._previous: Floats | None = None
        self._recent: deque[float] = deque(maxlen=4)  # enough to span the repeats in footage of a low frame rate

    def is_cut(self, picture: Picture) -> bool:
        """Whether a cut lies between the last picture given and this one."""
        previous, self._previous = self._previous, _thumbnail(picture.planes[0], picture.columns[0])
        if previous is None:
            return False
        usual = max(self._recent) if self._recent else 0.1
        limit = min(_LEAST_CHANGE + _TIMES_RECENT * usual, _ALWAYS_A_CUT)
        change = _change(previous, self._previous, 0)
        if change > limit and _change(previous, self._previous, _PAN_CELLS) > _UNEXPLAINED * change:
            self._recent.clear()
            return True
        self._recent.append(change)
        return False


@njit(cache=True, fastmath=True)
def _thumbnail(luma: Bytes, columns: int) -> Floats:
    """Eight pixels a cell, less their mean and over their deviation, so that a flash or a fade changes little."""
    cells = np.zeros((_ROWS, _COLUMNS), np.float32)
    xs = np.empty(4 * _COLUMNS, np.uint32)
    for k in range(len(xs)):
        xs[k] = (2 * k + 1) * columns // (8 * _COLUMNS)
    for k in range(2 * _ROWS):
        line = luma[(2 * k + 1) * len(luma) // (4 * _ROWS)]
        for c in range(_COLUMNS):
            cells[k // 2, c] += line[xs[4 * c]] + line[xs[4 * c + 1]] + line[xs[4 * c + 2]] + line[xs[4 * c + 3]]
    flat = cells.ravel()
    total = squares = 0.0
    for value in flat:
        total += float(value)
        squares += float(value * value)
    mean = total / len(flat)
    gain = 1 / (np.sqrt(max(squares / len(flat) - mean**2, 0)) + 8 * 6)  # the 6 keeps noise in the dark from counting
    for k in range(len(flat)):
        flat[k] = (flat[k] - mean) * gain
    return cells


@njit(cache=True, fastmath=True)
def _change(a: Floats, b: Floats, reach: int) -> float:
    """The mean difference, at the best shift of up to `reach` cells."""
    least = 1e9
    for down in range(-reach, reach + 1):
        for across in range(-reach, reach + 1):
            total = np.float32(0)
            for y in range(reach, _ROWS - reach):
                for x in range(reach, _COLUMNS - reach):
                    total += abs(a[y, x] - b[y + down, x + across])
            least = min(least, float(total) / ((_ROWS - 2 * reach) * (_COLUMNS - 2 * reach)))
    return least
