"""The 112 px square in which face embedders expect the eyes, the nose and the mouth."""

import numpy as np

from faceparse.picture import Bytes, Picture

ALIGNED_PX = 112
# The eyes, the nose tip and the mouth's corners, as x + iy.
ARCFACE = np.array([38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j])


def five_points(landmarks: np.ndarray) -> np.ndarray:
    """From (2, 68) landmarks, in the order of ARCFACE."""
    points = landmarks[0] + 1j * landmarks[1]
    return np.array([points[36:42].mean(), points[42:48].mean(), points[30], points[48], points[54]])


def aligned(picture: Picture, face: np.void, pixels: int = ALIGNED_PX, margin: float = 0) -> Bytes:
    """The face in RGB. A `margin` adds that share of the square's side all round."""
    x, y, width, height = face["box"].tolist()
    by_box = x + width / 2 + 1j * y + (ARCFACE - ALIGNED_PX / 2 - 12j) * height / 98  # for a tree that lacks points
    points = five_points(face["landmarks"])
    template = ((ARCFACE + 0.5 + 0.5j) / ALIGNED_PX + margin * (1 + 1j)) / (1 + 2 * margin) * pixels - 0.5 - 0.5j
    return picture.crop(to_picture(by_box if np.isnan(points).any() else points, template), pixels, pixels)


def to_picture(points: np.ndarray, template: np.ndarray = ARCFACE) -> np.ndarray:
    """The (2, 3) similarity from an aligned crop's pixels to the picture's, for a face with these five points."""
    centred = points - points.mean()
    step = np.vdot(centred, centred) / (np.vdot(centred, template - template.mean()) + 1e-9)
    origin = points.mean() - step * template.mean()
    return np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag]])
