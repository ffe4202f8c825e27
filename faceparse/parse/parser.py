"""The models that the settings ask for, loaded once and put together."""

from functools import cached_property
from pathlib import Path

from faceparse.model.appearance import Appearance
from faceparse.model.learned import LearnedAppearance
from faceparse.model.weights import WEIGHTS
from faceparse.parse.finder import Finder, Parsed, Proposer
from faceparse.parse.fingerprint import model_file
from faceparse.parse.proposer import LearnedProposer
from faceparse.parse.settings import ParseSettings
from faceparse.parse.tracker import Tracker
from faceparse.picture import Picture
from faceparse.stopwatch import Stopwatch

_ENOUGH_FACE_PX = 48  # a still may be decoded smaller as long as its smallest face keeps this height


class Parser:
    def __init__(self, settings: ParseSettings, model_bytes: bytes | None = None, weights: Path = WEIGHTS) -> None:
        """`model_bytes` is the content of `settings.model`, for a worker that cannot see that file."""
        self.settings, self._weights = settings, weights
        self._appearance: Appearance
        if (content := model_bytes or model_file(settings)) is None:
            self._appearance = LearnedAppearance(weights)
        else:
            from faceparse.model.hog_appearance import HogAppearance

            self._appearance = HogAppearance(content, settings.search)

    def still(self, picture: Picture) -> Parsed:
        finder = self._for_stills
        watch = Stopwatch()
        return Parsed(finder.find(picture, watch), False, watch)

    def tracker(self) -> Tracker:
        """A fresh state for one run of frames."""
        return Tracker(self._for_video)

    def least_scale(self, width: int, height: int) -> float:
        """How far a still may be shrunk in decoding without losing a face."""
        if self.settings.search.parts == "hog":
            return 1.0
        return min(1.0, _ENOUGH_FACE_PX / self.settings.faces.min_height(width, height))

    @cached_property
    def _for_stills(self) -> Finder:
        return self._finder(self.settings.proposer.still_face_px)

    @cached_property
    def _for_video(self) -> Finder:
        return self._finder(self.settings.proposer.video_face_px)

    def _finder(self, face_px: float) -> Finder:
        proposer: Proposer | None = None
        if self.settings.proposer.kind == "learned":
            proposer = LearnedProposer(self.settings.proposer.min_score, face_px, self._weights)
        elif self.settings.proposer.kind == "viola-jones":
            from faceparse.parse.viola_jones import ViolaJones

            proposer = ViolaJones(self.settings.viola_jones)
        return Finder(self.settings, self._appearance, proposer)
