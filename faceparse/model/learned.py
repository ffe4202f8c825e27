"""The default part responses: a small network's features, read by the trees' 1x1 filters."""

from pathlib import Path

import numpy as np
from numba import njit
from numpy.typing import NDArray

from faceparse.faces import Faces, Floats
from faceparse.model.appearance import View
from faceparse.model.describing import describe, head_rotation, turn_deg
from faceparse.model.mixture import Mixture
from faceparse.model.network import session
from faceparse.model.sampling import crops
from faceparse.model.trees import TREES, YAWS
from faceparse.model.weights import WEIGHTS
from faceparse.picture import Picture
from faceparse.stopwatch import CONVOLUTION, PYRAMID, Stopwatch

_MOST_AT_ONCE = 16  # larger batches fall out of the cache
_HOPELESS = -4.0  # a face logit so low that the trees are not worth searching
_POSE_COST, _MOST_POSE_COST = 1.2, 2.5  # of a tree one pose away from the network's guess, and of any tree


class LearnedAppearance:
    def __init__(self, weights: Path = WEIGHTS) -> None:
        self.mixture = Mixture.load(weights / "mixture.npz")
        self._network = session((weights / "parts.onnx").read_bytes())
        self._outputs = [output.name for output in self._network.get_outputs()]
        with np.load(weights / "heads.npz") as heads:
            self._whole, self._points, self._guides = heads["whole"], heads["points"], heads["guides"]

    def views(self, picture: Picture, windows: Floats, tracking: bool, watch: Stopwatch) -> list[list[View]]:
        """One level for each window. A crop can be cut at any scale, so eq. 8 needs no rounding and no neighbours."""
        views = []
        for first in range(0, len(windows), _MOST_AT_ONCE):
            blocks, to_picture = crops(picture, windows[first : first + _MOST_AT_ONCE])
            watch.lap(PYRAMID)
            features, pooled = self._network.run(self._outputs, {"blocks": blocks})
            bias, whole = _read_whole(pooled, self._whole)
            for n, best in enumerate(bias.max(1).tolist()):
                views.append([View(features[n], to_picture[n], bias[n], whole[n])] if best > _HOPELESS else [])
            watch.lap(CONVOLUTION)
        return views

    def describe(self, view: View, cells: NDArray[np.int32], faces: Faces, index: int) -> None:
        describe(view.features, view.to_picture, view.whole, self._points, self._guides, cells, faces, index)


@njit(cache=True, fastmath=True)
def _read_whole(pooled: Floats, head: Floats) -> tuple[Floats, Floats]:
    """Alpha in eq. 3, from the face logit and the turn of the head; and the head's rotation in the crop, flattened."""
    bias, rotations = np.empty((len(pooled), TREES), np.float32), np.empty((len(pooled), 9), np.float32)
    for n in range(len(pooled)):
        out = head[:, -1].copy()
        for row in range(len(head)):
            total = np.float32(0)
            for k in range(pooled.shape[3]):
                total += head[row, k] * pooled[n, 0, 0, k]
            out[row] += total
        head_rotation(out[1:], rotations[n])
        poses = (min(max(turn_deg(rotations[n]), -90), 90) - YAWS) / 15
        for m in range(TREES):
            bias[n, m] = out[0] - min(_POSE_COST * max(abs(poses[m]) - 0.5, 0) * 2, _MOST_POSE_COST)
    return bias, rotations
