"""Finding the faces in one picture: the proposer, Face-Detect on the windows no track claims, and suppression."""

from typing import NamedTuple, Protocol

import numpy as np

from faceparse.boxes import intersections
from faceparse.faces import STAGES, Faces, Floats
from faceparse.model.appearance import Appearance
from faceparse.model.shapes import SIDE_PER_HEIGHT
from faceparse.parse.proposer import squares
from faceparse.parse.search import Search, no_faces
from faceparse.parse.settings import ParseSettings
from faceparse.parse.suppression import suppress
from faceparse.picture import Picture
from faceparse.stopwatch import SUPPRESS, Stopwatch

NO_FACES = no_faces(0, "detect")
SIZE_MARGIN = 0.85  # a face at the least height may be measured this much smaller


class Parsed(NamedTuple):
    faces: Faces
    cut: bool  # the frame is the first of a new shot
    watch: Stopwatch


class Proposer(Protocol):
    def propose(self, picture: Picture, min_height: float, watch: Stopwatch) -> Floats:
        """(n, 5): a window and a score."""


class Finder:
    def __init__(self, settings: ParseSettings, appearance: Appearance, proposer: Proposer | None) -> None:
        self.settings, self.search, self._proposer = settings, Search(appearance, settings.search), proposer

    def find(self, picture: Picture, watch: Stopwatch, known: Faces = NO_FACES) -> Faces:
        """The faces other than the `known` ones."""
        least, overlap = self.settings.faces.min_height(picture.width, picture.height), self.settings.faces.max_overlap
        if self._proposer is None:
            from faceparse.parse.exhaustive import detect_everywhere

            faces = detect_everywhere(self.search.appearance, picture, watch, self.settings.search)  # type: ignore[arg-type]
        else:
            windows = self._proposer.propose(picture, least, watch)
            windows = windows[~overlapping(squares(windows), squares(known["window"]), 0.5)]
            faces = self.search.detect(picture, windows[:, :4], watch)
            if self.settings.search.parts == "learned":
                faces = self._settled(picture, faces, least, watch)
        faces = faces[faces["accepted"] & (heights(faces) >= SIZE_MARGIN * least)]
        faces = suppress(faces[~overlapping(faces["box"], known["box"], overlap)], overlap)
        watch.lap(SUPPRESS)
        return faces

    def _settled(self, picture: Picture, faces: Faces, least: float, watch: Stopwatch) -> Faces:
        """A second fit, in the first one's window. The network is most exact on a face that is centred and upright."""
        faces = faces[heights(faces) >= SIZE_MARGIN**2 * least]
        again = self.search.track(picture, faces, watch)
        again["stage"] = STAGES.index("detect")
        return again


def heights(faces: Faces) -> Floats:
    """Forehead to chin, however the head leans."""
    return np.maximum(faces["box"][:, 3], faces["window"][:, 2] / SIDE_PER_HEIGHT)


def overlapping(boxes: Floats, others: Floats, share: float) -> np.ndarray:
    """Which boxes have more than that share of the smaller area in common with any of the others."""
    if not len(others):
        return np.zeros(len(boxes), bool)
    smaller = np.minimum((boxes[:, 2] * boxes[:, 3])[:, None], others[:, 2] * others[:, 3])
    return (intersections(boxes, others) > share * smaller).any(1)
