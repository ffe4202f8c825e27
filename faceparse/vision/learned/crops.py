"""The networks' input, straight from a picture's planes: 2x2 blocks of four luma pixels, Cb, Cr and two blanks."""

import math

import numpy as np

from faceparse.picture import Bytes, Picture
from faceparse.vision.faces import Faces, Floats
from faceparse.vision.kernels.cache import inner, kernel
from faceparse.vision.kernels.simd import one_byte, prefetch, two_bytes
from faceparse.vision.learned.shapes import BLANK, CELLS, CONTRAST, CONTRAST_FLOOR, GROWTH, Crop

_HALF_SHARP = 0.026  # the width of edges, in sides, at which sharpness is 0.5
_SIGNATURE_PX, _SIGNATURE_SIDES = 8, 0.94
_NOISE = 0.07  # of a face's contrast: a signature that differs by no more in any cell shows the same picture
Placing = tuple[int, int, bool]  # a picture's width and height, negative for a flip, and whether it is transposed
Axis = tuple[float, float, float]


def _placing(picture: Picture) -> Placing:
    return picture.width * (1 - 2 * picture.flip_x), picture.height * (1 - 2 * picture.flip_y), picture.transposed


def crops(picture: Picture, windows: Floats, crop: Crop) -> tuple[Bytes, Floats, Floats]:
    """Upright crops of the windows as blocks; (n, 2, 3) maps from their cells to the picture; and their sharpness."""
    return _crops(*picture.planes, *picture.columns, *_placing(picture), windows, crop.pixels, float(crop.side_px))


def renew_signatures(picture: Picture, faces: Faces) -> int:
    """Take each face's signature from its window, unless only noise has changed there. Counts those that it takes.

    `fresh` says which.
    """
    return _renew_signatures(picture.planes[0], picture.columns[0], *_placing(picture), faces)


@inner()
def _axes(window: Floats, sides: float, width: int, height: int, transposed: bool) -> tuple[Axis, Axis]:
    """From a crop of so many sides to the planes, both as squares of side 1: along its x, along its y, its centre."""
    cos, sin = (
        window[2] * sides * math.cos(math.radians(window[3])),
        window[2] * sides * math.sin(math.radians(window[3])),
    )
    u = cos / width, -sin / width, (window[0] + 0.5) / width + (width < 0)
    v = sin / height, cos / height, (window[1] + 0.5) / height + (height < 0)
    return (v, u) if transposed else (u, v)


@kernel()
def _crops(
    luma: Bytes,
    cb: Bytes,
    cr: Bytes,
    luma_columns: int,
    cb_columns: int,
    cr_columns: int,
    width: int,
    height: int,
    transposed: bool,
    windows: Floats,
    pixels: int,
    side_px: float,
) -> tuple[Bytes, Floats, Floats]:
    count, half = len(windows), pixels // 2
    blocks, to_picture = np.empty((count, half, half, 8), np.uint8), np.empty((count, 2, 3), np.float32)
    bright, blue, red = (
        np.empty((pixels, pixels), np.uint8),
        np.empty((half, half), np.uint8),
        np.empty((half, half), np.uint8),
    )
    sharpness, corner = np.empty(count, np.float32), (1 - CELLS) / 2
    for n in range(count):
        step, roll, out = windows[n, 2] * GROWTH / CELLS, math.radians(windows[n, 3]), to_picture[n]
        cos, sin = step * math.cos(roll), step * math.sin(roll)
        out[0, 0], out[0, 1], out[0, 2] = cos, -sin, windows[n, 0] + corner * (cos - sin)
        out[1, 0], out[1, 1], out[1, 2] = sin, cos, windows[n, 1] + corner * (sin + cos)
        u, v = _axes(windows[n], pixels / side_px, width, height, transposed)
        _sample(luma, luma_columns, u, v, bright)
        _sample(cb, cb_columns, u, v, blue)
        _sample(cr, cr_columns, u, v, red)
        _even_contrast(bright)
        sharpness[n] = _sharpness(bright, side_px)
        _interleave(bright, blue, red, blocks[n])
    return blocks, to_picture, sharpness


@kernel(fastmath=True)
def _renew_signatures(luma: Bytes, columns: int, width: int, height: int, transposed: bool, faces: Faces) -> int:
    fine, cells, count = np.empty((3 * _SIGNATURE_PX, 3 * _SIGNATURE_PX), np.uint8), np.empty(_SIGNATURE_PX**2), 0
    for n in range(len(faces)):
        face = faces[n]
        u, v = _axes(face.window, _SIGNATURE_SIDES, width, height, transposed)
        _sample(luma, columns, u, v, fine)
        total = squares = change = 0.0
        for k in range(len(cells)):
            cells[k] = 0
            for at in range(9):
                cells[k] += fine[k // _SIGNATURE_PX * 3 + at // 3, k % _SIGNATURE_PX * 3 + at % 3] / 9
            total, squares, change = (
                total + cells[k],
                squares + cells[k] ** 2,
                max(change, abs(cells[k] - face.signature[k])),
            )
        contrast = math.sqrt(max(squares / len(cells) - (total / len(cells)) ** 2, 0))
        face.fresh = change > 0.5 + _NOISE * contrast
        for k in range(len(cells) * face.fresh):
            face.signature[k] = cells[k] + 0.5
        count += face.fresh
    return count


@inner(allocates=True, fastmath=True)
def _sample(plane: Bytes, columns: int, u: Axis, v: Axis, out: Bytes) -> None:
    """Four taps a pixel: bilinear when enlarging, and spread over the pixel's area when shrinking. Edges repeat."""
    pixels, rows, stride = len(out), len(plane), np.uint32(plane.shape[1])
    xx, xy, yx, yy = u[0] * columns / pixels, u[1] * columns / pixels, v[0] * rows / pixels, v[1] * rows / pixels
    gap_x, gap_y = max(1, round(math.hypot(xx, xy) / 2)), max(1, round(math.hypot(yx, yy) / 2))
    first_x = u[2] * columns - 0.5 - (xx + xy) * (pixels - 1) / 2 - (gap_x - 1) / 2
    first_y = v[2] * rows - 0.5 - (yx + yy) * (pixels - 1) / 2 - (gap_y - 1) / 2
    gap_x, gap_y = min(gap_x, columns - 1), min(gap_y, rows - 1)
    last_x, last_y = np.float32(columns - 1 - gap_x) + np.float32(0.99), np.float32(rows - 1 - gap_y) + np.float32(0.99)
    right, below = np.intp(gap_x), np.intp(gap_y * stride)
    pull_x, pull_y = np.float32(1 / max(gap_x, 1)), np.float32(1 / max(gap_y, 1))
    half, zero, byte = np.float32(0.5), np.float32(0), np.uint32(255)
    places, taps = np.empty((pixels, pixels), np.uint32), np.empty(pixels, np.uint32)
    all_shares = np.empty((pixels, 2, pixels), np.float32)
    for row in range(pixels):  # separate loops, so that all but the one that gathers are vectorised
        row_x, row_y = np.float32(first_x + xy * row), np.float32(first_y + yy * row)
        for k in range(pixels):
            x = min(max(row_x + np.float32(xx) * np.float32(np.int32(k)), zero), last_x)
            y = min(max(row_y + np.float32(yx) * np.float32(np.int32(k)), zero), last_y)
            places[row, k] = np.uint32(np.int32(y)) * stride + np.uint32(np.int32(x))
            all_shares[row, 0, k] = half + (x - np.float32(np.int32(x)) - half) * pull_x
            all_shares[row, 1, k] = half + (y - np.float32(np.int32(y)) - half) * pull_y
        for k in range(0, pixels, 15):  # the plane has usually left the cache
            prefetch(plane, places[row, k])
            prefetch(plane, places[row, k] + below)
    for row in range(pixels):
        at, shares = places[row], all_shares[row]
        if right == 1:
            for k in range(pixels):
                taps[k] = two_bytes(plane, at[k]) | two_bytes(plane, at[k] + below) << 16
        else:
            for k in range(pixels):
                i, j = at[k], at[k] + below
                upper = one_byte(plane, i) | one_byte(plane, i + right) << 8
                taps[k] = upper | one_byte(plane, j) << 16 | one_byte(plane, j + right) << 24
        for k in range(pixels):
            a, b = np.float32(np.int32(taps[k] & byte)), np.float32(np.int32(taps[k] >> np.uint32(8) & byte))
            c, d = np.float32(np.int32(taps[k] >> np.uint32(16) & byte)), np.float32(np.int32(taps[k] >> np.uint32(24)))
            top, bottom = a + (b - a) * shares[0, k], c + (d - c) * shares[0, k]
            out[row, k] = np.int32(top + (bottom - top) * shares[1, k] + half)


@kernel(fastmath=True)
def _even_contrast(crop: Bytes) -> None:
    """So that a dark face uses as many of the network's 256 levels as a bright one."""
    luma = crop.ravel()
    total = squares = np.int64(0)
    for k in range(len(luma)):
        total += np.int64(luma[k])
        squares += np.int64(luma[k]) * np.int64(luma[k])
    mean = total / len(luma)
    gain = np.float32(CONTRAST / (np.sqrt(max(squares / len(luma) - mean**2, 0)) + CONTRAST_FLOOR))
    lift = np.float32(128.5 - mean * gain)
    for k in range(len(luma)):
        luma[k] = np.int32(min(max(np.float32(luma[k]) * gain + lift, np.float32(0)), np.float32(255)))


@inner(fastmath=True)
def _sharpness(luma: Bytes, side_px: float) -> float:
    """Across a sharp edge, neighbouring pixels differ as much as those further apart. Across a blurred one, less."""
    side, near, far = 8 * round(side_px / 8.5), np.int32(0), np.int32(0)
    first = (len(luma) - side) // 2
    for y in range(side):
        line, below, further = luma[first + y, first:], luma[first + y + 1, first:], luma[first + y + 3, first:]
        for x in range(side):
            here = np.int32(line[x])
            near += (np.int32(line[x + 1]) - here) ** 2 + (np.int32(below[x]) - here) ** 2
            far += (np.int32(line[x + 3]) - here) ** 2 + (np.int32(further[x]) - here) ** 2
    noise = 6 * side**2  # rounding, stretched with the contrast
    edge_px = 1 / math.sqrt(max(9 * max(int(near) - noise, 0) / (far + noise) - 1, 1e-4))  # about an edge's width
    return 1 / (1 + (edge_px / side_px / _HALF_SHARP) ** 3)


def evened_blocks(luma: Bytes, cb: Bytes, cr: Bytes) -> Bytes:
    """What `crops` makes of one crop's planes, for training. It changes `luma`."""
    blocks = np.empty((*cb.shape, 8), np.uint8)
    _even_contrast(luma)
    _interleave(luma, cb, cr, blocks)
    return blocks


@inner()
def block(upper: int, lower: int, cb: int, cr: int) -> np.uint64:
    """As one little-endian word, from two pairs of luma pixels and their colour."""
    colour = np.uint64(cb) | np.uint64(cr) << np.uint64(8) | np.uint64(BLANK * 0x1010000)
    return np.uint64(upper) | np.uint64(lower) << np.uint64(16) | colour << np.uint64(32)


@kernel()
def _interleave(luma: Bytes, cb: Bytes, cr: Bytes, blocks: Bytes) -> None:
    pairs, words = luma.view(np.uint16), blocks.view(np.uint64)
    for row in range(len(cb)):
        upper, lower, out = pairs[2 * row], pairs[2 * row + 1], words[row].ravel()
        for k in range(cb.shape[1]):
            out[k] = block(upper[k], lower[k], cb[row, k], cr[row, k])
