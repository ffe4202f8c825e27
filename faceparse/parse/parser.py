"""The models that the settings ask for, loaded once and put together."""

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
        self.settings = settings
        appearance = _appearance(settings, model_bytes or model_file(settings), weights)
        self._finder = Finder(settings, appearance, _proposer(settings, weights))

    def still(self, picture: Picture) -> Parsed:
        watch = Stopwatch()
        return Parsed(self._finder.find(picture, watch), False, watch)

    def tracker(self) -> Tracker:
        """A fresh state for one run of frames."""
        return Tracker(self._finder)

    def least_scale(self, width: int, height: int) -> float:
        """How far a still may be shrunk in decoding without losing a face."""
        if self.settings.search.parts == "hog":
            return 1.0
        return min(1.0, _ENOUGH_FACE_PX / self.settings.faces.min_height(width, height))


def _appearance(settings: ParseSettings, model_bytes: bytes | None, weights: Path) -> Appearance:
    if model_bytes is None:
        return LearnedAppearance(weights)
    from faceparse.model.hog_appearance import HogAppearance

    return HogAppearance(model_bytes, settings.search)


def _proposer(settings: ParseSettings, weights: Path) -> Proposer | None:
    if settings.proposer.kind == "learned":
        return LearnedProposer(settings.proposer.min_score, settings.proposer.face_px, weights)
    if settings.proposer.kind == "viola-jones":
        from faceparse.parse.viola_jones import ViolaJones

        return ViolaJones(settings.viola_jones)
    return None
