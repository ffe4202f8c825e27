"""One step of Face-Track, forwards or backwards in time."""

from numba import njit

from faceparse.faces import Faces
from faceparse.model.shapes import SIDE_PER_HEIGHT
from faceparse.parse.finder import SIZE_MARGIN
from faceparse.parse.search import Search
from faceparse.parse.settings import ParseSettings
from faceparse.parse.suppression import suppress
from faceparse.picture import Picture
from faceparse.stopwatch import Stopwatch

_STEADY, _STEADY_DEG = 0.04, 4.0  # a window that changes less than this, in sides and degrees, stays as it was
_JUMP = 0.16  # a face that moves further than this, in sides, is fitted again where it landed


class Follower:
    def __init__(self, search: Search, settings: ParseSettings) -> None:
        self._search, self._limits = search, settings.faces
        self._floor = float(search.theta[1]) - settings.tracking.slack
        self._refits = settings.search.parts == "learned"

    def __call__(self, picture: Picture, previous: Faces, watch: Stopwatch) -> Faces:
        """Those of a neighbouring frame's faces that are in this one too, each fitted to it."""
        least = SIZE_MARGIN**2 * self._limits.min_height(picture.width, picture.height)
        faces = self._search.track(picture, previous, watch, self._floor)
        kept, jumped = _review(faces, previous, least)
        if jumped and self._refits:
            previous = faces[:kept]
            faces = self._search.track(picture, previous, watch, self._floor)
            kept, _ = _review(faces, previous, least)
        return suppress(faces[:kept], self._limits.max_overlap)


@njit(cache=True)
def _review(faces: Faces, previous: Faces, least_height: float) -> tuple[int, bool]:
    """Move the faces still there to the front and count them, and say whether any jumped.

    A face at rest keeps its window, so it is cropped the same way each time and its landmarks do not wander.
    """
    kept, jumped = 0, False
    for n in range(len(faces)):
        now, before = faces[n].window, previous[n].window
        if max(faces[n].box[3], now[2] / SIDE_PER_HEIGHT) >= least_height:
            change = max(abs(now[0] - before[0]), abs(now[1] - before[1]), abs(now[2] - before[2])) / before[2]
            jumped |= change > _JUMP
            if change < _STEADY and abs(now[3] - before[3]) < _STEADY_DEG:
                for k in range(4):
                    now[k] = before[k]
            faces[kept] = faces[n]
            kept += 1
    return kept, jumped
