"""The learned proposer: one small network, run on the picture and on much smaller copies of it."""

import numpy as np

from faceparse.picture import Bytes, Picture
from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import inner, kernel
from faceparse.vision.kernels.convolution import run
from faceparse.vision.kernels.suppression import square, survivors
from faceparse.vision.learned.network import Network
from faceparse.vision.learned.scenes import WHOLE, Bounds, scaled, scene
from faceparse.vision.learned.shapes import GATED_LOGIT, PROPOSED_SIDE_PX, SIDE_PER_HEIGHT, STRIDE_PX
from faceparse.vision.models import Models
from faceparse.vision.settings import ProposerSettings
from faceparse.vision.stopwatch import PROPOSE, Stopwatch

_LARGEST_SIDE_PX = 64  # that one level finds well
_LEVEL_STEP = 3
_MOST_PIXELS = 16e6  # in the network's input, which bounds its memory; only settings far below the defaults reach it
_SMALLEST_SHARE = 0.75  # of the least height: a rough window may be this much smaller than its face
_OVERLAP = 0.75
# Where there are several small faces there are often fainter ones, so that part of the picture gets a closer look.
_CROWD, _CROWD_LOGIT, _CROWD_SIDE_PX, _CROWD_REACH, _CLOSER = 4, -0.5, 24, 3.0, 2.0


class LearnedProposer:
    def __init__(self, settings: ProposerSettings, models: Models) -> None:
        network = Network.load(models["proposer.npz"])
        self._least_logit = float(np.log(settings.min_score / (1 - settings.min_score)))
        if self._least_logit < GATED_LOGIT:  # the gate must stand open
            network.arrays["gate.2.kernel"][:], network.arrays["gate.2.bias"][:] = 0, 1
        last, head = network.layers[-1], network.arrays["head"]
        self._program, self._outputs = network.program, np.array([len(network.layers), last["gate"]]) - 1
        self._head = np.c_[head[:, :-1] * last["scale"], head[:, -1]]  # it reads bytes
        self._face_px = settings.face_px

    def propose(self, picture: Picture, min_height: float, watch: Stopwatch) -> Floats:
        """(n, 5): a window and a logit."""
        most = (_MOST_PIXELS / picture.width / picture.height) ** 0.5
        scale, least_side = min(self._face_px / min_height, most), _SMALLEST_SHARE * SIDE_PER_HEIGHT * min_height
        found = [self._look(picture, source := scaled(picture, scale))]
        while min(source.width, source.height) > _LARGEST_SIDE_PX:
            found.append(self._look(picture, source := scaled(source, 1 / _LEVEL_STEP)))
        windows, closer = _best(np.concatenate(found), least_side), min(_CLOSER * scale, most)
        count, bounds = _crowd(windows, _CROWD_SIDE_PX / scale, closer)
        if count >= _CROWD and closer > scale:
            windows = _best(np.concatenate((windows, self._look(picture, scaled(picture, closer), bounds))), least_side)
        watch.lap(PROPOSE)
        return windows

    def _look(self, picture: Picture, source: Picture, bounds: Bounds = WHOLE) -> Floats:
        """The windows, in the picture's coordinates, within some blocks of a scaled copy of it."""
        features, gate = run(self._program, scene(*source.planes, bounds), self._outputs)
        stretch = picture.width / source.width, picture.height / source.height
        return _windows(features, gate, self._head, self._least_logit, 2 * bounds[0], 2 * bounds[1], *stretch)


@kernel()
def _best(windows: Floats, least_side: float) -> Floats:
    boxes, logits = np.empty((len(windows), 4), np.float32), np.empty(len(windows), np.float32)
    large = np.empty(len(windows), np.bool_)
    for n in range(len(windows)):
        boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3] = square(windows[n])
        logits[n], large[n] = windows[n, 4], windows[n, 2] >= least_side
    kept = survivors(boxes, logits, large, _OVERLAP)
    best = np.empty((len(kept), 5), np.float32)
    for n in range(len(kept)):
        for k in range(5):
            best[n, k] = windows[kept[n], k]
    return best


@kernel()
def _crowd(windows: Floats, largest_side: float, scale: float) -> tuple[int, Bounds]:
    """How many likely windows are small, and the bounds of their surroundings, in blocks at that scale."""
    count, left, top, right, bottom = 0, 1e9, 1e9, 0.0, 0.0
    for n in range(len(windows)):
        if windows[n, 4] > _CROWD_LOGIT and windows[n, 2] < largest_side:
            x, y, reach = windows[n, 0], windows[n, 1], _CROWD_REACH * windows[n, 2]
            left, top, right, bottom = (
                min(left, x - reach),
                min(top, y - reach),
                max(right, x + reach),
                max(bottom, y + reach),
            )
            count += 1
    step = 2 / scale
    return count, (int(max(left, 0) / step), int(max(top, 0) / step), int(right / step), int(bottom / step))


@inner(fastmath=True)
def _read(features: Bytes, y: int, x: int, head: Floats, output: int) -> float:
    total = head[output, -1]
    for k in range(features.shape[3]):
        total += np.float32(features[0, y, x, k]) * head[output, k]
    return total


@kernel()
def _windows(
    features: Bytes, gate: Bytes, head: Floats, least: float, left: int, top: int, stretch_x: float, stretch_y: float
) -> Floats:
    """One for each cell whose logit is at least `least` and the highest among its neighbours. Maps have a border."""
    _, rows, columns, _ = features.shape
    logits, count = np.empty((rows, columns), np.float32), 0
    for y in range(rows):
        for x in range(columns):
            logits[y, x] = _read(features, y, x, head, 0) if gate[0, y, x, 0] else -np.inf
            count += logits[y, x] >= least
    windows, count = np.empty((count, 5), np.float32), 0
    for y in range(1, rows - 1):
        for x in range(1, columns - 1):
            highest = logits[y, x] >= least
            for k in range(9 * highest):
                highest &= logits[y, x] >= logits[y + k // 3 - 1, x + k % 3 - 1]
            if highest:
                side, window = PROPOSED_SIDE_PX * np.exp(_read(features, y, x, head, 3)), windows[count]
                window[0] = (left + (x - 0.5) * STRIDE_PX + _read(features, y, x, head, 1) * side) * stretch_x - 0.5
                window[1] = (top + (y - 0.5) * STRIDE_PX + _read(features, y, x, head, 2) * side) * stretch_y - 0.5
                window[2], window[4] = side * (stretch_x + stretch_y) / 2, logits[y, x]
                window[3] = np.degrees(np.arctan2(_read(features, y, x, head, 5), _read(features, y, x, head, 4)))
                count += 1
    return windows[:count]
