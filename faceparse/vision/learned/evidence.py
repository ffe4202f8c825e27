"""How the default detector weighs the proposer, a face's company and its two networks."""

import math

import numpy as np
from numpy.typing import NDArray

from faceparse.vision.detector import review
from faceparse.vision.faces import Faces, Floats
from faceparse.vision.kernels.cache import inner, kernel
from faceparse.vision.learned.shapes import FULL_FROM_PX

# The proposer's logit counts within limits, and as the least where it proposes nothing. It sees a large face far less
# well than the other networks do, so the upper limit is lower there.
LEAST_LOGIT, _MOST_LOGITS = -2.0, (2.5, 1.25)
_SMALL_PX = 40
NO_FACE = -12.0  # about the least that a network scores
DETAILED_PX = 96  # a window this large goes straight to the full network
# Faces come in groups: each gains by the log of how many sure ones of about its size the picture has besides.
_COMPANY, _MOST_COMPANY, _SURE, _ALIKE = 2.0, 12, 3.0, 1.8
# A small face goes to the full network too if its score is this near the thresholds, or if it lies further than this
# from where it was proposed, in sides.
_DOUBT, _NEAR = 4.0, 0.2
_SHARE = 0.5  # the first fit's, of a small face's score
_BELIEVED, _FEW = 0.5, 2
Mask = NDArray[np.bool_]


@inner()
def _smallness(side: float) -> float:
    return min(max((DETAILED_PX - side) / (DETAILED_PX - _SMALL_PX), 0), 1)


@kernel()
def priors_of(windows: Floats, weight: float) -> Floats:
    priors = np.empty(len(windows), np.float32)
    for n in range(len(windows)):
        most = _MOST_LOGITS[1] + (_MOST_LOGITS[0] - _MOST_LOGITS[1]) * _smallness(windows[n, 2])
        priors[n] = weight * min(max(windows[n, 4], LEAST_LOGIT), most)
    return priors


@kernel()
def worth_another_try(faces: Faces, windows: Floats, priors: Floats, weight: float, theta: Floats) -> NDArray[np.intp]:
    """A window that the proposer believes in and that holds no face may have the wrong size or the wrong roll. Others
    are tried if it is large, or one of only a few."""
    places, count = np.empty(len(faces), np.intp), 0
    for n in range(len(faces)):
        places[count] = n
        if priors[n] > _BELIEVED * weight and faces[n].score + priors[n] < theta[0]:
            count += windows[n, 2] >= DETAILED_PX or len(faces) <= _FEW
    return places[:count]


@kernel()
def triage(faces: Faces, windows: Floats, priors: Floats, theta: Floats, least_height: float) -> tuple[Mask, Mask]:
    """Add the prior and the company to each first fit's score. Says which are final, and which need a second fit."""
    sides, count = np.empty(len(faces), np.float32), 0
    for n in range(len(faces)):
        sides[count] = faces[n].window[2]
        count += faces[n].score + priors[n] >= _SURE
    for n in range(len(faces)):
        side, alike = faces[n].window[2], -int(faces[n].score + priors[n] >= _SURE)
        for other in range(count):
            alike += side / _ALIKE <= sides[other] <= side * _ALIKE
        faces[n].prior = priors[n] + _COMPANY * math.log1p(min(max(alike - 1, 0), _MOST_COMPANY))
    moves = review(faces, faces, theta, float(theta[1]) - _DOUBT, least_height)
    final, doubtful = np.empty(len(faces), np.bool_), np.empty(len(faces), np.bool_)
    for n in range(len(faces)):
        window, moved = faces[n].window, 0.0
        for k in range(3):
            moved = max(moved, abs(window[k] - windows[n, k]) / windows[n, 2])
        final[n] = moves[n] >= 0 and moved <= _NEAR and faces[n].score >= theta[0] + _DOUBT and window[2] < FULL_FROM_PX
        doubtful[n] = moves[n] >= 0 and not final[n]
    return final, doubtful


@kernel()
def pool_scores(faces: Faces, first: Faces) -> None:
    """The two networks judge a small face about equally well, and better together. A score of -inf stays so."""
    for n in range(len(faces)):
        share = _SHARE * _smallness(first[n].window[2])
        faces[n].score += share * (first[n].score - first[n].prior - max(faces[n].score, NO_FACE))


@kernel()
def common_turn(faces: Faces) -> int:
    """By how many quarter turns most of the faces are turned clockwise; 0 where they do not agree."""
    for quarters in range(1, 4):
        count = 0
        for n in range(len(faces)):
            count += abs((faces[n].window[3] / 90 - quarters + 2) % 4 - 2) < 0.3
        if 2 * count > len(faces):
            return quarters
    return 0
