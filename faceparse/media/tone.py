"""HDR (BT.2100) to ordinary video by two tables over luma: good for skin, not for grading."""

from functools import cache

import cv2
import numpy as np
from av.video.reformatter import ColorTrc

from faceparse.picture import Bytes

_PQ, _HLG = int(ColorTrc.SMPTE2084), int(ColorTrc.ARIB_STD_B67)
HDR_TRANSFERS = frozenset((_PQ, _HLG))
_WHITE_NITS = 203  # diffuse white, BT.2408
_KNEE = 0.6  # light is kept as it is up to this share of white, and rolled off above
_GAMUT_GAINS = 1.0, 1.5  # what Cb and Cr of skin gain from BT.2020 to BT.601
_GAIN_UNIT = 32


def tone_map(planes: list[Bytes], transfer: int, full_range: bool) -> list[Bytes]:
    """Chroma is a small difference in signal, so it is stretched by the tone curve's slope at that luma."""
    curve, slopes = _tables(transfer, full_range)
    mapped: list[np.ndarray] = [cv2.LUT(planes[0], curve)]
    slope = cv2.LUT(cv2.resize(planes[0], planes[1].shape[::-1]), slopes)
    for plane, gain in zip(planes[1:], _GAMUT_GAINS, strict=True):
        signed = cv2.multiply((plane ^ 128).view(np.int8), slope, scale=gain / _GAIN_UNIT)
        mapped.append(signed.view(np.uint8) ^ 128)
    return mapped


@cache
def _tables(transfer: int, full_range: bool) -> tuple[Bytes, np.ndarray]:
    black, span = (0, 255) if full_range else (16, 219)
    signal = np.clip((np.arange(256) - black) / span, 0, 1)
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        gamma = 1.0
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        gamma = 1.2  # HLG's display applies it to luminance alone
        nits = 1000 * scene**gamma
    light = nits / _WHITE_NITS
    over = np.maximum(light - _KNEE, 0)
    rolled = np.minimum(light, _KNEE) + (1 - _KNEE) * over / (over + 1 - _KNEE)
    kept = (rolled / np.maximum(light, 1e-9)) ** (1 / 2.4)
    slopes = np.gradient(span * light ** (1 / 2.4)) * kept / gamma
    curve = np.round(black + span * rolled ** (1 / 2.4)).astype(np.uint8)
    return curve, np.round(_GAIN_UNIT * slopes).clip(0, 127).astype(np.int8)
