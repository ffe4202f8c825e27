"""HDR (BT.2100) to ordinary video, by one table for luma and a gain for each chroma plane: good for skin, not for grading."""

from functools import cache

import cv2
import numpy as np
from av.video.reformatter import ColorTrc

from faceparse.faces import Bytes

_PQ, _HLG = int(ColorTrc.SMPTE2084), int(ColorTrc.ARIB_STD_B67)
_CHROMA_GAINS = {_PQ: (2.4, 3.7), _HLG: (1.3, 1.9)}  # Cb, Cr: what restores light and dark skin on average
HDR_TRANSFERS = frozenset(_CHROMA_GAINS)
_WHITE_NITS = 203  # diffuse white, BT.2408
_KNEE = 0.6  # light is kept as it is up to this share of white, and rolled off above


def tone_map(planes: list[Bytes], transfer: int, full_range: bool) -> list[Bytes]:
    mapped: list[np.ndarray] = [cv2.LUT(planes[0], _luma_table(transfer, full_range))]
    for plane, gain in zip(planes[1:], _CHROMA_GAINS[transfer], strict=True):
        mapped.append(cv2.addWeighted(plane, gain, plane, 0, 128 * (1 - gain)))
    return mapped


@cache
def _luma_table(transfer: int, full_range: bool) -> Bytes:
    black, span = (0, 255) if full_range else (16, 219)
    signal = np.clip((np.arange(256) - black) / span, 0, 1)
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    light = nits / _WHITE_NITS
    over = np.maximum(light - _KNEE, 0)
    light = np.minimum(light, _KNEE) + (1 - _KNEE) * over / (over + 1 - _KNEE)
    return np.round(black + span * light ** (1 / 2.4)).astype(np.uint8)
