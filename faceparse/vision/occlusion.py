"""The occlusion paper's decision, for every pose: a weak face still counts if enough of its components look right."""

from typing import Any

import numpy as np

from faceparse.vision.faces import COMPONENTS, Faces, Floats
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.kernels.responses import Cells
from faceparse.vision.trees import Parts

_TABLE_I = {"contour": 1, "lips": 2, "nose": 1.5, "eye": 3, "brow": 2.5}
WEIGHTS = np.array([_TABLE_I[name.rpartition("_")[2]] for name in COMPONENTS], np.float32)


@kernel()
def is_face(score: Any, score_appearance: Any, score_threshold: Any, theta: Floats) -> Any:
    """Section III-A, of one face's numbers or of arrays."""
    rescued = (score_appearance >= theta[2]) | (score_threshold >= theta[3])
    return (score >= theta[0]) | ((score >= theta[1]) & rescued)


@kernel()
def part_responses(responses: Floats, tree: Parts, cells: Cells) -> Floats:
    """(n, parts) responses at the (n, parts, 2) cells of a tree's placements."""
    picked = np.empty((len(cells), len(tree)), np.float32)
    for n in range(len(cells)):
        for p in range(len(tree)):
            picked[n, p] = responses[tree[p].filter, cells[n, p, 1], cells[n, p, 0]]
    return picked


@kernel(error_model="numpy")
def judge(responses: Floats, tree: Parts, thresholds: Floats, theta: Floats, faces: Faces, index: int) -> None:
    """Fill in the three occlusion scores and `accepted` of `faces[index]`, from its `score` and its parts' responses.

    Eq. 6 is taken as a mean over the component's parts: printed as a sum, it does not fit the paper's own thresholds.
    """
    face = faces[index]
    sums = np.zeros((len(WEIGHTS), 2), np.float32)
    for p in range(len(tree)):
        sums[tree[p].component, 0] += responses[p]
        sums[tree[p].component, 1] += 1
    face.score_appearance = face.score_threshold = 0
    for k in range(len(WEIGHTS)):
        face.appearance[k] = sums[k, 0] / sums[k, 1]  # eq. 6; NaN for a component that the tree lacks
        if sums[k, 1]:
            face.score_appearance += WEIGHTS[k] * face.appearance[k]  # eq. 5
            face.score_threshold += face.appearance[k] >= thresholds[k]  # eqs. 7 and 8
    face.accepted = is_face(face.score, face.score_appearance, face.score_threshold, theta)
