"""Zhu and Ramanan's detector as they published it: every level, every position and every pose."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from faceparse.errors import FaceparseError
from faceparse.picture import Picture
from faceparse.vision.appearance import View
from faceparse.vision.faces import Faces, Floats, blank_faces
from faceparse.vision.kernels.inference import placements
from faceparse.vision.kernels.responses import Cells, respond
from faceparse.vision.kernels.suppression import survivors
from faceparse.vision.mixture import Mixture
from faceparse.vision.occlusion import judge, part_responses
from faceparse.vision.paper.appearance import FILTER, HogAppearance, level_view
from faceparse.vision.paper.pyramid import levels
from faceparse.vision.paper.settings import SearchSettings
from faceparse.vision.search import decision_thresholds
from faceparse.vision.stopwatch import CONVOLUTION, INFERENCE, PYRAMID, SUPPRESS, Stopwatch
from faceparse.vision.trees import tree_of

OVERLAP = 0.3
MOST_PIXELS = 50_000_000  # a whole level is held at once, at about 80 bytes a pixel


class Candidates(NamedTuple):
    """The placements of one tree on one level, one for each cell of its root that scores well enough."""

    view: View
    tree: int
    scores: Floats  # (n,)
    cells: Cells  # (n, parts, 2)
    responses: Floats  # (n, parts)


class Detection(NamedTuple):
    view: View
    tree: int
    score: float
    cells: Cells
    responses: Floats


def detect_everywhere(appearance: HogAppearance, picture: Picture, watch: Stopwatch, settings: SearchSettings) -> Faces:
    """The accepted faces, best first."""
    theta = decision_thresholds(appearance.mixture, settings)
    faces = faces_of(appearance, detections(appearance.mixture, picture, watch, float(theta[1])), theta)
    watch.lap(INFERENCE)
    return faces[faces["accepted"]]


def faces_of(appearance: HogAppearance, found: list[Detection], theta: Floats) -> Faces:
    mixture, faces = appearance.mixture, blank_faces(len(found), "detect")
    for index, (view, m, score, cells, responses) in enumerate(found):
        faces[index]["tree"], faces[index]["score"] = m, score
        judge(responses, tree_of(mixture.parts, m), mixture.thresholds[m], theta, faces, index)
        appearance.describe_one(view, cells, faces, index)
    return faces


def detections(mixture: Mixture, picture: Picture, watch: Stopwatch, floor: float) -> list[Detection]:
    """What survives suppression among the placements that score `floor` or more, best first."""
    if picture.width * picture.height > MOST_PIXELS:
        raise FaceparseError(f"the exhaustive search takes pictures of up to {MOST_PIXELS // 10**6} megapixels")
    groups = list(_candidates(mixture, picture, watch, floor))
    if not groups:
        return []
    hulls = np.concatenate([_hulls(group, picture) for group in groups])
    starts = np.cumsum([0, *(len(group.scores) for group in groups)])
    found = []
    all_scores = np.concatenate([group.scores for group in groups])
    for kept in survivors(hulls, all_scores, np.ones(len(hulls), bool), OVERLAP):
        which = starts.searchsorted(kept, "right") - 1
        (view, m, scores, cells, responses), n = groups[which], kept - starts[which]
        found.append(Detection(view, m, scores[n], cells[n], responses[n]))
    watch.lap(SUPPRESS)
    return found


def _candidates(mixture: Mixture, picture: Picture, watch: Stopwatch, floor: float) -> Iterator[Candidates]:
    rgb = np.ascontiguousarray(picture.rgb())
    for level in levels(picture.width, picture.height):
        view = level_view(rgb, level)
        watch.lap(PYRAMID)
        rows, columns = np.subtract(view.features.shape[:2], FILTER - 1)
        regions = np.full((len(mixture.parts), 4), (0, 0, columns, rows), np.int32)
        responses = respond(view.features, mixture.filters, mixture.filter_bias, mixture.parts, regions)  # eq. 4
        watch.lap(CONVOLUTION)
        for m, bias in enumerate(mixture.tree_bias.tolist()):
            tree = tree_of(mixture.parts, m)
            scores, cells = placements(responses, tree, tree_of(regions, m), floor - bias, True)  # eq. 6
            if len(scores):
                yield Candidates(view, m, scores + bias, cells, part_responses(responses, tree, cells))
        watch.lap(INFERENCE)


def _hulls(group: Candidates, picture: Picture) -> Floats:
    """The box round each candidate's filters, cut to the picture, which is what the authors suppress by."""
    step, origin = group.view.to_picture[0, 0], group.view.to_picture[:, 2] + 0.5
    cells = np.ascontiguousarray(group.cells.transpose(0, 2, 1))
    low = np.maximum(origin + step * (cells.min(axis=2) - FILTER / 2), 0)
    high = np.minimum(origin + step * (cells.max(axis=2) + FILTER / 2), (picture.width, picture.height))
    return np.hstack([low, high - low]).astype(np.float32)
