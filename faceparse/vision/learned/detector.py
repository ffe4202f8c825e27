"""The default detector. A light network verifies every proposal and fits small faces; the full one fits the others."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np

from faceparse.picture import Picture
from faceparse.vision.detector import SIZE_MARGIN, Proposer, claims, lead, new_faces, review, warm_up_shared
from faceparse.vision.faces import FACE, NO_FACES, STAGES, Faces, Floats, blank_faces
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.kernels.suppression import suppress, suppress_among
from faceparse.vision.learned.appearance import LearnedAppearance
from faceparse.vision.learned.crops import renew_signatures
from faceparse.vision.learned.evidence import (
    DETAILED_PX,
    LEAST_LOGIT,
    NO_FACE,
    common_turn,
    pool_scores,
    priors_of,
    triage,
    worth_another_try,
)
from faceparse.vision.learned.shapes import FULL, FULL_FROM_PX, LIGHT
from faceparse.vision.models import Models
from faceparse.vision.records import concatenate
from faceparse.vision.search import Search
from faceparse.vision.settings import ParseSettings
from faceparse.vision.stopwatch import SUPPRESS, Stopwatch

_ENOUGH_FACE_PX = 48  # a still may be decoded smaller as long as its smallest face keeps this height
_LEAST_FOUND = -9.0  # whatever its prior, a proposal is dropped below this score
# In a video a true face has many chances to show itself, and a false one lasts. So a followed face keeps only as much
# of its prior as its best score so far has exceeded the first of these, up to the second.
_PROVEN, _MOST_PRIOR = 5.0, 4.0
_JUMP = 0.16  # a followed face that moves further than this, in sides, is fitted again where it landed
_OTHER_SIZES = np.array([[1, 1, size, 1] for size in (0.65, 1.5, 1, 1, 1)], np.float32)
_OTHER_ROLLS = np.array([[0, 0, 0, roll] for roll in (0, 0, -75, 75, 180)], np.float32)
# The best of several tries flatters a thing that is no face. A true face of this side or more scores well by itself.
_LEAST_RETRIED, _CLEAR_PX = 2.0, 56
_OTHER_VIEW, _OTHER_VIEW_DEG = 0.9, -5  # times the side, and a turn, so that a second fit has errors of its own
_AGREEMENT = 0.025  # two fits this close, in sides, are both sound, and their mean is better than either


class LearnedDetector:
    def __init__(self, settings: ParseSettings, models: Models, proposer: Proposer) -> None:
        self._limits, self._proposer = settings.faces, proposer
        self._light, self._full = (
            Search(LearnedAppearance(models, name, crop), settings.search)
            for name, crop in (("light", LIGHT), ("parts", FULL))
        )
        self._weight = settings.proposer.weight * (settings.proposer.kind == "learned")
        self._theta = self._full.theta
        self._floor = float(self._theta[1]) - settings.tracking.slack

    def least_scale(self, width: int, height: int) -> float:
        return min(1.0, _ENOUGH_FACE_PX / self._limits.min_height(width, height))

    def warm_up(self, blank: Picture) -> None:
        """Workers that start together begin at opposite ends, and each finds the other's kernels in the cache."""
        halves = partial(self._warm_up_networks, blank), self._warm_up_judging
        for half in halves[:: 1 if os.getpid() % 2 else -1]:
            half()

    def _warm_up_networks(self, blank: Picture) -> None:
        self._proposer.propose(blank, 20.0, Stopwatch())
        list(self._light.appearance.views(blank, np.ones((1, 4), np.float32), 0.0, Stopwatch()))
        renew_signatures(blank, NO_FACES)

    def _warm_up_judging(self) -> None:
        self._light.warm_up()
        warm_up_shared(self._theta)
        priors = priors_of(windows := np.zeros((0, 5), np.float32), self._weight)
        worth_another_try(NO_FACES, windows, priors, self._weight, self._theta)
        _put(NO_FACES, triage(NO_FACES, windows, priors, self._theta, 0.0)[0], NO_FACES)
        _average(NO_FACES, _other_views(NO_FACES))
        pool_scores(NO_FACES, NO_FACES)
        common_turn(NO_FACES)
        lead(NO_FACES, _PROVEN, _MOST_PRIOR)

    def find(self, picture: Picture, watch: Stopwatch, known: Faces = NO_FACES, larger: float = 1) -> Faces:
        """The proposer finds faces best upright. If those that it finds are not, it looks at the picture turned."""
        least = larger * self._limits.min_height(picture.width, picture.height)
        faces = self._find(picture, common_turn(known), least, watch, known)
        if not len(known) and (turned := common_turn(faces)):
            faces = concatenate((faces, self._find(picture, turned, least, watch, faces)), FACE)
        return faces

    def _find(self, picture: Picture, quarters: int, least: float, watch: Stopwatch, known: Faces) -> Faces:
        turned = picture.turned(-quarters) if quarters else picture
        windows = self._proposer.propose(turned, least, watch)
        for _ in range(quarters):
            windows[:, :2], windows[:, 3] = np.c_[turned.height - 1 - windows[:, 1], windows[:, 0]], windows[:, 3] + 90
            turned = turned.turned(1)
        priors = priors_of(windows, self._weight)
        if len(known):
            claimed, lowest = claims(windows, known), self._weight * LEAST_LOGIT
            known["prior"] = np.where(claimed, priors[:, None], lowest).max(0, initial=lowest)
            windows, priors = windows[~claimed.any(1)], priors[~claimed.any(1)]
        faces = self._detect(picture, windows[:, :4].copy(), priors, least, watch) if len(windows) else NO_FACES
        faces = new_faces(faces, known, least, self._limits.max_overlap)
        faces["motion"] = 0
        renew_signatures(picture, faces)
        watch.lap(SUPPRESS)
        return faces

    def _detect(self, picture: Picture, windows: Floats, priors: Floats, least: float, watch: Stopwatch) -> Faces:
        faces = self._by_size(
            windows[:, 2] >= DETAILED_PX, windows, lambda search, own: search.detect(picture, own, watch, _LEAST_FOUND)
        )
        for n in worth_another_try(faces, windows, priors, self._weight, self._theta).tolist():
            tries = self._full.detect(picture, windows[n] * _OTHER_SIZES + _OTHER_ROLLS, watch, _LEAST_FOUND)
            enough = _LEAST_RETRIED if windows[n, 2] >= _CLEAR_PX else -np.inf
            if tries["score"].max() > max(faces["score"][n], enough):
                faces[n] = tries[tries["score"].argmax()]
        final, doubtful = triage(faces, windows, priors, self._theta, SIZE_MARGIN**2 * least)
        again = faces.take(suppress_among(faces, doubtful, 0.8))
        if len(again):  # the networks are most exact on a face that is centred and upright, as the first fit has it
            again = self._fitted_twice(picture, self._second_opinion(picture, again, least, watch), watch)
            again["stage"], again["track"] = STAGES.index("detect"), -1
        return concatenate((faces.compress(final), again), FACE)

    def _by_size(self, large: np.ndarray, guesses: np.ndarray, fit: Callable[[Search, np.ndarray], Faces]) -> Faces:
        """A face for each guess: from the full network where it is large, and else from the light one."""
        if (count := np.count_nonzero(large)) in (0, len(large)):
            return fit(self._full if count else self._light, guesses)
        faces = blank_faces(len(large))
        for search, chosen in (self._full, large), (self._light, ~large):
            _put(faces, chosen, fit(search, guesses.compress(chosen, 0)))
        return faces

    def _second_opinion(self, picture: Picture, first: Faces, least: float, watch: Stopwatch) -> Faces:
        pool_scores(faces := self._full.track(picture, first, watch, NO_FACE), first)
        return faces.compress(review(faces, first, self._theta, self._floor, SIZE_MARGIN**2 * least) >= 0)

    def _fitted_twice(self, picture: Picture, faces: Faces, watch: Stopwatch) -> Faces:
        """Where a face is large enough for better landmarks to show."""
        second = _other_views(faces)
        if len(second):
            _average(faces, self._refit(picture, second, watch))
        return faces

    def follow(self, picture: Picture, previous: Faces, watch: Stopwatch) -> Faces:
        """A fit is kept as it is while only noise changes in its window."""
        lead(faces := concatenate([previous], FACE), _PROVEN, _MOST_PRIOR)
        if (changed := renew_signatures(picture, faces)) in (0, len(faces)):
            return self._refit(picture, faces, watch) if changed else faces
        kept, fitted = faces.compress(~faces["fresh"]), self._refit(picture, faces.compress(faces["fresh"]), watch)
        return suppress(concatenate((kept, fitted), FACE), self._limits.max_overlap)

    def _refit(self, picture: Picture, previous: Faces, watch: Stopwatch) -> Faces:
        least = SIZE_MARGIN**2 * self._limits.min_height(picture.width, picture.height)
        faces, moves = self._fit(picture, previous, least, watch)
        if max(moves.tolist()) > _JUMP:
            jumped = moves > _JUMP
            landed, moves[jumped] = self._fit(picture, faces.compress(jumped), least, watch)
            _put(faces, jumped, landed)
        return suppress(faces.compress(moves >= 0) if min(moves.tolist()) < 0 else faces, self._limits.max_overlap)

    def _fit(self, picture: Picture, previous: Faces, least: float, watch: Stopwatch) -> tuple[Faces, Floats]:
        large, bare_floor = previous["window"][:, 2] >= FULL_FROM_PX, self._floor - _MOST_PRIOR
        faces = self._by_size(large, previous, lambda search, own: search.track(picture, own, watch, bare_floor))
        return faces, review(faces, previous, self._theta, self._floor, least)


@kernel()
def _put(faces: Faces, chosen: np.ndarray, others: Faces) -> None:
    """`faces[chosen] = others`, which numpy would do field by field."""
    count = 0
    for n in range(len(faces)):
        if chosen[n]:
            faces[n] = others[count]
            count += 1


@kernel()
def _other_views(faces: Faces) -> Faces:
    """A smaller, turned window on each large face, with the face's index as its `track`."""
    views, count = np.empty_like(faces), 0
    for n in range(len(faces)):
        views[count] = faces[n]
        views[count].track = n
        views[count].window[2] *= _OTHER_VIEW
        views[count].window[3] += _OTHER_VIEW_DEG
        count += faces[n].accepted and faces[n].window[2] >= DETAILED_PX
    return views[:count]


@kernel()
def _average(faces: Faces, second: Faces) -> None:
    """Each second fit takes its first one's place, with the mean of their landmarks if they agree."""
    for face in second:
        own, first, apart = face.landmarks, faces[face.track].landmarks, 0.0
        for k in range(own.size):
            apart += abs(own[k // 68, k % 68] - first[k // 68, k % 68]) / own.size
        for k in range(own.size * (apart < _AGREEMENT * face.window[2])):
            own[k // 68, k % 68] = (own[k // 68, k % 68] + first[k // 68, k % 68]) / 2
        faces[face.track] = face
