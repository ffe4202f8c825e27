"""Face-Detect and Face-Track: one exact search of the mixture, under different restrictions."""

import numpy as np

from faceparse.picture import Picture
from faceparse.vision.appearance import Appearance, View
from faceparse.vision.faces import FACE, STAGES, Faces, Floats, blank_faces
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.kernels.inference import best_tree
from faceparse.vision.kernels.responses import Cells, respond
from faceparse.vision.kernels.restrictions import around_face, around_window
from faceparse.vision.kernels.suppression import suppress
from faceparse.vision.mixture import Mixture
from faceparse.vision.occlusion import judge, part_responses
from faceparse.vision.paper.settings import SearchSettings
from faceparse.vision.stopwatch import CONVOLUTION, INFERENCE, Stopwatch
from faceparse.vision.trees import SIZES, STARTS, TREES, Parts

_ANYWHERE = 1e6  # a reach, in cells or windows, that takes in any view


def decision_thresholds(mixture: Mixture, settings: SearchSettings) -> Floats:
    """Theta 1-4: the model's, unless the settings say otherwise."""
    given = settings.theta1, settings.theta2, settings.theta3, settings.theta4
    theta = np.array([own if new is None else new for own, new in zip(mixture.theta, given, strict=True)], np.float32)
    theta[1] = theta[:2].min() if settings.occlusion_rescue else theta[0]
    return theta


class Search:
    """Both searches give one record for each input, in order. Where no tree reaches `floor`, its score is -inf."""

    def __init__(self, appearance: Appearance, settings: SearchSettings) -> None:
        self.appearance = appearance
        self.theta = decision_thresholds(appearance.mixture, settings)
        self._floor = float(self.theta[1])
        self._parts = appearance.mixture.parts.copy()
        if not settings.restrict_regions:
            self._parts["region"] = -_ANYWHERE, -_ANYWHERE, _ANYWHERE, _ANYWHERE
        self._reach = float(settings.track_reach_cells if settings.restrict_regions else _ANYWHERE)
        self._turn = 1 if settings.restrict_poses else TREES
        self._margins = appearance.mixture.filters.shape[1] - 1, appearance.mixture.filters.shape[2] - 1
        self._regions = np.zeros((len(self._parts), 4), np.int32)
        self._cells = np.zeros((SIZES.max(), 2), np.int32)
        self._blanks = [blank_faces(1, stage).tobytes() for stage in STAGES]

    def detect(self, picture: Picture, windows: Floats, watch: Stopwatch, floor: float | None = None) -> Faces:
        """Face-Detect: the best face of any pose in each of the (n, 4) windows."""
        return self._search(picture, np.ascontiguousarray(windows, np.float32), None, watch, floor)

    def track(self, picture: Picture, previous: Faces, watch: Stopwatch, floor: float | None = None) -> Faces:
        """Face-Track: where each of a neighbouring frame's faces is in this one. Each keeps its `track`."""
        faces = self._search(picture, previous["window"].copy(), previous, watch, floor)
        faces["track"] = previous["track"]
        return faces

    def warm_up(self, blank: Picture) -> Faces:
        """Run each kernel once, and return two made-up faces."""
        windows = np.full((2, 4), (32, 32, 30, 0), np.float32)
        (faces := self.detect(blank, windows, Stopwatch(), -np.inf))["window"] = windows
        self.track(blank, faces, Stopwatch(), -np.inf)
        suppress(faces, 0.5)
        return faces

    def _search(
        self, picture: Picture, windows: Floats, previous: Faces | None, watch: Stopwatch, floor: float | None
    ) -> Faces:
        tracking = previous is not None
        faces = np.frombuffer(bytearray(self._blanks[tracking] * len(windows)), FACE)  # a fifth of `repeat`'s time
        if not len(windows):
            return faces
        floor = self._floor if floor is None else float(floor)
        mixture, parts, regions, cells = self.appearance.mixture, self._parts, self._regions, self._cells
        for index, views in enumerate(self.appearance.views(picture, windows, floor, watch)):
            best: tuple[View, int] | None = None
            for view in views:  # III-A: the appearance chose the levels
                features, to_picture, bias = view.features, view.to_picture, view.bias + mixture.tree_bias
                rows, columns = features.shape[0] - self._margins[0], features.shape[1] - self._margins[1]
                if previous is None:  # III-B
                    around_window(parts, windows, index, to_picture, bias, rows, columns, regions)
                else:  # III-B and III-C
                    around_face(parts, previous, index, to_picture, rows, columns, self._reach, self._turn, regions)
                responses = respond(features, mixture.filters, mixture.filter_bias, parts, regions)  # eq. 4
                watch.lap(CONVOLUTION)
                if size := _improve(
                    responses, parts, regions, bias, floor, mixture.thresholds, self.theta, cells, faces, index
                ):
                    best = view, size
                watch.lap(INFERENCE)
            if best:
                self.appearance.describe(best[0], cells[: best[1]], faces, index)
        watch.lap(INFERENCE)
        return faces


@kernel()
def _improve(
    responses: Floats,
    parts: Parts,
    regions: Cells,
    bias: Floats,
    floor: float,
    thresholds: Floats,
    theta: Floats,
    cells: Cells,
    faces: Faces,
    index: int,
) -> int:
    """If the view holds a better face than `faces[index]`, put it there and in `cells`, and count its parts."""
    face = faces[index]
    m, score = best_tree(responses, parts, regions, bias, max(floor, face.score), cells)  # eq. 6
    if m < 0:
        return 0
    face.tree, face.score = m, score
    tree = parts[STARTS[m] : STARTS[m + 1]]
    judge(part_responses(responses, tree, cells[None])[0], tree, thresholds[m], theta, faces, index)
    return SIZES[m]
