"""One step of Face-Track, forwards or backwards in time."""

from numba import njit

from faceparse.faces import Faces, Floats
from faceparse.parse.occlusion import is_face
from faceparse.parse.search import Search
from faceparse.parse.settings import ParseSettings
from faceparse.parse.suppression import suppress
from faceparse.picture import Picture
from faceparse.stopwatch import Stopwatch

SIZE_MARGIN = 0.85  # a face at the least height may be measured this much smaller, and twice over while followed
_STEADY, _STEADY_DEG = 0.025, 2.5  # a window that changes less than this, in sides and degrees, stays as it was
_JUMP = 0.16  # a face that moves further than this, in sides, is fitted again where it landed


class Follower:
    def __init__(self, search: Search, settings: ParseSettings, highest_prior: float) -> None:
        self._search, self._limits = search, settings.faces
        self._floor = float(search.theta[1]) - settings.tracking.slack
        self._bare_floor = self._floor - highest_prior
        self._refits = settings.search.parts == "learned"

    def __call__(self, picture: Picture, previous: Faces, watch: Stopwatch) -> Faces:
        """Those of a neighbouring frame's faces that are in this one too, each fitted to it."""
        least = SIZE_MARGIN**2 * self._limits.min_height(picture.width, picture.height)
        for _ in range(1 + self._refits):
            faces = self._search.track(picture, previous, watch, self._bare_floor)
            kept, jumped = review(faces, previous, self._search.theta, self._floor, least)
            previous = faces[:kept]
            if not jumped:
                break
        return suppress(previous, self._limits.max_overlap)


@njit(cache=True)
def review(faces: Faces, previous: Faces, theta: Floats, floor: float, least_height: float) -> tuple[int, bool]:
    """Add each face's prior to its score, move those still there to the front and count them, and say if any jumped.

    A face at rest keeps its window, so it is cropped the same way each time and its landmarks do not wander.
    """
    kept, jumped = 0, False
    for n in range(len(faces)):
        face, now, before = faces[n], faces[n].window, previous[n].window
        face.prior = previous[n].prior
        face.score += face.prior
        face.accepted = is_face(face.score, face.score_appearance, face.score_threshold, theta)
        if face.score >= floor and max(face.box[2], face.box[3]) >= least_height:
            change = max(abs(now[0] - before[0]), abs(now[1] - before[1]), abs(now[2] - before[2])) / before[2]
            jumped |= change > _JUMP
            if change < _STEADY and abs(now[3] - before[3]) < _STEADY_DEG:
                for k in range(4):
                    now[k] = before[k]
            faces[kept] = faces[n]
            kept += 1
    return kept, jumped
