"""Faces to vectors that are alike for one person."""

from functools import lru_cache

import cv2
import numpy as np

from faceparse.errors import FaceparseError
from faceparse.picture import Picture
from faceparse.vision.alignment import ALIGNED_PX, aligned
from faceparse.vision.faces import Faces, Floats
from faceparse.vision.learned.network import Network
from faceparse.vision.learned.weights import EMBEDDER
from faceparse.vision.models import Models
from faceparse.vision.runtime import session
from faceparse.vision.settings import PeopleSettings

SEEN = np.s_[16:, 16:96]  # the part of an aligned face that the shipped network takes
LEAST_CERTAINTY = 0.48  # a shorter vector tells too little to say who it is


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.vecdot(vectors, vectors))[..., None]


def unit(vectors: Floats) -> Floats:
    return vectors / (_lengths(vectors) + 1e-9)


def likenesses(directions: Floats, kinds: Floats) -> Floats:
    """For each unit vector, shares of the kinds of face that add up to 1."""
    weights = np.exp(directions @ kinds.T)
    return weights / weights.sum(-1, keepdims=True)


def centred(vectors: Floats, kinds: Floats, means: Floats) -> Floats:
    """Take from each vector what the strangers who look like it have in common. Its length stays."""
    directions = unit(vectors)
    return unit(directions - likenesses(directions, kinds) @ means) * _lengths(vectors)


@lru_cache(1)  # so that the tracker and the sampler use one copy, which stays in the cache
class _ShippedNetwork:
    def __init__(self, model: bytes) -> None:
        self._network = Network.load(model)

    def __call__(self, faces: list[np.ndarray]) -> Floats:
        vectors = self._network(np.array([rgb[SEEN] for rgb in faces]))[:, 0, 0]
        return centred(vectors, self._network.arrays["kinds"], self._network.arrays["means"])


class _OwnNetwork:
    def __init__(self, model: bytes, settings: PeopleSettings) -> None:
        self._session, self._settings = session(model), settings
        (given,) = self._session.get_inputs()
        self._input, self._channels_last = given.name, given.shape[-1] == 3

    def __call__(self, rgb: np.ndarray) -> Floats:
        pixels = rgb[..., ::-1] if self._settings.channels == "bgr" else rgb
        pixels = (pixels if self._channels_last else pixels.transpose(2, 0, 1)).astype(np.float32, order="C")
        if (self._settings.mean, self._settings.deviation) != (0, 1):
            pixels = (pixels - self._settings.mean) / self._settings.deviation
        return self._session.run(None, {self._input: pixels[None]})[0].ravel().astype(np.float32)


class Embedder:
    """A vector's length, from 0 to about 1, is how much the picture tells of who it is.

    The shipped network gives that by itself. With the user's own, it still supplies the length.
    """

    enough_px = ALIGNED_PX  # a face's height beyond which more pixels add nothing

    def __init__(self, models: Models, settings: PeopleSettings | None = None) -> None:
        self._shipped, blank = _ShippedNetwork(models[EMBEDDER]), np.zeros((ALIGNED_PX, ALIGNED_PX, 3), np.uint8)
        self._own, self.size = None, self._shipped([blank]).size
        try:
            if settings and settings.model:
                self._own = _OwnNetwork(models["people"], settings)
                self.size = len(self._own(blank))
        except Exception as error:  # onnxruntime's errors share no base class
            reason = " ".join(str(error).split())[:200]
            raise FaceparseError(
                f"people.model must be an ONNX network that takes one 112 px face: {reason}"
            ) from error

    @property
    def is_shipped(self) -> bool:
        return self._own is None

    def __call__(self, picture: Picture, faces: Faces) -> Floats:
        vectors = np.zeros((len(faces), self.size), np.float32)
        for n, face in enumerate(faces):
            rgb = aligned(picture, face)
            if self._own:
                vectors[n] = unit(np.nan_to_num(self._own(rgb))) * _lengths(self._shipped([rgb])[0])
            elif face["track"] < 0:  # a still has no other frames to even out the network's errors
                vectors[n] = self._shipped([rgb, cv2.flip(rgb, 1)]).mean(0)
            else:
                vectors[n] = self._shipped([rgb])[0]
        return vectors
