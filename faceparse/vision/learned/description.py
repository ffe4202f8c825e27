"""From the cells that the best tree chose to sub-cell landmarks, a box, angles and what is hidden."""

import math

import numpy as np
from numpy.typing import NDArray

from faceparse.vision.appearance import Views
from faceparse.vision.faces import COMPONENTS, Faces, Floats
from faceparse.vision.kernels.cache import inner, kernel
from faceparse.vision.kernels.simd import LANES, load, splat, store_sums
from faceparse.vision.learned.shapes import CELLS, FULL_FROM_PX, GROWTH, SIDE_PER_HEIGHT

_COMPONENT_OF = np.array([next(k for k, points in enumerate(COMPONENTS.values()) if p in points) for p in range(68)])
_COMPONENT_SIZES = np.bincount(_COMPONENT_OF)
# The turn, in degrees towards a component's own side, beyond which the head hides it. The jaw's points follow the
# visible outline until then, and the nose never turns away.
_TURNED_AWAY = {"upper_contour": 44, "lower_contour": 44, "lips": 50, "eye": 50, "brow": 50}
_LIMITS = np.array([_TURNED_AWAY.get(name.partition("_")[2], 180.0) for name in COMPONENTS], float)
_SIDES = np.array([-1.0 if name.startswith("right") else 1.0 for name in COMPONENTS])
_LIMIT_SOFTNESS_DEG = 4
# Hair beside the cheek or over the brow is not what a person would call a cover.
_TELLING = np.array([name.endswith(("eye", "nose", "lips")) for name in COMPONENTS])
_EYE_COMPONENTS = tuple(list(COMPONENTS).index(f"{side}_eye") for side in ("right", "left"))
_LIP_COMPONENTS = tuple(list(COMPONENTS).index(f"{side}_lips") for side in ("right", "left"))
# The networks overstate a turn near full profile, where a small error also swings pitch and roll widely.
_PROFILE_EASING = math.radians(3.5)
_SHUT_BIAS = 0.7  # taken from an eye's logit, since few of the training faces have really shut eyes
_SHUT_MOUTH, _WIDE_MOUTH = 0.012, 0.3  # between the inner lips, in window sides


@inner(fastmath=True)
def head_rotation(rows: Floats, out: Floats) -> None:
    """The rotation, row by row, nearest to two rough rows. Its axes run right, up and towards the camera."""
    a = math.sqrt(rows[0] ** 2 + rows[1] ** 2 + rows[2] ** 2 + 1e-9)
    b = math.sqrt(rows[3] ** 2 + rows[4] ** 2 + rows[5] ** 2 + 1e-9)
    cos = (rows[0] * rows[3] + rows[1] * rows[4] + rows[2] * rows[5]) / (a * b)
    for k in range(3):
        both = (rows[k] / a + rows[3 + k] / b) / (2 * math.sqrt(1.000001 + cos))
        apart = (rows[k] / a - rows[3 + k] / b) / (2 * math.sqrt(1.000001 - cos))
        out[k], out[3 + k] = both + apart, both - apart
    for k in range(3):
        out[6 + k] = out[(k + 1) % 3] * out[3 + (k + 2) % 3] - out[(k + 2) % 3] * out[3 + (k + 1) % 3]
    back = -_PROFILE_EASING * out[2] ** 15
    for k in range(0, 9, 3):
        right, ahead = out[k], out[k + 2]
        out[k], out[k + 2] = (
            math.cos(back) * right - math.sin(back) * ahead,
            math.sin(back) * right + math.cos(back) * ahead,
        )


@inner()
def turn_deg(rotation: Floats) -> float:
    """Yaw about the head's own upright axis, which is what decides the tree and what the head hides."""
    return np.degrees(np.arctan2(-rotation[6], rotation[8]))


@inner(fastmath=True)
def _locate(features: Floats, heads: Floats, point: int, x: int, y: int, votes: Floats) -> tuple[float, float, float]:
    """A point's position in cells, as the 3x3 cells about (x, y) vote, and the logit that it shows."""
    channels, count, best = features.shape[2], 0, np.float32(-1e9)
    left, top = min(max(x - 1, 0), CELLS - 3), min(max(y - 1, 0), CELLS - 3)
    first, pitch = point * heads.shape[1] * heads.shape[2], heads.shape[2]
    for row in range(top, top + 3):
        for column in range(left, left + 3):
            response = across = down = splat(0)
            for step in range(channels // LANES):
                lanes = load(features, (row * CELLS + column) * channels + step * LANES)
                response = response + lanes * load(heads, first + step * LANES)
                across = across + lanes * load(heads, first + pitch + step * LANES)
                down = down + lanes * load(heads, first + 2 * pitch + step * LANES)
            store_sums(votes, 4 * count, np.float32(0), response, across, down, down)
            best = max(best, votes[count, 0])
            count += 1
    total = sum_x = sum_y = np.float32(0)
    for k in range(9):
        if votes[k, 0] > best - 7:
            weight = np.exp(votes[k, 0] - best)
            total += weight
            sum_x += weight * (np.float32(k % 3) + votes[k, 1])
            sum_y += weight * (np.float32(k // 3) + votes[k, 2])
    bias = heads[point, 0, channels], heads[point, 1, channels], heads[point, 2, channels]
    return left + sum_x / total + bias[1], top + sum_y / total + bias[2], best + np.log(total) + bias[0]


@kernel(fastmath=True)
def describe(views: Views, heads: Floats, guides: Floats, eyes: Floats, cells: NDArray[np.int32], faces: Faces) -> None:
    """A view's `whole` holds the head's rotation in the crop, and the face's sharpness.

    `heads` (68, 3, channels + 16) holds each point's response and offset filters, each followed by its bias.

    `guides` (13, 68, 3) holds, for each tree and point, the part that leads to the point and the way from it in cells.
    """
    points, shown = np.empty((2, 68), np.float32), np.empty(len(_LIMITS), np.float32)
    votes = np.empty((9, 4), np.float32)
    for n in range(len(cells)):
        if views.owners[n] < 0:
            continue
        face, features, to_picture, whole = (
            faces[views.owners[n]],
            views.features[n],
            views.to_picture[n],
            views.whole[n],
        )
        shown[:], turn = 0, turn_deg(whole)
        for p in range(68):
            part, way_x, way_y = int(guides[face.tree, p, 0]), guides[face.tree, p, 1], guides[face.tree, p, 2]
            start_x, start_y = round(cells[n, part, 0] + way_x), round(cells[n, part, 1] + way_y)
            x, y, logit = _locate(features, heads, p, start_x, start_y, votes)
            if abs(x - start_x) > 0.7 or abs(y - start_y) > 0.7:  # some of its voters were left out
                x, y, logit = _locate(features, heads, p, round(x), round(y), votes)
            points[0, p], points[1, p] = x, y
            shown[_COMPONENT_OF[p]] += 1 / (1 + np.exp(-logit))
            for axis in range(2):
                face.landmarks[axis, p] = to_picture[axis, 0] * x + to_picture[axis, 1] * y + to_picture[axis, 2]

        for k in range(len(_LIMITS)):
            facing = 1 / (1 + np.exp((_SIDES[k] * turn - _LIMITS[k]) / _LIMIT_SOFTNESS_DEG))
            uncovered = shown[k] / _COMPONENT_SIZES[k]
            face.visibility[k] = min(facing, uncovered)
            face.occluded |= _TELLING[k] and uncovered < 0.5 <= facing
        face.sharpness = whole[-1]
        _place(face, whole, np.arctan2(to_picture[1, 0], to_picture[0, 0]))
        if len(eyes) and face.window[2] >= FULL_FROM_PX:
            _tell_openness(face, features, eyes, points)


@inner(fastmath=True)
def _tell_openness(face: np.void, features: Floats, eyes: Floats, points: Floats) -> None:
    """`eyes` holds the right eye's filter and the left's, which are read at the eye's centre. `points` are in cells."""
    for side in range(2):
        x = y = 0.0
        for p in range(36 + 6 * side, 42 + 6 * side):
            x, y = x + points[0, p] / 6, y + points[1, p] / 6
        x, y, logit = min(max(x, 0), CELLS - 1.001), min(max(y, 0), CELLS - 1.001), eyes[side, -1] - _SHUT_BIAS
        for corner in range(4):
            column, row, total = int(x) + corner % 2, int(y) + corner // 2, np.float32(0)
            for k in range(features.shape[2]):
                total += features[row, column, k] * eyes[side, k]
            logit += total * (1 - abs(x - column)) * (1 - abs(y - row))
        if face["visibility"][_EYE_COMPONENTS[side]] >= 0.5:
            face["openness"][1 - side] = 1 / (1 + np.exp(-logit))
    if max(face["visibility"][_LIP_COMPONENTS[0]], face["visibility"][_LIP_COMPONENTS[1]]) >= 0.5:
        gap = (points[1, 65] + points[1, 66] + points[1, 67] - points[1, 61] - points[1, 62] - points[1, 63]) / 3
        face["openness"][2] = min(max((gap * GROWTH / CELLS - _SHUT_MOUTH) / _WIDE_MOUTH, 0), 1)


@inner(fastmath=True)
def _place(face: np.void, rotation: Floats, crop_roll: float) -> None:
    """Angles, window and box, from the landmarks and the head's rotation in a crop that was itself turned."""
    cos, sin = np.cos(crop_roll), np.sin(crop_roll)
    right = (
        cos * rotation[0] + sin * rotation[3],
        cos * rotation[1] + sin * rotation[4],
        cos * rotation[2] + sin * rotation[5],
    )
    up = cos * rotation[4] - sin * rotation[1], cos * rotation[5] - sin * rotation[2]
    face["angles"][0] = np.degrees(np.arcsin(min(max(right[2], -1), 1)))
    face["angles"][1] = np.degrees(np.arctan2(up[1], rotation[8]))
    face["angles"][2] = np.degrees(np.arctan2(right[1], right[0]))

    tilt = np.arctan2(right[1], up[0])
    cos, sin = np.cos(tilt), np.sin(tilt)
    xs, ys = face["landmarks"][0], face["landmarks"][1]
    left, top, far, bottom = 1e9, 1e9, -1e9, -1e9
    for p in range(68):
        across, down = cos * xs[p] + sin * ys[p], cos * ys[p] - sin * xs[p]
        left, top, far, bottom = min(left, across), min(top, down), max(far, across), max(bottom, down)
    across, down, side = (left + far) / 2, (top + bottom) / 2, max(far - left, bottom - top, 1)
    face["window"][0], face["window"][1] = cos * across - sin * down, sin * across + cos * down
    face["window"][2], face["window"][3] = side, np.degrees(tilt)

    left, top, far, bottom = 1e9, 1e9, -1e9, -1e9
    for p in range(68):
        forehead = side * (1 / SIDE_PER_HEIGHT - 1) * (18 <= p <= 25)  # the brows, raised to the hairline
        x, y = xs[p] + sin * forehead, ys[p] - cos * forehead
        left, top, far, bottom = min(left, x), min(top, y), max(far, x), max(bottom, y)
    face["box"][0], face["box"][1], face["box"][2], face["box"][3] = left, top, far - left, bottom - top
