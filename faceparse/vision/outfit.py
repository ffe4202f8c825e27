"""The colours of a person's hair and clothes, which within one video help to choose between faces that look alike."""

import cv2
import numpy as np

from faceparse.picture import Picture
from faceparse.vision.alignment import aligned
from faceparse.vision.embedder import unit
from faceparse.vision.faces import OUTFIT_GRID, OUTFIT_SIZE, Faces, Floats

_CELLS, _MARGIN = OUTFIT_GRID[0], 0.6
_WEIGHTS = np.array([1, 3, 3], np.float32)  # colours vary far less than luma, and tell as much


def outfits(picture: Picture, faces: Faces) -> Floats:
    """For each face, a unit vector from a coarse grid over the head and shoulders."""
    found = np.zeros((len(faces), OUTFIT_SIZE), np.float32)
    for n, face in enumerate(faces):
        rgb = cv2.resize(aligned(picture, face, 3 * _CELLS, _MARGIN), (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
        cells = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[:, 1:-1].reshape(-1, 3) * _WEIGHTS
        found[n] = (cells - cells.mean(0)).ravel()
    return unit(found)
