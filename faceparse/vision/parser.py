"""The models that the settings ask for, loaded once and put together."""

from functools import cached_property

import numpy as np

from faceparse.picture import Bytes, Picture
from faceparse.vision.cutter import Change
from faceparse.vision.detector import Detector, Proposer
from faceparse.vision.embedder import Embedder
from faceparse.vision.faces import Floats
from faceparse.vision.frames import Parsed
from faceparse.vision.identity import distance
from faceparse.vision.learned.proposer import LearnedProposer
from faceparse.vision.models import Models
from faceparse.vision.records import Records
from faceparse.vision.settings import ParseSettings
from faceparse.vision.shots import ShotFinder
from faceparse.vision.stopwatch import Stopwatch
from faceparse.vision.thumbnails import ChangeWatcher
from faceparse.vision.tracker import Tracker


class Parser:
    def __init__(self, settings: ParseSettings, models: Models | None = None) -> None:
        self.settings, self._models = settings, models or Models.read(settings)
        self._proposer = _proposer(settings, self._models)
        self.detector = _detector(settings, self._models, self._proposer)
        self.least_scale = self.detector.least_scale

    def still(self, picture: Picture) -> Parsed:
        watch = Stopwatch()
        return Parsed(self.detector.find(picture, watch), watch)

    def proposals(self, picture: Picture) -> Floats:
        """The learned proposer's windows and logits, before any is verified."""
        if not isinstance(self._proposer, LearnedProposer):
            return np.zeros((0, 5), np.float32)
        least = self.settings.faces.min_height(picture.width, picture.height)
        return self._proposer.propose(picture, least, Stopwatch())

    def tracker(self) -> Tracker:
        """A fresh state for one run of frames."""
        return Tracker(self.detector, self._embedder if self.settings.tracking.appearance else None, self.settings)

    def warm_up(self) -> None:
        """Compile or load the kernels now, so that it does not show in the first frames' timings."""
        self.detector.warm_up(blank := Picture.from_rgb(np.zeros((64, 64, 3), np.uint8)))
        watcher = ChangeWatcher()
        for _ in range(2):
            watcher.see(blank)
        distance(signature := np.zeros(1, np.uint8), signature)

    def find_changes(self, frames: Records, thumbnails: Bytes) -> list[Change]:
        return self._shots(frames, thumbnails)

    @cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self._models)

    @cached_property
    def _shots(self) -> ShotFinder:
        return ShotFinder(self._models["shots.onnx"])


def _proposer(settings: ParseSettings, models: Models) -> Proposer | None:
    if settings.proposer.kind == "learned":
        return LearnedProposer(settings.proposer, models)
    if settings.proposer.kind == "viola-jones":
        from faceparse.vision.paper.viola_jones import ViolaJones

        return ViolaJones(settings.viola_jones)
    return None


def _detector(settings: ParseSettings, models: Models, proposer: Proposer | None) -> Detector:
    if settings.search.parts == "hog":
        from faceparse.vision.paper.detector import HogDetector

        return HogDetector(settings, models["hog"], proposer)
    from faceparse.vision.learned.detector import LearnedDetector

    assert proposer
    return LearnedDetector(settings, models, proposer)
