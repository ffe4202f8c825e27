"""Face-Detect and Face-Track: one exact search of the mixture, under different restrictions."""

from typing import NamedTuple

import numpy as np

from faceparse.picture import Picture
from faceparse.vision.appearance import Appearance, Views
from faceparse.vision.faces import NO_FACES, Faces, Floats, blank_faces
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.kernels.clock import now_ms
from faceparse.vision.kernels.inference import best_tree
from faceparse.vision.kernels.responses import Cells, respond
from faceparse.vision.kernels.restrictions import around_face, around_window
from faceparse.vision.mixture import Mixture
from faceparse.vision.occlusion import judge, part_responses
from faceparse.vision.paper.settings import SearchSettings
from faceparse.vision.stopwatch import CONVOLUTION, INFERENCE, Stopwatch
from faceparse.vision.trees import STARTS, TREES, Parts

_ANYWHERE = 1e6  # a reach, in cells or windows, that takes in any view


def decision_thresholds(mixture: Mixture, settings: SearchSettings) -> Floats:
    """Theta 1-4: the model's, unless the settings say otherwise."""
    given = settings.theta1, settings.theta2, settings.theta3, settings.theta4
    theta = np.array([own if new is None else new for own, new in zip(mixture.theta, given, strict=True)], np.float32)
    theta[1] = theta[:2].min() if settings.occlusion_rescue else theta[0]
    return theta


class _Rules(NamedTuple):
    filters: Floats
    filter_bias: Floats
    parts: Parts
    tree_bias: Floats
    thresholds: Floats
    theta: Floats
    reach: float  # of a followed part, in cells
    turn: int  # of a followed face, in trees


class Search:
    """Both searches give one record for each input, in order. Where no tree reaches `floor`, its score is -inf."""

    def __init__(self, appearance: Appearance, settings: SearchSettings) -> None:
        self.appearance, mixture = appearance, appearance.mixture
        self.theta = decision_thresholds(mixture, settings)
        self._floor, parts = float(self.theta[1]), mixture.parts.copy()
        if not settings.restrict_regions:
            parts["region"] = -_ANYWHERE, -_ANYWHERE, _ANYWHERE, _ANYWHERE
        reach = float(settings.track_reach_cells if settings.restrict_regions else _ANYWHERE)
        turn = 1 if settings.restrict_poses else TREES
        self._rules = _Rules(
            mixture.filters, mixture.filter_bias, parts, mixture.tree_bias, mixture.thresholds, self.theta, reach, turn
        )

    def detect(self, picture: Picture, windows: Floats, watch: Stopwatch, floor: float | None = None) -> Faces:
        """Face-Detect: the best face of any pose in each of the (n, 4) windows."""
        faces = blank_faces(len(windows))
        return self._search(picture, np.ascontiguousarray(windows, np.float32), NO_FACES, faces, watch, floor)

    def track(self, picture: Picture, previous: Faces, watch: Stopwatch, floor: float | None = None) -> Faces:
        """Face-Track: where each of a neighbouring frame's faces is in this one. Each keeps its `track`."""
        (faces := blank_faces(len(previous), "track"))["track"] = previous["track"]
        return self._search(picture, previous["window"].copy(), previous, faces, watch, floor)

    def warm_up(self) -> None:
        """Compile or load the kernels that search and describe, by giving them nothing to do."""
        shapes = (0, 1, 1, 1), (0, 2, 3), (0, TREES), (0, 1)
        views = Views._make([*(np.zeros(shape, np.float32) for shape in shapes), np.zeros(0, np.intp)])
        cells, _ = _improve(self._rules, views, np.zeros((0, 4), np.float32), NO_FACES, 0.0, NO_FACES)
        self.appearance.describe(views, cells, NO_FACES)

    def _search(
        self, picture: Picture, windows: Floats, previous: Faces, faces: Faces, watch: Stopwatch, floor: float | None
    ) -> Faces:
        floor = self._floor if floor is None else float(floor)
        for views in self.appearance.views(picture, windows, floor, watch) if len(windows) else ():  # III-A
            cells, responding_ms = _improve(self._rules, views, windows, previous, floor, faces)
            self.appearance.describe(views, cells, faces)
            watch.lap(INFERENCE)
            watch.ms[INFERENCE] -= responding_ms
            watch.ms[CONVOLUTION] += responding_ms
        return faces


@kernel()
def _improve(
    rules: _Rules, views: Views, windows: Floats, previous: Faces, floor: float, faces: Faces
) -> tuple[Cells, float]:
    """Where a view holds a better face than its owner is, put it there. With no `previous` faces it is Face-Detect.

    Returns the cells of each view's face, and the milliseconds that the filters took.
    """
    parts, count, responding_ms = rules.parts, len(views.owners), 0.0
    rows, columns = (
        views.features.shape[1] + 1 - rules.filters.shape[1],
        views.features.shape[2] + 1 - rules.filters.shape[2],
    )
    regions, cells = np.empty((len(parts), 4), np.int32), np.empty((count, 68, 2), np.int32)
    bias = np.empty(TREES, np.float32)
    for n in range(count):
        index = views.owners[n]
        if index < 0:
            continue
        face, to_picture = faces[index], views.to_picture[n]
        for m in range(TREES):
            bias[m] = views.bias[n, m] + rules.tree_bias[m]
        if len(previous):  # III-B and III-C
            around_face(parts, previous, index, to_picture, rows, columns, rules.reach, rules.turn, regions)
        else:  # III-B
            around_window(parts, windows, index, to_picture, bias, rows, columns, regions)
        started_ms = now_ms()
        responses = respond(views.features[n], rules.filters, rules.filter_bias, parts, regions)  # eq. 4
        responding_ms += now_ms() - started_ms
        m, score = best_tree(responses, parts, regions, bias, max(floor, face.score), cells[n])  # eq. 6
        if m < 0:
            views.owners[n] = -1
            continue
        face.tree, face.score = m, score
        tree = parts[STARTS[m] : STARTS[m + 1]]
        judge(
            part_responses(responses, tree, cells[n : n + 1])[0], tree, rules.thresholds[m], rules.theta, faces, index
        )
    return cells, responding_ms
