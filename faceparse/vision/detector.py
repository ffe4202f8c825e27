"""What the learned detector and the papers' have in common."""

from typing import Protocol

import numpy as np

from faceparse.picture import Picture
from faceparse.vision.faces import NO_FACES, STAGES, Faces, Floats
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.kernels.suppression import overlaps, square, suppress_among
from faceparse.vision.occlusion import is_face
from faceparse.vision.stopwatch import Stopwatch

SIZE_MARGIN = 0.85  # a face at the least height may be measured this much smaller, and twice over while followed
_TRACKED = STAGES.index("track")
_CLAIM = 0.5  # a track claims a window with this share of the smaller one in common
_FAST = 0.07  # in sides a frame
_STEADY, _STEADY_DEG = 0.025, 2.5  # a window that changes less than this, in sides and degrees, stays as it was


class Proposer(Protocol):
    def propose(self, picture: Picture, min_height: float, watch: Stopwatch) -> Floats:
        """(n, 5): a window and a score."""


class Detector(Protocol):
    def find(self, picture: Picture, watch: Stopwatch, known: Faces = NO_FACES, larger: float = 1) -> Faces:
        """The proposer and Face-Detect: the faces other than the `known` ones, whose `prior` may be renewed.

        It looks for those that are `larger` times the least height or more.
        """

    def follow(self, picture: Picture, previous: Faces, watch: Stopwatch) -> Faces:
        """Face-Track: those of a neighbouring frame's faces that are in this one too, each fitted to it."""

    def least_scale(self, width: int, height: int) -> float:
        """How far a still may be shrunk in decoding without losing a face."""

    def warm_up(self, blank: Picture) -> None:
        """Run each kernel once."""


def warm_up_shared(theta: Floats) -> None:
    """Compile or load the kernels that both detectors need."""
    claims(np.zeros((0, 5), np.float32), NO_FACES)
    new_faces(NO_FACES, NO_FACES, 0.0, 0.0)
    review(NO_FACES, NO_FACES, theta, 0.0, 0.0)
    apart_from(NO_FACES, NO_FACES, 0.0)


@kernel()
def claims(windows: Floats, known: Faces) -> np.ndarray:
    """(windows, known): which faces account for which of the proposer's windows."""
    claimed = np.empty((len(windows), len(known)), np.bool_)
    for n in range(len(windows)):
        for other in range(len(known)):
            claimed[n, other] = overlaps(square(windows[n]), square(known[other].window), _CLAIM)
    return claimed


def new_faces(faces: Faces, known: Faces, least_height: float, overlap: float) -> Faces:
    """Those that are accepted, large enough, and neither a known face nor a better one again."""
    return faces.take(suppress_among(faces, _are_new(faces, known, SIZE_MARGIN * least_height, overlap), overlap))


@kernel()
def apart_from(faces: Faces, known: Faces, overlap: float) -> np.ndarray:
    """Which faces are none of the known ones."""
    apart = np.empty(len(faces), np.bool_)
    for n in range(len(faces)):
        apart[n] = True
        for other in range(len(known)):
            apart[n] &= not overlaps(faces[n].box, known[other].box, overlap)
    return apart


@kernel()
def _are_new(faces: Faces, known: Faces, least_height: float, overlap: float) -> np.ndarray:
    new = apart_from(faces, known, overlap)
    for n in range(len(faces)):
        new[n] &= faces[n].accepted and max(faces[n].box[2], faces[n].box[3]) >= least_height
    return new


@kernel()
def lead(faces: Faces, proven: float, most_prior: float) -> None:
    """Make a neighbouring frame's faces the guess for this one: each is where its motion would take it."""
    for n in range(len(faces)):
        face = faces[n]
        face.stage, face.sample = _TRACKED, -1
        most = min(max(face.merit - proven, 0), most_prior)
        if face.prior > most:  # it must be fitted again, to be judged without the rest
            face.prior = most
            face.signature[:] = 0
        for axis in range(2):
            face.window[axis] += face.motion[axis]
            face.box[axis] += face.motion[axis]
            for p in range(68):
                face.landmarks[axis, p] += face.motion[axis]


@kernel()
def review(faces: Faces, previous: Faces, theta: Floats, floor: float, least_height: float) -> Floats:
    """Add each face's prior to its score, and judge it. Returns how far each moved, in sides, or -1 if it is gone.

    A face at rest keeps its window, so it is cropped the same way each time and its landmarks do not wander.
    """
    moves = np.empty(len(faces), np.float32)
    for n in range(len(faces)):
        face, now, before = faces[n], faces[n].window, previous[n].window
        face.prior, face.merit = previous[n].prior, max(previous[n].merit, face.score)
        for k in range(len(face.signature)):
            face.signature[k] = previous[n].signature[k]
        face.score += face.prior
        face.accepted = is_face(face.score, face.score_appearance, face.score_threshold, theta)
        moves[n] = -1
        if face.score >= floor and max(face.box[2], face.box[3]) >= least_height:
            moves[n] = max(abs(now[0] - before[0]), abs(now[1] - before[1]), abs(now[2] - before[2])) / before[2]
            across, down = previous[n].motion[0] + now[0] - before[0], previous[n].motion[1] + now[1] - before[1]
            if max(abs(across), abs(down)) > _FAST * before[2]:
                face.motion[0], face.motion[1] = across, down
            elif moves[n] < _STEADY and abs(now[3] - before[3]) < _STEADY_DEG:
                for k in range(4):
                    now[k] = before[k]
    return moves
