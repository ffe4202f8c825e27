"""The default part responses: a small network's features, read by the trees' 1x1 filters."""

import io

import numpy as np
from numpy.typing import NDArray

from faceparse.picture import Picture
from faceparse.vision.appearance import View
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
_POSE_COST, _MOST_POSE_COST = 1.2, 2.5  # of a tree one pose away from the network's guess, and of any tree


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
            blocks, to_picture, looks = crops(picture, windows[first : first + _MOST_AT_ONCE], self._crop)
            watch.lap(PYRAMID)
            features, pooled = self._network.run(self._outputs, {"blocks": blocks})
            bias, whole = _read_whole(pooled, self._whole, looks)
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
def _read_whole(pooled: Floats, head: Floats, looks: Floats) -> tuple[Floats, Floats]:
    """Alpha in eq. 3, from the face logit and the turn of the head; and the head's rotation in the crop, flattened,
    followed by `looks`."""
    bias, rotations = (
        np.empty((len(pooled), TREES), np.float32),
        np.empty((len(pooled), 9 + looks.shape[1]), np.float32),
    )
    for n in range(len(pooled)):
        out = head[:, -1].copy()
        for row in range(len(head)):
            total = np.float32(0)
            for k in range(pooled.shape[3]):
                total += head[row, k] * pooled[n, 0, 0, k]
            out[row] += total
        for k in range(looks.shape[1]):
            rotations[n, 9 + k] = looks[n, k]
        head_rotation(out[1:], rotations[n])
        poses = (min(max(turn_deg(rotations[n]), -90), 90) - YAWS) / 15
        for m in range(TREES):
            bias[n, m] = out[0] - min(_POSE_COST * max(abs(poses[m]) - 0.5, 0) * 2, _MOST_POSE_COST)
    return bias, rotations
