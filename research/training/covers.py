"""Put things in front of a face in a crop. Coordinates are pixels from the crop's centre."""

import math
from random import choice, choices, gauss, uniform

import cv2
import numpy as np

from research.training.degradation import chance, sign
from research.training.occluders import SIDE
from research.training.store import Store, from_corner, inverse, moved, similarity, warped

# How often each kind is drawn; how far below the window's centre it lands, and how far it strays across and down;
# its least and greatest half width and half height. All are in window sides.
KINDS = {
    "hands": (0.27, 0.12, 0.28, 0.3, 0.2, 0.45, 0.3, 0.6),
    "masks": (0.10, 0.24, 0.04, 0.04, 0.45, 0.62, 0.26, 0.36),
    "sunglasses": (0.11, -0.29, 0.02, 0.02, 0.42, 0.52, 0.11, 0.18),
    "microphones": (0.09, 0.55, 0.12, 0.08, 0.1, 0.2, 0.35, 0.5),
    "fringes": (0.10, -0.5, 0.25, 0.08, 0.25, 0.5, 0.25, 0.5),
    "shapes": (0.33, 0.0, 0.3, 0.3, 0.1, 0.75, 0.1, 0.7),
}
_LEANS = {"hands": 0.9, "microphones": 0.4, "fringes": 0.3, "shapes": 0.6}


def _blended(
    image: np.ndarray, paint: np.ndarray, alpha: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    x, y = (points + len(image) / 2).astype(int).clip(0, len(image) - 1).T
    return cv2.blendLinear(paint, image, alpha, 1 - alpha), alpha[y, x] > 0.5


def covered(store: Store, image: np.ndarray, window: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The image with something pasted over the window, and which of the points that hides."""
    (kind,), pixels = choices(list(KINDS), [row[0] for row in KINDS.values()]), len(image)
    _, drop, stray_x, stray_y, *limits = KINDS[kind]
    half_width, half_height = uniform(*limits[:2]), uniform(*limits[2:])
    centre = moved(similarity(window[:2], *window[2:]), np.array([gauss(0, stray_x), gauss(drop, stray_y)]))
    turn, stretch = window[3] + gauss(0, _LEANS.get(kind, 0.04)), half_width / half_height * sign()
    to_cut_out = inverse(similarity(centre, 2 * half_height * window[2] / SIDE, turn, stretch))
    to_cut_out[:, 2] += SIDE / 2
    cut_out, to_cut_out = choice(store.labels[kind]), from_corner(to_cut_out, pixels)
    alpha = warped(cut_out[..., 3], to_cut_out, pixels) * np.float32(1 / 255)
    paint = warped(cut_out[..., :3], to_cut_out, pixels, cv2.BORDER_REPLICATE)
    if kind == "hands":  # it takes the face's skin
        x, y = (window[:2] + pixels / 2).astype(int).clip(4, pixels - 4)
        own = cv2.mean(cut_out[..., :3], cut_out[..., 3])
        shift = np.subtract(cv2.mean(image[y - 4 : y + 4, x - 4 : x + 4]), own)[:3] * uniform(0.4, 1)
        paint = cv2.transform(paint, np.c_[np.eye(3), shift + np.array([gauss(0, 15), 0, 0])])
    elif kind == "fringes":  # the hair above the brows, drawn down
        squeeze, top = uniform(0.1, 0.3), window[1] - 0.75 * window[2] + pixels / 2
        paint = warped(image, np.array([[1, 0, 0], [0, squeeze, max(top, 0)]]), pixels, cv2.BORDER_REPLICATE)
        strands = cv2.resize(np.random.normal(0, uniform(2, 14), (3, pixels // 2)), (pixels, pixels))
        paint[..., 0] = (paint[..., 0] * uniform(0.4, 1) + strands).clip(0, 255)
    elif kind == "shapes" or chance(0.3):
        grey = chance(0.4)
        flat = uniform(0, 255) * chance(0.75), *(128 if grey else gauss(128, 22) for _ in "br")
        share = min(max(uniform(-0.6, 1.8), 0), 1) * (0.4 if kind == "sunglasses" else 1)
        dim = 0.4 if kind == "sunglasses" else 1
        mixing = np.c_[np.eye(3) * share, np.multiply(flat, 1 - share)] * [[dim], [1], [1]]
        paint = cv2.transform(store.scenery(pixels), mixing)
    return _blended(image, paint, alpha, points)


def crowded(image: np.ndarray, other: np.ndarray, side_px: float, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `covered`, with the head in the middle of `other` put in front of the face's edge."""
    bearing, size, pixels = uniform(-0.3, math.pi + 0.3), math.exp(gauss(0, 0.2)), len(image)
    centre = np.array([math.cos(bearing), 1.25 * math.sin(bearing)]) * side_px * size * uniform(0.55, 1)
    to_other = from_corner(inverse(similarity(centre, size, gauss(0, 0.15))), pixels)
    to_other[:, 2] += pixels / 2
    head = np.zeros((pixels, pixels), np.float32)
    cv2.ellipse(head, ((pixels / 2, pixels / 2 - 0.12 * side_px), (1.12 * side_px, 1.44 * side_px), 0), 1.0, -1)  # type: ignore[call-overload]
    return _blended(image, warped(other, to_other, pixels), warped(cv2.blur(head, (2, 2)), to_other, pixels), points)
