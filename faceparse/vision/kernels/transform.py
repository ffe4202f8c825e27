"""The distance transform of eq. 7, as a maximum: the message that a part sends its parent.

The usual lower envelope of parabolas branches at every cell. Here each axis is instead scanned a vector at a time, and
only as far as a spring can stretch before it costs more than the whole spread of the part's scores. The result is the
same, and the time is still linear in the number of cells.

A map of scores is a triple (at, width, height) in one flat array, its rows padded to whole vectors and fours.
"""

import math

import numpy as np

from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import inner
from faceparse.vision.kernels.simd import LANES, count_from, first_lanes, larger, largest, load, load_one, splat, store

Map = tuple[int, int, int]
Spring = tuple[float, float, float]  # along one axis: parent cell p and child cell c are d = p + shift - c apart, and
# cost (square * d + linear) * d; as (shift, square, linear)


@inner(error_model="numpy")
def padded(width: int, height: int) -> tuple[int, int]:
    return (width + LANES - 1) & -LANES, (height + 3) & -4


@inner(error_model="numpy")
def extremes(scores: Floats, at: int, stride: int, width: int, height: int) -> tuple[float, float]:
    """The least and the greatest score in a rectangle."""
    high = negated = splat(-np.inf)
    for x in range(0, width, LANES):
        for y in range(height):
            lanes = load(scores, at + y * stride + x)
            high = first_lanes(width - x, larger(lanes, high), high)
            negated = first_lanes(width - x, larger(splat(0) - lanes, negated), negated)
    return -largest(negated), largest(high)


@inner(error_model="numpy")
def within_reach(first: int, last: int, spring: Spring, spread: float, size: int) -> tuple[int, int]:
    """The range of child cells that holds the best one for every parent cell from `first` to `last`."""
    shift, square, linear = spring
    if not spread < square * size * size:
        return 0, size
    reach, rest = int(math.sqrt(spread / square)), shift + linear / (square + square)
    low, high = min(math.floor(first + rest), size - 1), max(math.ceil(last + rest), 0)
    return max(low - reach, 0), min(high + reach + 1, size)


@inner(error_model="numpy")
def send(scores: Floats, child: Map, parent: Map, across: Spring, down: Spring, spread: float, spare: int) -> None:
    """Add to each of the parent's scores the best of the child's scores less the spring's cost.

    `spread` is at least the child's greatest score less its least. `scores[spare:]` is room to work in.
    """
    source, width, height = child
    target, parent_width, parent_height = parent
    stride, rows = padded(width, height)
    parent_stride, parent_rows = padded(parent_width, parent_height)

    square, linear = splat(across[1]), splat(across[2])
    for x in range(0, parent_width, LANES):
        low, high = within_reach(x, x + LANES - 1, across, spread, width)
        start = count_from(np.float32(x - low) + across[0])
        for y in range(0, height, 4):
            a = b = c = d = splat(-np.inf)
            stretch = start
            for at in range(source + y * stride + low, source + y * stride + high):
                cost = (square * stretch + linear) * stretch
                a = larger(load_one(scores, at) - cost, a)
                b = larger(load_one(scores, at + stride) - cost, b)
                c = larger(load_one(scores, at + 2 * stride) - cost, c)
                d = larger(load_one(scores, at + 3 * stride) - cost, d)
                stretch = stretch - splat(1)
            at = spare + x * rows + y * LANES  # column by column, as the second pass reads it
            store(scores, at, a)
            store(scores, at + LANES, b)
            store(scores, at + 2 * LANES, c)
            store(scores, at + 3 * LANES, d)

    costs = spare + parent_stride * rows + height  # scores[costs + p - c] is the cost between rows p and c
    for offset in range(-height, parent_rows, LANES):
        stretch = count_from(np.float32(offset) + down[0])
        store(scores, costs + offset, (splat(down[1]) * stretch + splat(down[2])) * stretch)
    for y in range(0, parent_height, 4):
        low, high = within_reach(y, y + 3, down, spread, height)
        for x in range(0, parent_width, LANES):
            a = b = c = d = splat(-np.inf)
            for row in range(low, high):
                lanes, at = load(scores, spare + x * rows + row * LANES), costs + y - row
                a = larger(lanes - load_one(scores, at), a)
                b = larger(lanes - load_one(scores, at + 1), b)
                c = larger(lanes - load_one(scores, at + 2), c)
                d = larger(lanes - load_one(scores, at + 3), d)
            at = target + y * parent_stride + x
            store(scores, at, load(scores, at) + a)
            store(scores, at + parent_stride, load(scores, at + parent_stride) + b)
            store(scores, at + 2 * parent_stride, load(scores, at + 2 * parent_stride) + c)
            store(scores, at + 3 * parent_stride, load(scores, at + 3 * parent_stride) + d)


@inner(error_model="numpy")
def best_cell(scores: Floats, child: Map, x: int, y: int, across: Spring, down: Spring, peak: float) -> tuple[int, int]:
    """The child's cell that `send` chose for the parent's cell (x, y). No score of the child's is above `peak`."""
    source, width, height = child
    stride, _ = padded(width, height)
    left, right, top, bottom = 0, width, 0, height
    if peak < np.inf:
        left, right = within_reach(x, x, across, np.float32(0), width)
        top, bottom = within_reach(y, y, down, np.float32(0), height)
        corners = source + top * stride, source + (bottom - 1) * stride
        low = min(scores[corners[0] + left], scores[corners[0] + right - 1])
        low = min(low, min(scores[corners[1] + left], scores[corners[1] + right - 1]))
        left, right = within_reach(x, x, across, peak - low, width)
        top, bottom = within_reach(y, y, down, peak - low, height)
    best, best_x, best_y = np.float32(-np.inf), left, top
    for row in range(top, bottom):
        dy = np.float32(y - row) + down[0]
        cost = (down[1] * dy + down[2]) * dy
        for column in range(left, right):
            dx = np.float32(x - column) + across[0]
            score = scores[np.uintp(source + row * stride + column)] - cost - (across[1] * dx + across[2]) * dx
            if score > best:
                best, best_x, best_y = score, column, row
    return best_x, best_y
