"""Things to paste over faces, as square Y, Cb, Cr and alpha cut-outs."""

from pathlib import Path

import cv2
import numpy as np

SIDE = 80


def _cut_out(bgr: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    x, y, width, height = cv2.boundingRect(alpha)
    layers = np.dstack([cv2.cvtColor(bgr, cv2.COLOR_BGR2YCrCb)[..., (0, 2, 1)], alpha])[y : y + height, x : x + width]
    return cv2.resize(layers, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def _hand(path: Path) -> np.ndarray | None:
    """The hand is what is redder than the plain wall behind it."""
    image = cv2.imread(str(path))
    assert image is not None
    redness = cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb)[..., 1]
    _, alpha = cv2.threshold(cv2.GaussianBlur(redness, (3, 3), 0), 0, 255, cv2.THRESH_OTSU)
    clean = 0.15 < alpha.mean() / 255 < 0.45 and cv2.connectedComponents(alpha)[0] == 2
    return _cut_out(image, alpha) if clean else None


def _shape(random: np.random.Generator) -> np.ndarray:
    alpha = np.zeros((4 * SIDE, 4 * SIDE), np.uint8)
    kind = random.integers(4)
    if kind < 2:
        alpha[:] = 255
    elif kind == 2:
        cv2.fillConvexPoly(alpha, cv2.convexHull(random.integers(0, 4 * SIDE, (12, 2), np.int32)), 255)
    else:
        noise = cv2.resize(random.normal(size=(6, 6)), alpha.shape, interpolation=cv2.INTER_CUBIC)
        radius = np.hypot(*np.mgrid[-1 : 1 : 4j * SIDE, -1 : 1 : 4j * SIDE])
        alpha[radius + 0.15 * noise < 0.8] = 255
    return _cut_out(np.zeros((*alpha.shape, 3), np.uint8), alpha)


def _sunglasses(random: np.random.Generator) -> np.ndarray:
    alpha = np.zeros((100, 256), np.uint8)
    power = random.uniform(2, 4)
    y, x = np.mgrid[:100, :256]
    alpha[np.abs((np.abs(x - 128) - 66) / random.uniform(52, 60)) ** power + np.abs(y / 50 - 1) ** power < 1] = 255
    alpha[18 : random.integers(24, 36)] = 255
    shade = cv2.resize(random.uniform(0, 1, (3, 6, 1)) ** 3 * random.uniform(10, 120), (256, 100))
    return _cut_out((shade[..., None] + random.uniform(0, 25, 3)).astype(np.uint8), alpha)


def _microphone(random: np.random.Generator) -> np.ndarray:
    alpha = np.zeros((256, 96), np.uint8)
    cv2.ellipse(alpha, (48, 50), (47, int(random.integers(40, 50))), 0, 0, 360, 255, -1)
    alpha[60:, (inset := random.integers(14, 34)) : 96 - inset] = 255
    shade = cv2.resize(random.uniform(0.2, 1, (8, 4)) ** 2, (96, 256)) * random.uniform(30, 220)
    shade[:96] *= cv2.resize(random.uniform(0.6, 1.2, (24, 24)), (96, 96))
    return _cut_out(np.dstack([shade.clip(0, 255).astype(np.uint8)] * 3), alpha)


def _fringe(random: np.random.Generator) -> np.ndarray:
    across = np.linspace(-1, 1, 256)
    locks = np.interp(across, np.linspace(-1, 1, 40), random.uniform(0, random.uniform(0.05, 0.4), 40))
    length = (1 - np.abs(across) ** random.uniform(2, 8)) * (1 - random.uniform(0, 0.3) * (1 + across)) - locks
    alpha = (np.linspace(0, 1, 256)[:, None] < length).astype(np.uint8) * 255
    return _cut_out(np.zeros((256, 256, 3), np.uint8), alpha)


def cut_outs(raw: Path) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    hands = [_hand(path) for path in sorted((raw / "hands").rglob("*.JPG"))[::3]]
    masks = [cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in sorted((raw / "mask-templates").glob("*.png"))]
    return {
        "hands": np.array([hand for hand in hands if hand is not None]),
        "masks": np.array([_cut_out(m[..., :3].copy(), m[..., 3] // 128 * 255) for m in masks if m is not None]),
        "sunglasses": np.array([_sunglasses(random) for _ in range(64)]),
        "microphones": np.array([_microphone(random) for _ in range(64)]),
        "fringes": np.array([_fringe(random) for _ in range(64)]),
        "shapes": np.array([_shape(random) for _ in range(256)]),
    }
