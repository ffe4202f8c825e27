"""The proposer's input: a whole picture at some scale, in the blocks that `crops` describes."""

from dataclasses import replace

import numpy as np

from faceparse.picture import Bytes, Picture
from faceparse.vision.kernels.cache import inner, kernel
from faceparse.vision.kernels.simd import one_byte, two_bytes
from faceparse.vision.learned.crops import block
from faceparse.vision.learned.shapes import BLANK, STRIDE_PX

_LIFT = np.round(255 * (np.arange(256) / 255) ** 0.6).astype(np.uint16)  # gives the shadows more of the 256 levels
_PAIRS_LIFTED = (_LIFT[:, None] << 8 | _LIFT).ravel()
_COARSEST = 2 * STRIDE_PX  # stride of the proposer, in blocks
Planes = tuple[Bytes, Bytes, Bytes]
Bounds = tuple[int, int, int, int]  # left, top, right and bottom, in blocks
WHOLE = 0, 0, 1 << 30, 1 << 30


def scaled(picture: Picture, scale: float) -> Picture:
    """Upright, with its colour at half the size."""
    size = max(picture.width * scale, 2.0), max(picture.height * scale, 2.0)
    planes = _scaled(*picture.planes, *picture.columns, *(size[::-1] if picture.transposed else size))
    if picture.transposed or picture.flip_x or picture.flip_y:
        turned = replace(picture, planes=planes, columns=_columns(planes))
        sizes = (each.shape if picture.transposed else each.shape[::-1] for each in planes)
        luma, cb, cr = (turned.plane(index, *size) for index, size in enumerate(sizes))
        planes = luma, cb, cr
    return Picture(planes, columns := _columns(planes), columns[0], len(planes[0]))


def _columns(planes: Planes) -> tuple[int, int, int]:
    return planes[0].shape[1], planes[1].shape[1], planes[2].shape[1]


@kernel()
def _scaled(
    luma: Bytes, cb: Bytes, cr: Bytes, columns: int, cb_columns: int, cr_columns: int, width: float, height: float
) -> Planes:
    luma = _resized(luma, columns, width, height)
    width, height = luma.shape[1] / 2, len(luma) / 2
    return luma, _resized(cb, cb_columns, width, height), _resized(cr, cr_columns, width, height)


@inner(allocates=True)
def _resized(plane: Bytes, columns: int, width: float, height: float) -> Bytes:
    """Halved while that leaves enough. If it is then within a pixel of the size, it is not resampled."""
    while columns // 2 >= max(width - 1, 2) and len(plane) // 2 >= max(height - 1, 2):
        plane, columns = _halved(plane, columns), columns // 2
    if abs(columns - width) > 1 or abs(len(plane) - height) > 1 or min(columns, len(plane)) < 2:
        return _bilinear(plane, columns, round(width), round(height))
    out = plane if columns == plane.shape[1] else np.empty((len(plane), columns), np.uint8)
    for row in range(len(plane) * (columns != plane.shape[1])):
        for k in range(columns):
            out[row, k] = plane[row, k]
    return out


@inner(allocates=True)
def _halved(plane: Bytes, columns: int) -> Bytes:
    out, stride = np.empty((len(plane) // 2, columns // 2), np.uint8), plane.shape[1]
    low, two, eight = np.uint16(255), np.uint16(2), np.uint16(8)
    for row in range(len(out)):
        for k in range(columns // 2):
            upper, lower = two_bytes(plane, 2 * row * stride + 2 * k), two_bytes(plane, (2 * row + 1) * stride + 2 * k)
            out[row, k] = np.uint16((upper & low) + (upper >> eight) + (lower & low) + (lower >> eight) + two) >> two
    return out


@inner()
def _between(index: int, count: int, source: int) -> tuple[int, int]:
    """The source pixel before the centre of one of `count` new pixels, and the next one's share in 256ths."""
    place = min(max((index + 0.5) * source / count - 0.5, 0), source - 1)
    return int(place), round(256 * (place - int(place)))


@inner()
def _mixed(a: int, b: int, share: int) -> np.uint16:
    return np.uint16(a * (np.uint16(256) - share) + b * share + np.uint16(128)) >> np.uint16(8)


@inner(allocates=True, error_model="numpy")
def _bilinear(plane: Bytes, columns: int, width: int, height: int) -> Bytes:
    out, line = np.empty((height, width), np.uint8), np.empty(columns + 1, np.uint8)
    places, shares, pairs = np.empty(width, np.uint32), np.empty(width, np.uint16), np.empty(width, np.uint16)
    for k in range(width):
        places[k], shares[k] = _between(k, width, columns)
    for row in range(height):
        above, share = _between(row, height, len(plane))
        upper, lower = plane[above], plane[min(above + 1, len(plane) - 1)]
        for k in range(columns):
            line[k] = _mixed(np.uint16(upper[k]), np.uint16(lower[k]), np.uint16(share))
        for k in range(width):  # a loop of its own, since the other two are vectorised
            pairs[k] = two_bytes(line, places[k])
        for k in range(width):
            out[row, k] = _mixed(np.uint16(pairs[k] & 255), np.uint16(pairs[k] >> 8), shares[k])
    return out


def scene(luma: Bytes, cb: Bytes, cr: Bytes, bounds: Bounds = WHOLE) -> Bytes:
    """(1, rows, columns, 8), padded to the proposer's coarsest stride."""
    return _scene(luma, cb, cr, *bounds, _PAIRS_LIFTED)


@kernel()
def _scene(
    luma: Bytes, cb: Bytes, cr: Bytes, left: int, top: int, right: int, bottom: int, lifted: np.ndarray
) -> Bytes:
    rows = max(min(bottom, len(luma) // 2, len(cb), len(cr)) - top, 0)
    columns = max(min(right, luma.shape[1] // 2, cb.shape[1], cr.shape[1]) - left, 0)
    words = np.empty((1, rows + -rows % _COARSEST, columns + -columns % _COARSEST), np.uint64)
    pairs, blank = np.empty((2, columns), np.uint16), block(BLANK * 0x101, BLANK * 0x101, BLANK, BLANK)
    for row in range(words.shape[1]):
        filled = columns if row < rows else 0
        for half in range(2):  # a loop of its own, since only the next one can be vectorised
            first = (2 * (top + row) + half) * luma.shape[1] + 2 * left
            for k in range(filled):
                pairs[half, k] = lifted[two_bytes(luma, first + 2 * k)]
        blue, red = (top + row) * cb.shape[1] + left, (top + row) * cr.shape[1] + left
        for k in range(filled):
            words[0, row, k] = block(pairs[0, k], pairs[1, k], one_byte(cb, blue + k), one_byte(cr, red + k))
        for k in range(filled, words.shape[2]):
            words[0, row, k] = blank
    return words.view(np.uint8).reshape((*words.shape, 8))
