"""The learned proposer: one small network, run on the picture and on much smaller copies of it."""

import io

import numpy as np

from faceparse.picture import Picture
from faceparse.vision.boxes import squares
from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.kernels.suppression import survivors
from faceparse.vision.learned.crops import scene
from faceparse.vision.learned.network import session
from faceparse.vision.learned.shapes import PROPOSED_SIDE_PX, SIDE_PER_HEIGHT, STRIDE_PX
from faceparse.vision.models import Models
from faceparse.vision.settings import ProposerSettings
from faceparse.vision.stopwatch import PROPOSE, Stopwatch

_LARGEST_SIDE_PX = 64  # that one level finds well
_LEVEL_STEP = 3
_MOST_PIXELS = 16e6  # in the network's input, which bounds its memory; only settings far below the defaults reach it
_SMALLEST_SHARE = 0.75  # of the least height: a rough window may be this much smaller than its face
_OVERLAP = 0.75
# Where there are several small faces there are often fainter ones, so that part of the picture gets a closer look.
_CROWD, _CROWD_LOGIT, _CROWD_SIDE_PX, _CROWD_REACH, _CLOSER = 6, 0.0, 24, 2.0, 2.2
_WHOLE = np.array([(0, 0), (1e9, 1e9)], np.float32)


class LearnedProposer:
    def __init__(self, settings: ProposerSettings, models: Models) -> None:
        self._network = session(models["proposer.onnx"])
        with np.load(io.BytesIO(models["heads.npz"])) as heads:
            self._head = heads["proposer.head"]
        self._least_logit, self._face_px = (
            float(np.log(settings.min_score / (1 - settings.min_score))),
            settings.face_px,
        )

    def propose(self, picture: Picture, min_height: float, watch: Stopwatch) -> Floats:
        """(n, 5): a window and a logit."""
        most = (_MOST_PIXELS / picture.width / picture.height) ** 0.5
        scale = min(self._face_px / min_height, most)
        least_side, found = _SMALLEST_SHARE * SIDE_PER_HEIGHT * min_height, []
        source = _scaled(picture, scale)
        while True:
            found.append(self._look(picture, source))
            if min(source.width, source.height) <= _LARGEST_SIDE_PX:
                break
            source = _scaled(source, 1 / _LEVEL_STEP)
        windows = _best(np.concatenate(found), least_side)
        small = windows[(windows[:, 4] > _CROWD_LOGIT) & (windows[:, 2] * scale < _CROWD_SIDE_PX)]
        if len(small) >= _CROWD and (closer := min(_CLOSER * scale, most)) > scale:
            reach = _CROWD_REACH * small[:, 2:3]
            ends = np.array([(small[:, :2] - reach).min(0), (small[:, :2] + reach).max(0)]).clip(0)
            windows = _best(np.r_[windows, self._look(picture, _scaled(picture, closer), ends * closer)], least_side)
        watch.lap(PROPOSE)
        return windows

    def _look(self, picture: Picture, source: Picture, ends: Floats = _WHOLE) -> Floats:
        """The windows, in the picture's coordinates, between two corners of a scaled copy of it."""
        (left, top), (right, bottom) = (ends // 2).astype(int).tolist()
        planes = (
            np.ascontiguousarray(plane[top * step : bottom * step, left * step : right * step])
            for plane, step in zip(source.planes, (2, 1, 1), strict=True)
        )
        (features,) = self._network.run(None, {"blocks": scene(*planes)})
        stretch = picture.width / source.width, picture.height / source.height
        return _windows(features[0], self._head, self._least_logit, 2 * left, 2 * top, *stretch)


def _scaled(picture: Picture, scale: float) -> Picture:
    half = max(1, round(picture.width * scale / 2)), max(1, round(picture.height * scale / 2))
    sizes = (2 * half[0], 2 * half[1]), half, half
    luma, cb, cr = (picture.plane(index, *size) for index, size in enumerate(sizes))
    return Picture((luma, cb, cr), (2 * half[0], half[0], half[0]), *sizes[0])


def _best(windows: Floats, least_side: float) -> Floats:
    windows = windows[windows[:, 2] >= least_side]
    return windows[survivors(squares(windows), windows[:, 4], _OVERLAP)]


@kernel(fastmath=True)
def _windows(
    features: Floats, head: Floats, least: float, left: int, top: int, stretch_x: float, stretch_y: float
) -> Floats:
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
            highest = logits[y, x] >= least
            for k in range(9 * highest):
                highest &= (
                    logits[y, x]
                    >= logits[min(max(y + k // 3 - 1, 0), rows - 1), min(max(x + k % 3 - 1, 0), columns - 1)]
                )
            if highest:
                side = PROPOSED_SIDE_PX * np.exp(read(y, x, 3))
                windows[count, 0] = (left + (x + 0.5) * STRIDE_PX + read(y, x, 1) * side) * stretch_x - 0.5
                windows[count, 1] = (top + (y + 0.5) * STRIDE_PX + read(y, x, 2) * side) * stretch_y - 0.5
                windows[count, 2] = side * (stretch_x + stretch_y) / 2
                windows[count, 3], windows[count, 4] = (
                    np.degrees(np.arctan2(read(y, x, 5), read(y, x, 4))),
                    logits[y, x],
                )
                count += 1
    return windows[:count]
