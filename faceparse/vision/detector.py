"""What the learned detector and the papers' have in common."""

from typing import Protocol

import numpy as np

from faceparse.picture import Picture
from faceparse.vision.boxes import overlapping, squares
from faceparse.vision.faces import NO_FACES, Faces, Floats
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.kernels.suppression import suppress
from faceparse.vision.occlusion import is_face
from faceparse.vision.stopwatch import Stopwatch

SIZE_MARGIN = 0.85  # a face at the least height may be measured this much smaller, and twice over while followed
_CLAIM = 0.5  # a track claims a window with this share of the smaller one in common
_STEADY, _STEADY_DEG = 0.025, 2.5  # a window that changes less than this, in sides and degrees, stays as it was


class Proposer(Protocol):
    def propose(self, picture: Picture, min_height: float, watch: Stopwatch) -> Floats:
        """(n, 5): a window and a score."""


class Detector(Protocol):
    def find(self, picture: Picture, watch: Stopwatch, known: Faces = NO_FACES) -> Faces:
        """The proposer and Face-Detect: the faces other than the `known` ones, whose `prior` may be renewed."""

    def follow(self, picture: Picture, previous: Faces, watch: Stopwatch) -> Faces:
        """Face-Track: those of a neighbouring frame's faces that are in this one too, each fitted to it."""

    def least_scale(self, width: int, height: int) -> float:
        """How far a still may be shrunk in decoding without losing a face."""

    def warm_up(self, blank: Picture) -> None:
        """Run each kernel once."""


def claims(windows: Floats, known: Faces) -> np.ndarray:
    """(windows, known): which faces account for which of the proposer's windows."""
    return overlapping(squares(windows), squares(known["window"]), _CLAIM)


def new_faces(faces: Faces, known: Faces, least_height: float, overlap: float) -> Faces:
    """Those that are accepted, large enough, and neither a known face nor a better one again."""
    faces = faces.compress(faces["accepted"] & (faces["box"][:, 2:].max(1) >= SIZE_MARGIN * least_height))
    if len(known):
        faces = faces.compress(~overlapping(faces["box"], known["box"], overlap).any(1))
    return suppress(faces, overlap)


@kernel()
def review(faces: Faces, previous: Faces, theta: Floats, floor: float, least_height: float) -> Floats:
    """Add each face's prior to its score, and judge it. Returns how far each moved, in sides, or -1 if it is gone.

    A face at rest keeps its window, so it is cropped the same way each time and its landmarks do not wander.
    """
    moves = np.empty(len(faces), np.float32)
    for n in range(len(faces)):
        face, now, before = faces[n], faces[n].window, previous[n].window
        face.prior = previous[n].prior
        face.score += face.prior
        face.accepted = is_face(face.score, face.score_appearance, face.score_threshold, theta)
        moves[n] = -1
        if face.score >= floor and max(face.box[2], face.box[3]) >= least_height:
            moves[n] = max(abs(now[0] - before[0]), abs(now[1] - before[1]), abs(now[2] - before[2])) / before[2]
            if moves[n] < _STEADY and abs(now[3] - before[3]) < _STEADY_DEG:
                for k in range(4):
                    now[k] = before[k]
    return moves
