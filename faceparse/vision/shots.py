"""Find cuts, dissolves, dips, wipes and slides in a run of thumbnails.

Each frame is compared with those up to 32 before and after it, and a small network reads those comparisons over time.
"""

import numpy as np

from faceparse.picture import Bytes
from faceparse.vision.cutter import LONGEST_HALF, Change
from faceparse.vision.faces import Floats
from faceparse.vision.frames import COLOUR_PX, THUMBNAIL_PX
from faceparse.vision.kernels.cache import inner, kernel
from faceparse.vision.records import Records
from faceparse.vision.runtime import session

_SIDE, _LUMA, _COLOUR = THUMBNAIL_PX, THUMBNAIL_PX**2, 2 * COLOUR_PX**2
_LAGS = 1, 2, 4, 8, 16, 32
_BINS = 48
_OWN, _PER_LAG = 6, 9
FEATURES = _OWN + _PER_LAG * len(_LAGS)
_SPARSE_S = 0.19  # frames this far apart are slides or samples, which show no transition
_LEAST_CUT = 0.45  # of the edges. In a very still picture the network would take a change in one corner for a cut
_SLIGHT, _STANDING_OUT = 0.55, 1.4  # a slight step is a cut only if it exceeds the last: a motion that stops is none
CUT, MIDDLE, WITHIN = range(3)  # the network's outputs


class ShotFinder:
    def __init__(self, model: bytes) -> None:
        self._network = session(model)

    def __call__(self, frames: Records, thumbnails: Bytes) -> list[Change]:
        sparse = np.diff(frames["time_s"], prepend=-np.inf) >= _SPARSE_S
        if sparse.mean() > 0.5:
            return [Change(at, at, at) for at in np.flatnonzero(frames["abrupt"]).tolist()]
        given = features(thumbnails).T.copy()
        chances = 1 / (1 + np.exp(-self._network.run(None, {"features": given[None]})[0][0].clip(-30, 30)))
        step, edges = given[_OWN], given[_OWN + 2]  # how far each frame is from the one before
        chances[CUT] *= edges > _LEAST_CUT
        chances[CUT, 1:] *= (step[1:] > _SLIGHT) | (step[1:] > _STANDING_OUT * step[:-1])
        return changes(chances)


def changes(chances: Floats) -> list[Change]:
    """From the network's (3, frames) outputs. One transition gives one change."""
    cut, middle, within = chances
    found = [Change(at, at, at) for at in _peaks(cut, 1, 0.3)]
    for at in _peaks(middle, 6, 0.6):
        first = last = at
        while first > max(at - LONGEST_HALF, 0) and within[first - 1] > 0.5:
            first -= 1
        while last < min(at + LONGEST_HALF, len(within) - 1) and within[last + 1] > 0.5:
            last += 1
        rivals = [other for other in found if first - 2 <= other.middle <= last + 2]
        for other in rivals:
            low, high = sorted((at, other.middle))
            if other.first < other.last and middle[low:high].min() > 0.5 * min(middle[at], middle[other.middle]):
                break  # one hump with two tops
            if other.first == other.last and high - low <= 4:
                break
        else:
            found.append(Change(min(first, at - 1), at, last))
    return sorted(found, key=lambda change: change.middle)


def _peaks(values: Floats, reach: int, least: float) -> list[int]:
    places = np.flatnonzero(values > least).tolist()
    return [at for at in places if values[max(at - reach, 0) : at + reach + 1].argmax() == min(at, reach)]


@inner(fastmath=True)
def _describe(thumbnail: Bytes, shape: Floats, edges: Floats, counts: Floats, own: Floats) -> None:
    """Views of one frame that light changes little: its luma as a unit vector, and its edges at one strength."""
    total = squares = colour = strength = np.float32(0)
    for k in range(_LUMA):
        total += np.float32(thumbnail[k])
        squares += np.float32(thumbnail[k]) ** 2
    mean = total / np.float32(_LUMA)
    deviation = np.sqrt(max(squares / np.float32(_LUMA) - mean * mean, np.float32(0)))
    for k in range(_LUMA):
        shape[k] = (np.float32(thumbnail[k]) - mean) / ((deviation + np.float32(0.7)) * np.float32(_SIDE))
    soft, squares = np.float32(1.5) + np.float32(0.12) * deviation, np.float32(0)
    for k in range(_LUMA - _SIDE):
        across, down = (
            np.float32(thumbnail[k + 1]) - np.float32(thumbnail[k]),
            np.float32(thumbnail[k + _SIDE]) - np.float32(thumbnail[k]),
        )
        length = abs(across) + abs(down)
        edges[k], edges[_LUMA + k] = across / (length + soft), down / (length + soft)
        strength, squares = strength + length, squares + edges[k] ** 2 + edges[_LUMA + k] ** 2
    gain = np.float32(1) / np.sqrt(squares + np.float32(2))
    for k in range(2 * _LUMA):
        edges[k] *= gain
    flat = 0
    for k in range(_LUMA):
        counts[thumbnail[k] >> 4] += np.float32(0.25 / _LUMA)
        flat += thumbnail[k] == thumbnail[max(k - 1, 0)]
    for k in range(_COLOUR):
        offset = np.float32(thumbnail[_LUMA + k]) - np.float32(128)
        colour += abs(offset)
        counts[16 + 16 * (2 * k // _COLOUR) + min(max(int(offset / 5 + 8), 0), 15)] += np.float32(0.25 / _COLOUR)
    own[0], own[1], own[2] = mean / 64 - 2, np.log(deviation + 1) - 3, np.log(strength / _LUMA + 0.5) - 2.5
    own[3], own[4], own[5] = np.log(colour / _COLOUR + 1) - 2, 3 * flat / _LUMA, np.log(mean + 4) - 4.5


@inner(fastmath=True)
def _distance(a: Floats, b: Floats) -> float:
    total = np.float32(0)
    for k in range(len(a)):
        total += (a[k] - b[k]) ** 2
    return float(total)


@kernel(fastmath=True)
def features(thumbnails: Bytes) -> Floats:
    """(frames, FEATURES). Beyond either end, the frame at that end repeats."""
    count = len(thumbnails)
    out, counts = np.zeros((count, FEATURES), np.float32), np.zeros((count, _BINS), np.float32)
    shapes, edges = np.zeros((count, _LUMA), np.float32), np.zeros((count, 2 * _LUMA), np.float32)
    for t in range(count):
        _describe(thumbnails[t], shapes[t], edges[t], counts[t], out[t])
    for t in range(count):
        for n, lag in enumerate(_LAGS):
            before, after, row = max(t - lag, 0), min(t + lag, count - 1), out[t, _OWN + _PER_LAG * n :]
            a, here, b = thumbnails[before], thumbnails[t], thumbnails[after]
            moved = changed = span = off_line = off_both = colour = np.float32(0)
            for k in range(_LUMA):
                back, ahead = np.float32(here[k]) - np.float32(a[k]), np.float32(b[k]) - np.float32(here[k])
                moved, changed = moved + abs(back), changed + min(abs(back), np.float32(6))
                span, off_line = span + abs(back + ahead), off_line + abs(back - ahead)  # a dissolve stays on the line
                off_both += min(abs(back), abs(ahead))  # and in a wipe each cell is like one end or the other
            for k in range(_LUMA, _LUMA + _COLOUR):
                colour += abs(np.float32(here[k]) - np.float32(a[k]))
            # The wide lags compare the frames on either side, so that a change shows in its middle.
            left, right = (before, t) if lag <= 2 else (max(t - lag // 2, 0), min(t + lag // 2, count - 1))
            still = least = _distance(shapes[left], shapes[right])
            reach = 2 * _SIDE + 2
            for shift in range(25 if lag in (1, 4) and still > 0.02 else 0):
                step = (shift // 5 - 2) * _SIDE + shift % 5 - 2
                least = min(
                    least,
                    1.2 * _distance(shapes[left, reach:-reach], shapes[right, reach + step : _LUMA - reach + step]),
                )
            if lag not in (1, 4):
                least = _distance(edges[before], edges[after])
            row[0], row[1], row[2] = np.sqrt(still), np.sqrt(least), np.sqrt(_distance(edges[left], edges[right]))
            row[3], row[4] = (
                3 * np.sqrt(np.sqrt(_distance(counts[left], counts[right]))),
                np.log(moved / _LUMA + 0.3) / 2,
            )
            row[5], row[6] = changed / (3 * _LUMA), np.log(colour / _COLOUR + 0.3) / 2
            row[7], row[8] = (
                np.log((off_line + 100) / (span + 100)),
                2 * np.sqrt(min(float(off_both / (span + 100)), 2)),
            )
    return out
