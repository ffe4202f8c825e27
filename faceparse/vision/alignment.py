"""The 112 px square in which face embedders expect the eyes, the nose and the mouth."""

import cmath
from functools import cache

import numpy as np

from faceparse.picture import Bytes, Picture

ALIGNED_PX = 112
# The eyes, the nose tip and the mouth's corners, as x + iy.
ARCFACE = np.array([38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j])


def five_points(landmarks: np.ndarray) -> np.ndarray:
    """From (2, 68) landmarks, in the order of ARCFACE."""
    points = list(map(complex, *landmarks.tolist()))
    return np.array([sum(points[36:42]) / 6, sum(points[42:48]) / 6, points[30], points[48], points[54]])


def aligned(picture: Picture, face: np.void, pixels: int = ALIGNED_PX, margin: float = 0) -> Bytes:
    """The face in RGB. A `margin` adds that share of the square's side all round."""
    points = five_points(face["landmarks"])
    if cmath.isnan(sum(points.tolist())):  # its tree lacks some
        x, y, width, height = face["box"].tolist()
        points = x + width / 2 + 1j * y + (ARCFACE - ALIGNED_PX / 2 - 12j) * height / 98
    return picture.crop(to_picture(points, _template(pixels, margin)), pixels, pixels)


@cache
def _template(pixels: int, margin: float) -> np.ndarray:
    return ((ARCFACE + 0.5 + 0.5j) / ALIGNED_PX + margin * (1 + 1j)) / (1 + 2 * margin) * pixels - 0.5 - 0.5j


def to_picture(points: np.ndarray, template: np.ndarray = ARCFACE) -> np.ndarray:
    """The (2, 3) similarity from an aligned crop's pixels to the picture's, for a face with these five points."""
    centre, middle = (sum(each.tolist()) / len(each) for each in (points, template))
    centred = points - centre
    step = complex(np.vdot(centred, centred)) / (complex(np.vdot(centred, template)) + 1e-9)
    origin = centre - step * middle
    return np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
