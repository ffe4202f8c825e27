"""The first paper's proposer: OpenCV's Viola-Jones cascades, frontal and both profiles."""

import math
from pathlib import Path

import cv2
import numpy as np

from faceparse.picture import Picture
from faceparse.vision.faces import Floats
from faceparse.vision.paper.settings import ViolaJonesSettings
from faceparse.vision.stopwatch import PROPOSE, Stopwatch

_WINDOW = 24  # the frontal cascade's side in pixels
_DENSE = 2  # OpenCV tries every pixel, and not every other, only on sizes at least this many times a cascade's own


class ViolaJones:
    def __init__(self, settings: ViolaJonesSettings) -> None:
        self._settings = settings
        folder = Path(cv2.data.haarcascades)  # type: ignore[attr-defined]
        self._passes = [(cv2.CascadeClassifier(str(folder / "haarcascade_frontalface_default.xml")), False)]
        if settings.profiles:
            profile = cv2.CascadeClassifier(str(folder / "haarcascade_profileface.xml"))
            self._passes += [(profile, False), (profile, True)]

    def propose(self, picture: Picture, min_height: float, watch: Stopwatch) -> Floats:
        """(n, 5): each window's centre x, centre y, side and roll, then its number of hits; most hits first."""
        shrink = max(min_height / (_DENSE * _WINDOW), 1)
        width, height = math.ceil(picture.width / shrink), math.ceil(picture.height / shrink)
        grey, least = picture.plane(0, width, height), round(min_height / shrink)
        across, down = picture.width / width, picture.height / height
        found = []
        for cascade, mirrored in self._passes:
            boxes, hits = cascade.detectMultiScale2(
                cv2.flip(grey, 1) if mirrored else grey,
                scaleFactor=self._settings.scale_step,
                minNeighbors=self._settings.min_neighbors,
                minSize=(least, least),
            )
            for (left, top, side, _), count in zip(boxes, hits, strict=True):
                x, y = width - left - side / 2 if mirrored else left + side / 2, top + side / 2
                found.append((x * across - 0.5, y * down - 0.5, side * down, 0, count))
        watch.lap(PROPOSE)
        return np.array(sorted(found, key=lambda row: (-row[4], row)), np.float32).reshape(-1, 5)
