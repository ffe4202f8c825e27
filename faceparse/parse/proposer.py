"""The learned proposer: one small network, run on the picture and on much smaller copies of it."""

from pathlib import Path

import cv2
import numpy as np
from numba import njit

from faceparse.faces import Bytes, Floats
from faceparse.model.network import session
from faceparse.model.sampling import scene
from faceparse.model.shapes import PROPOSED_SIDE_PX, SIDE_PER_HEIGHT, STRIDE_PX
from faceparse.model.weights import WEIGHTS
from faceparse.parse.suppression import survivors
from faceparse.picture import Picture
from faceparse.stopwatch import PROPOSE, Stopwatch

_LARGEST_SIDE_PX = 72  # that one level finds well
_LEVEL_STEP = 4.5
_MOST_PIXELS = 16e6  # in the network's input, which bounds its memory; only settings far below the defaults reach it
_SMALLEST_SHARE = 0.83  # of the least height: a rough window may be this much smaller than its face
_OVERLAP = 0.6
_DARK, _MOST_GAIN = 60, 3  # a picture with a lower mean luma is brightened towards it


class LearnedProposer:
    def __init__(self, min_score: float, face_px: float, weights: Path = WEIGHTS) -> None:
        """`face_px` is the height at which the network sees the smallest face that counts."""
        self._network = session((weights / "proposer.onnx").read_bytes())
        with np.load(weights / "heads.npz") as heads:
            self._head = heads["proposer"]
        self._least_logit, self._face_px = float(np.log(min_score / (1 - min_score))), face_px

    def propose(self, picture: Picture, min_height: float, watch: Stopwatch) -> Floats:
        """(n, 5): a window and a logit."""
        scale = min(self._face_px / min_height, (_MOST_PIXELS / picture.width / picture.height) ** 0.5)
        found, source = [], picture
        while True:
            half = max(1, round(picture.width * scale / 2)), max(1, round(picture.height * scale / 2))
            sizes = (2 * half[0], 2 * half[1]), half, half
            luma, cb, cr = (source.plane(index, *size) for index, size in enumerate(sizes))
            source = Picture((luma, cb, cr), (2 * half[0], half[0], half[0]), *sizes[0])
            (features,) = self._network.run(None, {"blocks": scene(*_brightened(luma, cb, cr))})
            stretch = picture.width / sizes[0][0], picture.height / sizes[0][1]
            found.append(_windows(features[0], self._head, self._least_logit, *stretch))
            if min(sizes[0]) <= _LARGEST_SIDE_PX:
                break
            scale /= _LEVEL_STEP
        windows = np.concatenate(found)
        windows = windows[windows[:, 2] >= _SMALLEST_SHARE * SIDE_PER_HEIGHT * min_height]
        windows = windows[survivors(squares(windows), windows[:, 4], _OVERLAP)]
        watch.lap(PROPOSE)
        return windows


def _brightened(luma: Bytes, cb: Bytes, cr: Bytes) -> list[Bytes]:
    """Only as far as the highlights allow, or a lit face on a black ground would be washed out."""
    if (mean := cv2.mean(luma)[0]) >= _DARK:
        return [luma, cb, cr]
    gain = min(_DARK / max(mean, 1), _MOST_GAIN, 255 / max(float(np.percentile(luma[::4, ::4], 97)), 1))
    planes = (luma, 0), (cb, 128), (cr, 128)
    return [np.asarray(cv2.addWeighted(plane, gain, plane, 0, zero * (1 - gain))) for plane, zero in planes]


def squares(windows: Floats) -> Floats:
    """Windows as boxes, with their roll left out."""
    sides = windows[:, (2, 2)]
    return np.concatenate((windows[:, :2] - sides / 2, sides), axis=1)


@njit(cache=True, fastmath=True)
def _windows(features: Floats, head: Floats, least: float, stretch_x: float, stretch_y: float) -> Floats:
    """One for each cell whose logit is at least `least` and the highest among its neighbours."""
    rows, columns, channels = features.shape

    def read(y: int, x: int, output: int) -> float:
        total = np.float32(0)
        for k in range(channels):
            total += features[y, x, k] * head[output, k]
        return total + head[output, channels]

    logits = np.empty((rows, columns), np.float32)
    for y in range(rows):
        for x in range(columns):
            logits[y, x] = read(y, x, 0)
    windows, count = np.empty((rows * columns, 5), np.float32), 0
    for y in range(rows):
        for x in range(columns):
            if logits[y, x] >= least and logits[y, x] >= logits[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].max():
                side = PROPOSED_SIDE_PX * np.exp(read(y, x, 3))
                windows[count, 0] = ((x + 0.5) * STRIDE_PX + read(y, x, 1) * side) * stretch_x - 0.5
                windows[count, 1] = ((y + 0.5) * STRIDE_PX + read(y, x, 2) * side) * stretch_y - 0.5
                windows[count, 2] = side * (stretch_x + stretch_y) / 2
                windows[count, 3], windows[count, 4] = np.degrees(read(y, x, 4)), logits[y, x]
                count += 1
    return windows[:count]
