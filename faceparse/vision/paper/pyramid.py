"""Zhu and Ramanan's image pyramid, of which any rectangle of any level can be made alone.

Shrinking is linear and works one axis at a time, so all the steps down to a level fold into one sparse matrix an axis.
Levels count as in the papers: 6 is the picture itself, and those below it are never searched.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from faceparse.picture import Bytes
from faceparse.vision.kernels.cache import kernel

INTERVAL = 5  # I: levels in an octave
CELL = 4  # S: a HOG cell's side in a level's pixels
FIRST = INTERVAL + 1  # I + K

Doubles = NDArray[np.float64]
Matrix = tuple[NDArray[np.intp], NDArray[np.uintp], Doubles]  # compressed rows: starts, columns, weights


def levels(width: int, height: int) -> range:
    return range(FIRST, FIRST + 1 + math.floor(INTERVAL * math.log2(min(width, height) / (5 * CELL))))


def scale_factor(level: float) -> float:
    """Eq. 9: a level's pixels for each of the picture's."""
    return 2 ** (-(level - FIRST) / INTERVAL)


def level_size(size: int, level: int) -> int:
    octave, step = divmod(level - FIRST, INTERVAL)
    return math.ceil(size * scale_factor(FIRST + step) - 0.5) >> octave


def level_image(rgb: Bytes, level: int, rows: slice = slice(None), columns: slice = slice(None)) -> Doubles:
    """A rectangle of one level, as (3, rows, columns)."""
    height, width = rgb.shape[:2]
    down, across = _shrink(height, level), _shrink(width, level)
    top, bottom, _ = rows.indices(len(down[0]) - 1)
    left, right, _ = columns.indices(len(across[0]) - 1)
    return _resample(
        rgb.reshape(height, -1), (down[0][top : bottom + 1], *down[1:]), (across[0][left : right + 1], *across[1:])
    )


@lru_cache(maxsize=256)
def _shrink(size: int, level: int) -> Matrix:
    count = level_size(size, level)
    out = np.arange(count)[:, None]
    if level < FIRST + INTERVAL:  # the mean over the interval that each pixel covers
        ratio = size / count
        sources = (out * ratio).astype(int) + np.arange(3)
        overlaps = np.minimum(sources + 1, (out + 1) * ratio) - np.maximum(sources, out * ratio)
        matrix = _sparse(np.minimum(sources, size - 1), np.where(overlaps > 1e-3, overlaps / ratio, 0), size)
    else:  # half of the level an octave below
        starts, columns, weights = _shrink(size, level - INTERVAL)
        sources = np.clip(2 * out + np.arange(-2, 3), 0, 2 * count - 2)
        halve = _sparse(sources, np.tile(np.array([1, 4, 6, 4, 1]) / 16, (count, 1)), len(starts) - 1)
        matrix = halve @ csr_array((weights, columns, starts), (len(starts) - 1, size))
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix.indptr.astype(np.intp), matrix.indices.astype(np.uintp), matrix.data


def _sparse(sources: NDArray[np.intp], weights: Doubles, size: int) -> csr_array:
    count, taps = sources.shape
    return csr_array((weights.ravel(), sources.ravel(), np.arange(count + 1) * taps), (count, size))


@kernel()
def _resample(rgb: Bytes, down: Matrix, across: Matrix) -> Doubles:
    (row_starts, rows, row_weights), (starts, columns, weights) = down, across
    image = np.empty((3, len(row_starts) - 1, len(starts) - 1))
    left, right = np.intp(columns[starts[0]]), np.intp(columns[starts[-1] - 1]) + 1
    line = np.empty((right - left, 3))
    flat = line.reshape(-1)
    for y in range(image.shape[1]):
        for at in range(len(flat)):
            flat[at] = 0
        for tap in range(row_starts[y], row_starts[y + 1]):
            source, weight = rgb[rows[tap], 3 * left : 3 * right], row_weights[tap]
            for at in range(len(flat)):
                flat[at] += weight * source[at]
        for x in range(image.shape[2]):
            red = green = blue = 0.0
            for tap in range(np.uintp(starts[x]), np.uintp(starts[x + 1])):
                column, weight = columns[tap] - np.uintp(left), weights[tap]
                red += weight * line[column, 0]
                green += weight * line[column, 1]
                blue += weight * line[column, 2]
            image[0, y, x], image[1, y, x], image[2, y, x] = red, green, blue
    return image
