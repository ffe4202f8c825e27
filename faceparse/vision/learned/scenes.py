"""The proposer's input: a whole picture at some scale, in the blocks that `crops` describes."""

from dataclasses import replace

import numpy as np

from faceparse.picture import Bytes, Picture
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.learned.crops import block
from faceparse.vision.learned.shapes import BLANK, STRIDE_PX

_LIFT = np.round(255 * (np.arange(256) / 255) ** 0.6).astype(np.uint16)  # gives the shadows more of the 256 levels
_PAIRS_LIFTED = (_LIFT[:, None] << 8 | _LIFT).ravel()
_PADDED_TO = 2 * STRIDE_PX  # blocks


def scaled(picture: Picture, scale: float) -> Picture:
    """Upright, with its colour at half the size. A plane that is within a pixel of its size is not resampled."""
    size, planes = (max(picture.width * scale, 2), max(picture.height * scale, 2)), []
    for index in range(3):
        plane, columns = picture.planes[index], picture.columns[index]
        width, height = size[::-1] if picture.transposed else size
        while columns // 2 >= max(width - 1, 2) and len(plane) // 2 >= max(height - 1, 2):
            plane, columns = _halved(plane, columns), columns // 2
        if abs(columns - width) <= 1 and abs(len(plane) - height) <= 1 and min(columns, len(plane)) >= 2:
            size = (len(plane), columns) if picture.transposed else (columns, len(plane))
        own = replace(picture, planes=(plane,) * 3, columns=(columns,) * 3)
        planes.append(own.plane(0, round(size[0]), round(size[1])))
        size = planes[0].shape[1] / 2, len(planes[0]) / 2
    luma, cb, cr = planes
    return Picture((luma, cb, cr), (luma.shape[1], cb.shape[1], cr.shape[1]), luma.shape[1], len(luma))


@kernel()
def _halved(plane: Bytes, columns: int) -> Bytes:
    out = np.empty((len(plane) // 2, columns // 2), np.uint8)
    low, two = np.uint16(255), np.uint16(2)
    for row in range(len(out)):
        upper, lower = (
            plane[2 * row, : columns & ~1].view(np.uint16),
            plane[2 * row + 1, : columns & ~1].view(np.uint16),
        )
        line = out[row]
        for k in range(len(line)):
            line[k] = np.uint16((upper[k] & low) + (upper[k] >> 8) + (lower[k] & low) + (lower[k] >> 8) + two) >> two
    return out


def scene(luma: Bytes, cb: Bytes, cr: Bytes, bounds: tuple[int, int, int, int] = (0, 0, 1 << 30, 1 << 30)) -> Bytes:
    """(1, rows, columns, 8), padded to the proposer's coarsest stride. `bounds` count blocks: left, top, right, bottom."""
    return _scene(luma, cb, cr, *bounds, _PAIRS_LIFTED)


@kernel()
def _scene(
    luma: Bytes, cb: Bytes, cr: Bytes, left: int, top: int, right: int, bottom: int, lifted: np.ndarray
) -> Bytes:
    rows = max(min(bottom, len(luma) // 2, len(cb), len(cr)) - top, 0)
    columns = max(min(right, luma.shape[1] // 2, cb.shape[1], cr.shape[1]) - left, 0)
    words = np.empty((1, rows + -rows % _PADDED_TO, columns + -columns % _PADDED_TO, 1), np.uint64)
    pairs, blank = np.empty((2, columns), np.uint16), block(BLANK * 0x101, BLANK * 0x101, BLANK, BLANK)
    for row in range(words.shape[1]):
        out, filled = words[0, row].ravel(), columns if row < rows else 0
        for half in range(2 * (row < rows)):  # a loop of its own, since only the next one can be vectorised
            line = luma[2 * (top + row) + half, 2 * left : 2 * (left + columns)].view(np.uint16)
            for k in range(columns):
                pairs[half, k] = lifted[line[k]]
        blue, red = cb[top + min(row, rows - 1), left:], cr[top + min(row, rows - 1), left:]
        for k in range(filled):
            out[k] = block(pairs[0, k], pairs[1, k], blue[k], red[k])
        for k in range(filled, len(out)):
            out[k] = blank
    return words.view(np.uint8)
