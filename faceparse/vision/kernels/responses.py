"""Filter responses, the terms of eq. 4, computed only where some part may lie."""

import numpy as np
from numpy.typing import NDArray

from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.kernels.simd import LANES, aligned, load, splat, store_sums
from faceparse.vision.trees import Parts

Cells = NDArray[np.int32]  # rows of x, y; or of left, top, right, bottom, the last two exclusive

_TILE = 12  # the features under this many cells each way stay in the first-level cache while the filters go by


@kernel()
def respond(features: Floats, filters: Floats, bias: Floats, parts: Parts, regions: Cells) -> Floats:
    """(filters, rows, columns + slack) responses, which hold garbage outside the regions of each filter's parts.

    A filter that several trees share is run once, over the hull of their regions. An empty region asks for nothing.
    """
    count, height, width, channels = filters.shape
    rows, columns = features.shape[0] - height + 1, features.shape[1] - width + 1
    stride, pitch, run = columns + 4, features.shape[1] * channels, width * channels
    if features.shape[2] != channels or rows < 1 or columns < 1:
        raise ValueError("the features do not fit the filters")
    hulls = np.empty((count, 4), np.int32)
    for f in range(count):
        hulls[f, 0], hulls[f, 1], hulls[f, 2], hulls[f, 3] = columns, rows, 0, 0
    for index in range(len(parts)):
        if regions[index, 2] > regions[index, 0]:
            f = parts[index].filter
            hulls[f, 0], hulls[f, 1] = min(hulls[f, 0], regions[index, 0]), min(hulls[f, 1], regions[index, 1])
            hulls[f, 2], hulls[f, 3] = max(hulls[f, 2], regions[index, 2]), max(hulls[f, 3], regions[index, 3])

    out = aligned(count * rows * stride + LANES)  # a vector may be loaded from the very last response
    for top in range(0, rows, _TILE):
        for left in range(0, columns, _TILE):
            for f in range(count):
                # Blocks of 4 x 2 cells count from the hull's corner, and belong to the tile in which they start.
                first_x = max(hulls[f, 0], left + (hulls[f, 0] & 3))
                first_y = max(hulls[f, 1], top + (hulls[f, 1] & 1))
                for y in range(first_y, min(hulls[f, 3], top + _TILE), 2):
                    below = min(1, rows - 1 - y)
                    for x in range(first_x, min(hulls[f, 2], left + _TILE), 4):
                        room = columns - 1 - x
                        b, c, d = min(1, room) * channels, min(2, room) * channels, min(3, room) * channels
                        a0 = b0 = c0 = d0 = a1 = b1 = c1 = d1 = splat(0)
                        for row in range(height):
                            upper = (y + row) * pitch + x * channels
                            lower = upper + below * pitch
                            for step in range(run // LANES):
                                at = step * LANES
                                weights = load(filters, (f * height + row) * run + at)
                                a0 = a0 + weights * load(features, upper + at)
                                b0 = b0 + weights * load(features, upper + at + b)
                                c0 = c0 + weights * load(features, upper + at + c)
                                d0 = d0 + weights * load(features, upper + at + d)
                                a1 = a1 + weights * load(features, lower + at)
                                b1 = b1 + weights * load(features, lower + at + b)
                                c1 = c1 + weights * load(features, lower + at + c)
                                d1 = d1 + weights * load(features, lower + at + d)
                        store_sums(out, (f * rows + y) * stride + x, bias[f], a0, b0, c0, d0)
                        store_sums(out, (f * rows + y + below) * stride + x, bias[f], a1, b1, c1, d1)
    return out[: count * rows * stride].reshape(count, rows, stride)
