"""Finding the faces in one picture: the proposer, Face-Detect on the windows no track claims, and suppression."""

from typing import NamedTuple, Protocol

import numpy as np

from faceparse.boxes import overlapping
from faceparse.faces import STAGES, Faces, Floats, concatenate
from faceparse.model.appearance import Appearance
from faceparse.parse.following import SIZE_MARGIN, Follower, review
from faceparse.parse.proposer import squares
from faceparse.parse.search import Search, no_faces
from faceparse.parse.settings import ParseSettings
from faceparse.parse.suppression import suppress
from faceparse.picture import Picture
from faceparse.stopwatch import SUPPRESS, Stopwatch

NO_FACES = no_faces(0, "detect")
_CLAIM = 0.5  # a track claims a window with this share of the smaller one in common
_LOGITS = -2.0, 2.5  # the proposer's word counts within these limits, and at the lower where it has none
# A face is fitted a second time if its score is this near the thresholds, if it lies further than this from where it
# was proposed, in sides, or if its side is long enough for better landmarks to show.
_DOUBT, _NEAR, _DETAILED_PX = 2.0, 0.2, 96
# A large window that the proposer believes in and that holds no face may have the wrong size, or a face lying down.
_BELIEVED = 0.5
_OTHER_SIZES = np.array([[1, 1, size, 1] for size in (0.65, 1.5, 1, 1)], np.float32)
_OTHER_ROLLS = np.array([[0, 0, 0, roll] for roll in (0, 0, -75, 75)], np.float32)
_AGREEMENT = 0.015  # two fits this close, in sides, are both sound, and their mean is better than either


class Parsed(NamedTuple):
    faces: Faces
    cut: bool  # the frame is the first of a new shot
    watch: Stopwatch


class Proposer(Protocol):
    def propose(self, picture: Picture, min_height: float, watch: Stopwatch) -> Floats:
        """(n, 5): a window and a score."""


class Finder:
    def __init__(self, settings: ParseSettings, appearance: Appearance, proposer: Proposer | None) -> None:
        self.settings, self._search, self._proposer = settings, Search(appearance, settings.search), proposer
        self._weight = settings.proposer.weight * (settings.proposer.kind == settings.search.parts == "learned")
        self.follow = Follower(self._search, settings, self._weight * _LOGITS[1])

    def find(self, picture: Picture, watch: Stopwatch, known: Faces = NO_FACES) -> Faces:
        """The faces other than the `known` ones, whose `prior` is brought up to date."""
        overlap = self.settings.faces.max_overlap
        least = self.settings.faces.min_height(picture.width, picture.height)
        if self._proposer is None:
            from faceparse.parse.exhaustive import detect_everywhere

            faces = detect_everywhere(self._search.appearance, picture, watch, self.settings.search)  # type: ignore[arg-type]
        else:
            windows = self._proposer.propose(picture, least, watch)
            priors = self._weight * windows[:, 4].clip(*_LOGITS)
            if len(known):
                claims = overlapping(squares(windows), squares(known["window"]), _CLAIM)
                lowest = self._weight * _LOGITS[0]
                known["prior"] = np.where(claims, priors[:, None], lowest).max(0, initial=lowest)
                windows, priors = windows[~claims.any(1)], priors[~claims.any(1)]
            faces = self._detect(picture, windows[:, :4], priors, least, watch)
        faces = faces.compress(faces["accepted"] & (faces["box"][:, 2:].max(1) >= SIZE_MARGIN * least))
        if len(known):
            faces = faces.compress(~overlapping(faces["box"], known["box"], overlap).any(1))
        faces = suppress(faces, overlap)
        watch.lap(SUPPRESS)
        return faces

    def _detect(self, picture: Picture, windows: Floats, priors: Floats, least: float, watch: Stopwatch) -> Faces:
        if self.settings.search.parts == "hog" or not len(windows):
            return self._search.detect(picture, windows, watch)
        sure, floor = self._search.theta[:2].tolist()
        bare_floor = floor - _DOUBT - self._weight * _LOGITS[1]
        faces = self._search.detect(picture, windows, watch, bare_floor)
        for n in np.flatnonzero(
            (priors > _BELIEVED * self._weight) & (faces["score"] + priors < sure) & (windows[:, 2] >= _DETAILED_PX)
        ):
            tries = self._search.detect(picture, windows[n] * _OTHER_SIZES + _OTHER_ROLLS, watch, bare_floor)
            if tries["score"].max() > faces["score"][n]:
                faces[n] = tries[tries["score"].argmax()]
        faces["prior"] = priors
        moved = np.abs(faces["window"] - windows)[:, :3].max(1) > _NEAR * windows[:, 2]
        final = ~moved & (faces["score"] + priors >= sure + _DOUBT) & (windows[:, 2] < _DETAILED_PX)
        faces["track"] = np.where(final, -1, 0)
        kept, _ = review(faces, faces, self._search.theta, floor - _DOUBT, SIZE_MARGIN**2 * least)
        faces = faces[:kept]
        final = faces["track"] < 0
        if final.all():
            return faces
        return concatenate((faces.compress(final), self._fitted_again(picture, faces.compress(~final), watch)))

    def _fitted_again(self, picture: Picture, first: Faces, watch: Stopwatch) -> Faces:
        """The network is most exact on a face that is centred and upright, as the first fit's window has it."""
        first["track"] = range(len(first))
        faces = self.follow(picture, first, watch)
        change = first["landmarks"][faces["track"]] - faces["landmarks"]
        agree = np.abs(change).mean((1, 2)) < _AGREEMENT * faces["window"][:, 2]
        faces["landmarks"] += change * (agree / np.float32(2))[:, None, None]
        faces["stage"], faces["track"] = STAGES.index("detect"), -1
        return faces
