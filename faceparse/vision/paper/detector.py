"""Face-Detect and Face-Track on HOG parts, as published."""

import numpy as np

from faceparse.picture import Picture
from faceparse.vision.detector import SIZE_MARGIN, Proposer, claims, new_faces, review, warm_up_shared
from faceparse.vision.faces import NO_FACES, Faces
from faceparse.vision.kernels.suppression import suppress
from faceparse.vision.paper.appearance import HogAppearance
from faceparse.vision.paper.exhaustive import detect_everywhere
from faceparse.vision.search import Search
from faceparse.vision.settings import ParseSettings
from faceparse.vision.stopwatch import SUPPRESS, Stopwatch


class HogDetector:
    def __init__(self, settings: ParseSettings, model: bytes, proposer: Proposer | None) -> None:
        """With no proposer it searches everywhere."""
        self._settings, self._proposer, self._appearance = settings, proposer, HogAppearance(model, settings.search)
        self._search = Search(self._appearance, settings.search)
        self._floor = float(self._search.theta[1]) - settings.tracking.slack

    def find(self, picture: Picture, watch: Stopwatch, known: Faces = NO_FACES, larger: float = 1) -> Faces:
        least = larger * self._settings.faces.min_height(picture.width, picture.height)
        if self._proposer is None:
            faces = detect_everywhere(self._appearance, picture, watch, self._settings.search)
        else:
            windows = self._proposer.propose(picture, least, watch)
            faces = self._search.detect(picture, windows[~claims(windows, known).any(1), :4], watch)
        faces = new_faces(faces, known, least, self._settings.faces.max_overlap)
        watch.lap(SUPPRESS)
        return faces

    def follow(self, picture: Picture, previous: Faces, watch: Stopwatch) -> Faces:
        least = SIZE_MARGIN**2 * self._settings.faces.min_height(picture.width, picture.height)
        faces = self._search.track(picture, previous, watch, self._floor)
        moves = review(faces, previous, self._search.theta, self._floor, least)
        return suppress(faces.compress(moves >= 0), self._settings.faces.max_overlap)

    def least_scale(self, width: int, height: int) -> float:
        return 1.0

    def warm_up(self, blank: Picture) -> None:
        self._search.warm_up()
        self._search.detect(blank, np.full((1, 4), (32, 32, 30, 0), np.float32), Stopwatch())
        warm_up_shared(self._search.theta)
