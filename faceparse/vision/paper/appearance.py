"""The papers' appearance model: Zhu and Ramanan's filters on a HOG pyramid."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faceparse.picture import Bytes, Picture
from faceparse.vision.appearance import View, Views
from faceparse.vision.faces import COMPONENTS, Faces, Floats
from faceparse.vision.kernels.responses import Cells
from faceparse.vision.mixture import Mixture
from faceparse.vision.models import CALIBRATION
from faceparse.vision.paper.hog import level_features, map_size
from faceparse.vision.paper.matlab import read_model
from faceparse.vision.paper.pyramid import CELL, FIRST, INTERVAL, levels, scale_factor
from faceparse.vision.stopwatch import PYRAMID, Stopwatch
from faceparse.vision.trees import SIZES, TREES, YAWS, parts_to_points, tree_of

if TYPE_CHECKING:
    from faceparse.vision.paper.settings import SearchSettings

GROWTH = 1.6  # F: the search covers the proposer's window grown by this much
FILTER = 5  # cells along a filter's side
_FOREHEAD = 0.25  # above the brows, as a share of their height over the chin
_INNER = np.array(["contour" not in name for name in COMPONENTS])  # a turned head hides its own contour
_NO_BIAS = np.zeros(TREES, np.float32)


def calibration_path(filters: int) -> Path:
    """Where the calibration of the published model with this many filters is kept."""
    return CALIBRATION / f"p{filters}.npz"


def face_height(mixture: Mixture) -> float:
    """From brow to chin on the frontal tree at rest, in pixels of level 6."""
    tree = tree_of(mixture.parts, TREES // 2)
    rows = np.zeros(len(tree))
    for index, part in enumerate(tree[1:], 1):
        rows[index] = rows[part["parent"]] + part["anchor"][1]
    return float(CELL * np.ptp(rows))


class HogAppearance:
    """Without a calibration the regions are the whole window, and no component passes or has a visibility."""

    def __init__(self, model_bytes: bytes, settings: "SearchSettings") -> None:
        self.mixture = mixture = read_model(model_bytes)
        self._restrict_levels = settings.restrict_levels
        # (h - d) S in eq. 8: the side of a window whose face is best seen at level 6
        self.detector_height = (1 + _FOREHEAD) * face_height(mixture)
        if (path := calibration_path(len(mixture.filters))).exists():
            with np.load(path) as calibration:
                self.detector_height = float(calibration["detector_height"])
                mixture.parts["region"], mixture.thresholds = calibration["regions"], calibration["thresholds"]
        trees = [tree_of(mixture.parts, m) for m in range(TREES)]
        self._to_points = [parts_to_points(tree) for tree in trees]
        self._centres = [tree["region"].reshape(-1, 2).mean(axis=0) for tree in trees]

    def views(self, picture: Picture, windows: Floats, floor: float, watch: Stopwatch) -> Iterator[Views]:
        rgb, every = np.ascontiguousarray(picture.rgb()), levels(picture.width, picture.height)
        for owner, (x, y, side, _) in enumerate(windows.tolist()):
            chosen = every
            if self._restrict_levels:
                level = math.ceil(INTERVAL * math.log2(side / self.detector_height) + FIRST)  # eq. 8
                chosen = every[max(level - 1 - FIRST, 0) : max(level + 2 - FIRST, 1)]
            half = GROWTH * side / 2
            for level in chosen:
                views = Views.of(level_view(rgb, level, (x - half, y - half, x + half, y + half)), owner)
                watch.lap(PYRAMID)
                yield views

    def describe(self, views: Views, cells: Cells, faces: Faces) -> None:
        for owner in views.owners[views.owners >= 0]:
            view = View._make(array[0] for array in views[:-1])
            self.describe_one(view, cells[0, : SIZES[faces[owner]["tree"]]], faces, owner)

    def describe_one(self, view: View, cells: Cells, faces: Faces, index: int) -> None:
        face = faces[index]
        m, level = face["tree"], view.whole[0]
        places = part_places(view, cells)
        (left, top), (right, bottom) = places.min(axis=1), places.max(axis=1)
        top -= _FOREHEAD * (bottom - top)
        side = self.detector_height / scale_factor(level - 0.5)  # from which eq. 8 gives this level back
        face["box"] = left, top, right - left, bottom - top
        face["window"] = *(places.mean(axis=1) - side * self._centres[m]), side, 0
        face["angles"] = YAWS[m], np.nan, np.nan
        face["landmarks"] = places @ self._to_points[m]
        # A featureless cover responds with 0, and three in four bare components reach their threshold.
        seen = np.clip(face["appearance"] / np.maximum(self.mixture.thresholds[m], 1e-3), 0, 1)
        face["visibility"] = np.where(np.isnan(face["appearance"]), 0, seen)
        face["occluded"] = (seen[_INNER] < 0.5).any()


def part_places(view: View, cells: Cells) -> Floats:
    """(2, parts) pixels of the picture."""
    return view.to_picture[:, :2] @ cells.T.astype(np.float32) + view.to_picture[:, 2:]


def level_view(rgb: Bytes, level: int, bounds: tuple[float, float, float, float] | None = None) -> View:
    """One level's features, for parts centred anywhere or within `bounds`: left, top, right and bottom in pixels."""
    step = CELL / scale_factor(level)
    origin = -(step + 1) / 2  # of response cell 0
    spans = []
    for axis, size in enumerate(rgb.shape[1::-1]):
        first, last = 0, map_size(size, level) - FILTER
        if bounds:
            first, last = (min(max(round((edge - origin) / step), 0), last) for edge in bounds[axis::2])
        spans.append(range(first, last + FILTER))
    columns, rows = spans
    to_picture = [[step, 0, origin + step * columns.start], [0, step, origin + step * rows.start]]
    features = level_features(rgb, level, rows, columns)
    return View(features, np.array(to_picture, np.float32), _NO_BIAS, np.array([level], np.float32))
