"""Which model files a set of settings uses, without loading them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from faceparse.errors import FaceparseError
from faceparse.vision.learned.weights import EMBEDDER, FILES, WEIGHTS
from faceparse.vision.settings import ParseSettings

CALIBRATION = Path(__file__).parent / "paper/calibration"


def _read(path: Path | str, what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise FaceparseError(f"cannot read {what} {path}: {error.strerror}") from error


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(content).digest() for content in contents)).hexdigest()[:16]


@dataclass
class Models:
    """Holds the user's own files, so that a worker need not see them. The shipped ones are on every node."""

    own: dict[str, bytes]  # weights by file name, "hog" and "people"
    convention: str  # how the embedder's input is prepared
    fingerprint: str = ""  # of all that decides the detect stage's rows
    people_fingerprint: str = ""  # of all that decides a vector

    @classmethod
    def read(cls, settings: ParseSettings) -> "Models":
        own = {name: _read(Path(settings.weights, name), "the weights") for name in FILES} if settings.weights else {}
        if settings.search.parts == "hog":
            if not settings.model:
                raise FaceparseError("HOG parts need Zhu and Ramanan's model: give face_p146_small.mat with --model")
            from faceparse.vision.paper.matlab import (
                read_model,  # slow to import, and only to refuse a wrong file early
            )

            read_model(content := _read(settings.model, "the model"))
            own["hog"] = content
        elif settings.model:
            raise FaceparseError("--model is for HOG parts: add --config paper or --config exhaustive")
        if settings.people.model:
            own["people"] = _read(settings.people.model, "the embedder")
        models = cls(own, json.dumps(settings.people.model_dump(include={"channels", "mean", "deviation"})))
        models.fingerprint, models.people_fingerprint = models._fingerprints()
        return models

    def __getitem__(self, name: str) -> bytes:
        return self.own[name] if name in self.own else (WEIGHTS / name).read_bytes()

    @property
    def hog_digest(self) -> str | None:
        return _digest(self.own["hog"]) if "hog" in self.own else None

    def _fingerprints(self) -> tuple[str, str]:
        contents = {name: self[name] for name in FILES}
        if "hog" in self.own:
            contents |= {"hog": self.own["hog"]} | {
                path.name: path.read_bytes() for path in sorted(CALIBRATION.glob("*.npz"))
            }
        people = (self.own["people"], self.convention.encode()) if "people" in self.own else (contents[EMBEDDER],)
        return _digest(*contents.values()), _digest(*people)

    def verify(self) -> None:
        if self._fingerprints() != (self.fingerprint, self.people_fingerprint):
            raise FaceparseError("a worker has other weights than the driver: install the same faceparse on every node")
