"""What happens to pictures in real footage, done to (rows, columns, 3) crops of Y, Cb and Cr."""

import math
from random import gauss, random, randrange, uniform

import cv2
import numpy as np

_RANDOM = np.random.default_rng(0)
_NOISE = _RANDOM.standard_normal((512, 512), np.float32)
_GRAIN = cv2.GaussianBlur(_NOISE, (0, 0), 0.8) * 2.8
_LEVELS = np.arange(256, dtype=np.float32) / 255


def chance(share: float) -> bool:
    return random() < share


def sign() -> int:
    return 1 if chance(0.5) else -1


def _patch(bank: np.ndarray, rows: int, columns: int) -> np.ndarray:
    top, left = randrange(len(bank) - rows), randrange(len(bank) - columns)
    return bank[top : top + rows, left : left + columns]


def smooth_noise(cells: int, rows: int, columns: int) -> np.ndarray:
    return cv2.resize(_patch(_NOISE, cells, cells), (columns, rows), interpolation=cv2.INTER_CUBIC)


def defocused(image: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma_px, borderType=cv2.BORDER_REPLICATE)


def with_lights(image: np.ndarray) -> np.ndarray:
    """A dim scene with lamps far out of focus."""
    image, side = defocused(image, len(image) * uniform(0.01, 0.05)), len(image)
    image[..., 0] = image[..., 0] * uniform(0.2, 0.9)
    lit, radius = image.copy(), side * uniform(0.03, 0.2)
    for _ in range(randrange(3, 25)):
        colour = uniform(120, 255), gauss(115, 18), gauss(145, 18)
        cv2.circle(lit, (randrange(side), randrange(side)), round(radius * uniform(0.6, 1.4)), colour, -1)
    return defocused(cv2.addWeighted(image, 0.35, lit, 0.65, 0), max(radius * uniform(0.05, 0.5), 0.5))


def degraded(image: np.ndarray, smear_px: float) -> np.ndarray:
    """Movement, light, colour, noise and compression."""
    if chance(0.2):
        image = _smeared(image, gauss(0, smear_px), gauss(0, smear_px))
    gain = math.exp(gauss(0, 0.15) + chance(0.17) * uniform(-2.4, -0.3))
    luma, grey = _relit(image[..., 0], gain), chance(0.14)
    if chance(0.6):
        bank, most = (_GRAIN, 11) if grey and chance(0.4) else (_NOISE, 6)
        luma = cv2.scaleAdd(_patch(bank, *luma.shape), uniform(0, most) * math.sqrt(gain), luma)
    luma = cv2.convertScaleAbs(cv2.max(luma, 0.0))  # type: ignore[call-overload]
    if chance(0.25):
        quality = round(100 - uniform(25, 88) * min(gain, 1) ** 0.35)
        luma = np.asarray(cv2.imdecode(cv2.imencode(".jpg", luma, (cv2.IMWRITE_JPEG_QUALITY, quality))[1], 0))
    image = cv2.transform(image, _recolouring(0 if grey else math.exp(gauss(0, 0.25)), gain))
    image[..., 0] = luma
    return image


def _smeared(image: np.ndarray, across: float, down: float) -> np.ndarray:
    reach = math.ceil(max(abs(across), abs(down)))
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    for share in (-1, -0.67, -0.33, 0, 0.33, 0.67, 1):
        kernel[reach + round(share * down), reach + round(share * across)] += 1 / 7
    return cv2.filter2D(image, -1, kernel)


def _relit(luma: np.ndarray, gain: float) -> np.ndarray:
    haze = max(uniform(-1.2, 0.5), 0)  # which also stands for video's narrower range
    lit = cv2.LUT(luma, _LEVELS ** np.float32(math.exp(gauss(0, 0.28))) * np.float32(255 * gain * (1 - haze)))
    if chance(0.6):
        lit *= cv2.exp(smooth_noise(4, *luma.shape) * np.float32(uniform(0, 0.4)))
    if chance(0.07):  # a shadow with an edge
        lit *= 1 - np.float32(uniform(0.4, 0.85)) * (smooth_noise(2, *luma.shape) * uniform(2, 12)).clip(0, 1)
    return lit + np.float32(haze * uniform(60, 230) * min(gain, 1) + uniform(0, 18) * (gain < 0.6))


def _recolouring(saturation: float, gain: float) -> np.ndarray:
    hue = gauss(0, 1.0 if chance(0.06) else 0.15)
    cast = gain * (max(uniform(-4, 7), 0) + 18 * chance(0.05))
    cos, sin = gain * saturation * math.cos(hue), gain * saturation * math.sin(hue)
    return np.array([
        [1, 0, 0, 0],
        [0, cos, -sin, 128 * (1 - cos + sin) + gauss(0, cast)],
        [0, sin, cos, 128 * (1 - cos - sin) + gauss(0, cast)],
    ])  # fmt: skip
