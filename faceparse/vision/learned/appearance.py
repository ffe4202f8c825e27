"""The default part responses: a small network's features, read by the trees' 1x1 filters."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from faceparse.picture import Bytes, Picture
from faceparse.vision.appearance import RULED_OUT, Views
from faceparse.vision.faces import Faces, Floats
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.kernels.convolution import run, values
from faceparse.vision.learned.crops import crops
from faceparse.vision.learned.description import describe, head_rotation, turn_deg
from faceparse.vision.learned.network import Network
from faceparse.vision.learned.shapes import FULL, Crop
from faceparse.vision.mixture import Mixture
from faceparse.vision.models import Models
from faceparse.vision.stopwatch import CONVOLUTION, PYRAMID, Stopwatch
from faceparse.vision.trees import TREES, YAWS

_MOST_AT_ONCE = 16  # larger batches fall out of the cache
_HOPELESS = -4.0  # a face logit so low that the trees are not worth searching
_POSE_COST, _FURTHEST_POSES = 1.2, 1.5  # what a tree pays one pose from the network's guess, and how far it may lie


class LearnedAppearance:
    def __init__(self, models: Models, name: str, crop: Crop) -> None:
        self.mixture, self._crop = Mixture.load(models[f"{name}-trees.npz"]), crop
        network = Network.load(models[f"{name}.npz"])
        self._program, self._outputs = network.program, np.array([network.index(name) for name in ("local", "pooled")])
        self._scales = network.layers["scale"][self._outputs]
        self._whole, self._guides = network.arrays["whole"], network.arrays["guides"]
        self._eyes = network.arrays["eyes"][: 2 * (crop == FULL)]  # the light network's faces are too small to tell
        points = network.arrays["parts"].reshape(3, 68, -1).swapaxes(0, 1)
        self._points = np.ascontiguousarray(np.pad(points, ((0, 0), (0, 0), (0, 15))))

    def views(self, picture: Picture, windows: Floats, floor: float, watch: Stopwatch) -> Iterator[Views]:
        """One level for each window. A crop can be cut at any scale, so eq. 8 needs no rounding and no neighbours."""
        for first in range(0, len(windows), _MOST_AT_ONCE):
            blocks, to_picture, sharpness = crops(picture, windows[first : first + _MOST_AT_ONCE], self._crop)
            watch.lap(PYRAMID)
            (local, summary), least = run(self._program, blocks, self._outputs), min(_HOPELESS, floor + 20)
            features, bias, whole, owners = _read(local, summary, self._scales, self._whole, sharpness, first, least)
            watch.lap(CONVOLUTION)
            yield Views(features, to_picture, bias, whole, owners)

    def describe(self, views: Views, cells: NDArray[np.int32], faces: Faces) -> None:
        describe(views, self._points, self._guides, self._eyes, cells, faces)


@kernel(fastmath=True)
def _read(
    local: Bytes, summary: Bytes, scales: Floats, head: Floats, sharpness: Floats, first: int, least: float
) -> tuple[Floats, Floats, Floats, NDArray[np.intp]]:
    """Four of the views' arrays. The bias is alpha in eq. 3, from the face logit and the turn of the head. `whole` is
    the head's rotation in the crop, flattened, followed by the crop's sharpness."""
    features, pooled = values(local, scales[0], 0.0), values(summary, scales[1], 0.0)
    bias, whole = np.empty((len(pooled), TREES), np.float32), np.empty((len(pooled), 10), np.float32)
    out, owners = np.empty(len(head), np.float32), np.empty(len(pooled), np.intp)
    for n in range(len(pooled)):
        for row in range(len(head)):
            total = head[row, -1]
            for k in range(pooled.shape[3]):
                total += head[row, k] * pooled[n, 0, 0, k]
            out[row] = total
        head_rotation(out[1:], whole[n])
        whole[n, 9], turn = sharpness[n], min(max(turn_deg(whole[n]), -90), 90)
        for m in range(TREES):
            poses = abs(turn - YAWS[m]) / 15
            bias[n, m] = out[0] - 2 * _POSE_COST * max(poses - 0.5, 0) if poses <= _FURTHEST_POSES else RULED_OUT
        owners[n] = first + n if out[0] > least else -1
    return features, bias, whole, owners
