"""The default part responses: a small network's features, read by the trees' 1x1 filters."""

import io

import numpy as np
from numpy.typing import NDArray

from faceparse.picture import Picture
from faceparse.vision.appearance import RULED_OUT, View
from faceparse.vision.faces import Faces, Floats
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.learned.crops import crops
from faceparse.vision.learned.description import describe, head_rotation, turn_deg
from faceparse.vision.learned.network import session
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
        self.mixture, self._crop = Mixture.load(models[f"{name}.npz"]), crop
        self._network = session(models[f"{name}.onnx"])
        self._outputs = [output.name for output in self._network.get_outputs()]
        with np.load(io.BytesIO(models["heads.npz"])) as heads:
            self._whole, self._guides = heads[f"{name}.whole"], heads[f"{name}.guides"]
            self._eyes = heads[f"{name}.eyes"][: 2 * (crop == FULL)]  # the light network's faces are too small to tell
            points = heads[f"{name}.parts"].reshape(3, 68, -1).swapaxes(0, 1)
            self._points = np.ascontiguousarray(np.pad(points, ((0, 0), (0, 0), (0, 15))))

    def views(self, picture: Picture, windows: Floats, floor: float, watch: Stopwatch) -> list[list[View]]:
        """One level for each window. A crop can be cut at any scale, so eq. 8 needs no rounding and no neighbours."""
        views = []
        for first in range(0, len(windows), _MOST_AT_ONCE):
            blocks, to_picture, sharpness = crops(picture, windows[first : first + _MOST_AT_ONCE], self._crop)
            watch.lap(PYRAMID)
            features, pooled = self._network.run(self._outputs, {"blocks": blocks})
            bias, whole = _read_whole(pooled, self._whole, sharpness)
            for n, best in enumerate(bias.max(1).tolist()):
                views.append(
                    [View(features[n], to_picture[n], bias[n], whole[n])] if best > min(_HOPELESS, floor + 20) else []
                )
            watch.lap(CONVOLUTION)
        return views

    def describe(self, view: View, cells: NDArray[np.int32], faces: Faces, index: int) -> None:
        describe(
            view.features, view.to_picture, view.whole, self._points, self._guides, self._eyes, cells, faces, index
        )


@kernel(fastmath=True)
def _read_whole(pooled: Floats, head: Floats, sharpness: Floats) -> tuple[Floats, Floats]:
    """Alpha in eq. 3, from the face logit and the turn of the head; and the head's rotation in the crop, flattened,
    followed by the crop's sharpness."""
    bias, whole = np.empty((len(pooled), TREES), np.float32), np.empty((len(pooled), 10), np.float32)
    out = np.empty(len(head), np.float32)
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
    return bias, whole
