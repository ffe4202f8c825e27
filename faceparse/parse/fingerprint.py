"""Which weights a set of settings uses, without loading them."""

import hashlib
from pathlib import Path

from faceparse.errors import FaceparseError
from faceparse.model.weights import FILES, WEIGHTS
from faceparse.parse.settings import ParseSettings


def model_file(settings: ParseSettings) -> bytes | None:
    """The content of the authors' model, if the settings call for it."""
    if settings.search.parts == "learned":
        if settings.model:
            raise FaceparseError("--model is for HOG parts: add --config paper or --config exhaustive")
        return None
    if not settings.model:
        raise FaceparseError("HOG parts need Zhu and Ramanan's model: give face_p146_small.mat with --model")
    try:
        return Path(settings.model).expanduser().read_bytes()
    except OSError as error:
        raise FaceparseError(f"cannot read the model {settings.model}: {error.strerror}") from error


def fingerprint(settings: ParseSettings) -> str:
    digest = hashlib.sha256()
    if (content := model_file(settings)) is not None:
        from faceparse.model.matlab import read_model  # slow to import, and only to refuse a wrong file early

        read_model(content)
        digest.update(content)
        for path in sorted(WEIGHTS.with_name("calibration").glob("*.npz")):
            digest.update(path.read_bytes())
    if "learned" in (settings.search.parts, settings.proposer.kind):
        for name in FILES:
            digest.update((WEIGHTS / name).read_bytes())
    return digest.hexdigest()[:16]
