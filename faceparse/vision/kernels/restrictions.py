"""Where each part of each tree may lie (section III-B), and which trees are tried at all (III-C).

Both kernels fill `regions` with one rectangle of response cells for each of the 710 parts; an empty one rules it out.
"""

import math

import numpy as np

from faceparse.vision.appearance import RULED_OUT
from faceparse.vision.faces import Faces, Floats
from faceparse.vision.kernels.cache import inner
from faceparse.vision.kernels.responses import Cells
from faceparse.vision.trees import STARTS, TREES, Parts

Affine = tuple[float, float, float, float, float, float]


@inner(error_model="numpy")
def _to_cells(to_picture: Floats) -> Affine:
    a, b, x = to_picture[0, 0], to_picture[0, 1], to_picture[0, 2]
    c, d, y = to_picture[1, 0], to_picture[1, 1], to_picture[1, 2]
    area = a * d - b * c
    return d / area, -b / area, (b * y - d * x) / area, -c / area, a / area, (c * x - a * y) / area


@inner(error_model="numpy")
def _cells(centre: float, half: float, size: int) -> tuple[np.int32, np.int32]:
    """From the cell nearest one end of an interval to the cell nearest the other, kept on the map."""
    zero, last = np.float32(0), np.float32(size - 1)
    low, high = centre - half + np.float32(0.5), centre + half + np.float32(0.5)
    low = low if low > zero else zero  # written so that NaN, too, lands on the map
    high = high if high > low else low
    return np.int32(low if low < last else last), np.int32(high if high < last else last) + 1


@inner(error_model="numpy")
def around_window(
    parts: Parts, windows: Floats, index: int, to_picture: Floats, bias: Floats, rows: int, columns: int, regions: Cells
) -> None:
    """Face-Detect: each part of each tree that is not ruled out, where it has been seen in the proposer's windows."""
    x, y, side, roll = windows[index, 0], windows[index, 1], windows[index, 2], math.radians(windows[index, 3])
    cos, sin = side * math.cos(roll), side * math.sin(roll)
    a, b, tx, c, d, ty = _to_cells(to_picture)
    tx, ty = a * x + b * y + tx, c * x + d * y + ty
    a, b, c, d = a * cos + b * sin, b * cos - a * sin, c * cos + d * sin, d * cos - c * sin
    half = np.float32(0.5)
    for m in range(TREES):
        for p in range(STARTS[m], STARTS[m + 1]):
            if bias[m] <= RULED_OUT:
                regions[p, 0] = regions[p, 2] = 0
                continue
            region = parts[p].region
            x, y = half * (region[0] + region[2]), half * (region[1] + region[3])
            width, height = region[2] - x, region[3] - y
            regions[p, 0], regions[p, 2] = _cells(a * x + b * y + tx, abs(a) * width + abs(b) * height, columns)
            regions[p, 1], regions[p, 3] = _cells(c * x + d * y + ty, abs(c) * width + abs(d) * height, rows)


@inner(allocates=True, error_model="numpy")
def around_face(
    parts: Parts,
    previous: Faces,
    index: int,
    to_picture: Floats,
    rows: int,
    columns: int,
    reach: float,
    turn: int,
    regions: Cells,
) -> None:
    """Face-Track: the trees within `turn` of the previous one, each part within `reach` cells of where it was.

    Parts are found through their iBUG points, which carries them between the 68-part and the 39-part trees. One that
    the previous tree lacked is looked for at its anchor from its parent, twice as widely.
    """
    face = previous[index]
    a, b, tx, c, d, ty = _to_cells(to_picture)
    centres = np.empty((68, 2), np.float32)
    for m in range(TREES):
        if abs(m - face.tree) > turn:
            for p in range(STARTS[m], STARTS[m + 1]):
                regions[p, 0] = regions[p, 2] = 0
            continue
        for own, p in enumerate(range(STARTS[m], STARTS[m + 1])):
            part, half = parts[p], np.float32(reach)
            first, second = part.points[0], part.points[1]
            x = face.landmarks[0, first] + part.along * (face.landmarks[0, second] - face.landmarks[0, first])
            y = face.landmarks[1, first] + part.along * (face.landmarks[1, second] - face.landmarks[1, first])
            x, y = a * x + b * y + tx, c * x + d * y + ty  # eq. 9
            if own and math.isnan(x):
                x, y = centres[part.parent, 0] + part.anchor[0], centres[part.parent, 1] + part.anchor[1]
                half += half
            centres[own, 0], centres[own, 1] = x, y
            regions[p, 0], regions[p, 2] = _cells(x, half, columns)
            regions[p, 1], regions[p, 3] = _cells(y, half, rows)
