"""Eq. 6: the exact maximum of the score over the placements of a tree's parts, and over trees."""

import numpy as np
from numpy.typing import NDArray

from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import inner, kernel
from faceparse.vision.kernels.responses import Cells
from faceparse.vision.kernels.simd import LANES, aligned, load, store
from faceparse.vision.kernels.transform import Map, Spring, best_cell, extremes, padded, send
from faceparse.vision.trees import STARTS, TREES, Parts

_SMALL = 64  # a map of no more cells is scanned whole, which is quicker than finding out how much of it matters


@inner(error_model="numpy")
def _map(starts: NDArray[np.intp], regions: Cells, index: int) -> Map:
    return starts[index], regions[index, 2] - regions[index, 0], regions[index, 3] - regions[index, 1]


@inner(error_model="numpy")
def _springs(tree: Parts, regions: Cells, index: int) -> tuple[Spring, Spring]:
    part = tree[index]
    shift_x = np.float32(regions[part.parent, 0] - regions[index, 0]) + part.anchor[0]
    shift_y = np.float32(regions[part.parent, 1] - regions[index, 1]) + part.anchor[1]
    return (shift_x, part.spring[0], part.spring[1]), (shift_y, part.spring[2], part.spring[3])


@kernel(error_model="numpy")
def placements(
    responses: Floats, tree: Parts, regions: Cells, least: float, every: bool | np.bool_
) -> tuple[Floats, Cells]:
    """Scores (n,), without the tree's bias, and cells (n, parts, 2) of placements that score `least` or more.

    These are the best placement for `every` cell of the root, or else only the best of all.
    """
    count = len(tree)
    starts = np.empty(count, np.intp)
    spare = widest = tallest = 0
    for index in range(count):
        stride, rows = padded(regions[index, 2] - regions[index, 0], regions[index, 3] - regions[index, 1])
        starts[index] = spare
        spare += stride * rows
        widest, tallest = max(widest, stride), max(tallest, rows)
    scores = aligned(spare + (widest + 2) * tallest + LANES)
    for index in range(count):  # eq. 4
        at, width, height = _map(starts, regions, index)
        stride, _ = padded(width, height)
        corner = (tree[index].filter * responses.shape[1] + regions[index, 1]) * responses.shape[2] + regions[index, 0]
        for y in range(height):
            for x in range(0, width, LANES):
                store(scores, at + y * stride + x, load(responses, corner + y * responses.shape[2] + x))

    peaks = np.empty(count, np.float32)
    for index in range(count - 1, 0, -1):  # eq. 5, from the leaves to the root
        at, width, height = child = _map(starts, regions, index)
        low, high = np.float32(0), np.float32(np.inf)
        if width * height > _SMALL:
            low, high = extremes(scores, at, padded(width, height)[0], width, height)
        peaks[index] = high
        across, down = _springs(tree, regions, index)
        send(scores, child, _map(starts, regions, np.intp(tree[index].parent)), across, down, high - low, spare)

    _, width, height = _map(starts, regions, np.intp(0))
    stride, _ = padded(width, height)
    roots, found = np.empty(width * height, np.intp), 0
    for y in range(height):
        for at in range(y * stride, y * stride + width):
            if scores[at] >= least:
                if not every:
                    found, least = 0, scores[at]
                roots[found] = at
                found += 1

    totals, cells = np.empty(found, np.float32), np.empty((found, count, 2), np.int32)
    for n in range(found):
        totals[n] = scores[roots[n]]
        cells[n, 0, 0], cells[n, 0, 1] = regions[0, 0] + roots[n] % stride, regions[0, 1] + roots[n] // stride
        for index in range(1, count):
            parent = tree[index].parent
            x, y = cells[n, parent, 0], cells[n, parent, 1]
            if n and x == cells[n - 1, parent, 0] and y == cells[n - 1, parent, 1]:  # neighbouring roots soon agree
                cells[n, index, 0], cells[n, index, 1] = cells[n - 1, index, 0], cells[n - 1, index, 1]
                continue
            across, down = _springs(tree, regions, index)
            child = _map(starts, regions, index)
            x, y = best_cell(scores, child, x - regions[parent, 0], y - regions[parent, 1], across, down, peaks[index])
            cells[n, index, 0], cells[n, index, 1] = regions[index, 0] + x, regions[index, 1] + y
    return totals, cells


@inner(allocates=True, error_model="numpy")
def best_tree(
    responses: Floats, parts: Parts, regions: Cells, bias: Floats, least: float, cells: Cells
) -> tuple[int, float]:
    """The best tree of those with regions, and its score, with its parts put in `cells`; -1 if none reaches `least`.

    No tree can beat its bias plus each part's best response and each spring's least cost. Trees are tried in order of
    that bound, until it falls below the best score so far.
    """
    bounds = np.empty(TREES, np.float32)
    _, rows, stride = responses.shape
    for m in range(TREES):
        bound = np.float32(-np.inf)
        if regions[STARTS[m], 2] > regions[STARTS[m], 0]:
            bound = bias[m] + np.float32(1e-3)  # the two sums round differently
            for index in range(STARTS[m], STARTS[m + 1]):
                part, left, top = parts[index], regions[index, 0], regions[index, 1]
                at = (part.filter * rows + top) * stride + left
                peak = extremes(responses, at, stride, regions[index, 2] - left, regions[index, 3] - top)[1]
                w = part.spring
                bound += peak + np.float32(0.25) * (w[1] * w[1] / w[0] + w[3] * w[3] / w[2])
        bounds[m] = bound

    best = -1
    while True:
        m = 0
        for other in range(TREES):
            if bounds[other] > bounds[m]:
                m = other
        if not bounds[m] > least:
            return best, least
        bounds[m] = -np.inf
        first, last = STARTS[m], STARTS[m + 1]
        totals, found = placements(responses, parts[first:last], regions[first:last], least - bias[m], np.bool_(False))
        if len(totals):
            best, least = m, np.float64(totals[0] + bias[m])
            for index in range(last - first):
                cells[index, 0], cells[index, 1] = found[0, index, 0], found[0, index, 1]
