"""The networks' input, straight from a picture's planes: 2x2 blocks of four luma pixels, Cb, Cr and two blanks."""

import cv2
import numpy as np

from faceparse.picture import Bytes, Picture
from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.learned.shapes import CELLS, CONTRAST, CONTRAST_FLOOR, GROWTH, STRIDE_PX, Crop

BLANK = 128
_LIFT = np.round(255 * (np.arange(256) / 255) ** 0.6).astype(np.uint8)  # gives the shadows more of the 256 levels
SIGNATURE_PX = 8
_HALF_SHARP = 0.026  # the width of edges, in sides, at which sharpness is 0.5


def crops(picture: Picture, windows: Floats, crop: Crop) -> tuple[Bytes, Floats, Floats]:
    """Upright crops of the windows as blocks; (n, 2, 3) maps from their cells to the picture; and for each its
    signature, followed by its sharpness."""
    count, half = len(windows), crop.pixels // 2
    blocks, to_picture = np.empty((count, half, half, 8), np.uint8), np.empty((count, 2, 3), np.float32)
    looks = np.empty((count, SIGNATURE_PX**2 + 1), np.float32)
    width = -picture.width if picture.flip_x else picture.width
    height = -picture.height if picture.flip_y else picture.height
    planes = *picture.planes, *picture.columns
    _crops(*planes, width, height, picture.transposed, windows, float(crop.side_px), blocks, to_picture, looks)
    return blocks, to_picture, looks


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
    side_px: float,
    blocks: Bytes,
    to_picture: Floats,
    looks: Floats,
) -> None:
    """A negative width or height stands for a flip."""
    half, pixels = blocks.shape[1], 2 * blocks.shape[1]
    samples = np.empty(pixels**2 + 2 * half**2, np.uint8)
    bright, blue, red = samples[: pixels**2], samples[pixels**2 : -(half**2)], samples[-(half**2) :]
    for n in range(len(windows)):
        x, y, side = windows[n, 0], windows[n, 1], windows[n, 2] * GROWTH
        cos, sin = side * np.cos(np.radians(windows[n, 3])), side * np.sin(np.radians(windows[n, 3]))
        corner = (1 - CELLS) / 2 / CELLS
        to_picture[n, 0, 0], to_picture[n, 0, 1], to_picture[n, 0, 2] = (
            cos / CELLS,
            -sin / CELLS,
            x + corner * (cos - sin),
        )
        to_picture[n, 1, 0], to_picture[n, 1, 1], to_picture[n, 1, 2] = (
            sin / CELLS,
            cos / CELLS,
            y + corner * (sin + cos),
        )
        # From the crop to the planes, with both as squares of side 1: along the crop's x, along its y, its centre.
        cos, sin = cos * pixels / (side_px * GROWTH), sin * pixels / (side_px * GROWTH)
        u = cos / width, -sin / width, (x + 0.5) / width + (width < 0)
        v = sin / height, cos / height, (y + 0.5) / height + (height < 0)
        if transposed:
            u, v = v, u
        _sample(luma, luma_columns, u, v, pixels, bright)
        _sample(cb, cb_columns, u, v, half, blue)
        _sample(cr, cr_columns, u, v, half, red)
        _even_contrast(bright)
        _measure(bright.reshape(pixels, pixels), side_px, looks[n])
        _interleave(bright.reshape(pixels, pixels), blue.reshape(half, half), red.reshape(half, half), blocks[n])


@kernel(fastmath=True)
def _sample(
    plane: Bytes, columns: int, u: tuple[float, float, float], v: tuple[float, float, float], pixels: int, out: Bytes
) -> None:
    """Four taps a pixel: bilinear when enlarging, and spread over the pixel's area when shrinking. Edges repeat."""
    rows, stride, flat = len(plane), np.uint32(plane.shape[1]), plane.ravel()
    xx, xy, yx, yy = u[0] * columns / pixels, u[1] * columns / pixels, v[0] * rows / pixels, v[1] * rows / pixels
    gap_x, gap_y = max(1, round(np.hypot(xx, xy) / 2)), max(1, round(np.hypot(yx, yy) / 2))
    first_x = u[2] * columns - 0.5 - (xx + xy) * (pixels - 1) / 2 - (gap_x - 1) / 2
    first_y = v[2] * rows - 0.5 - (yx + yy) * (pixels - 1) / 2 - (gap_y - 1) / 2
    gap_x, gap_y = min(gap_x, columns - 1), min(gap_y, rows - 1)
    last_x, last_y = np.float32(columns - 1 - gap_x) + np.float32(0.99), np.float32(rows - 1 - gap_y) + np.float32(0.99)
    right, below = np.uint64(gap_x), np.uint64(gap_y * stride)
    pull_x, pull_y = np.float32(1 / max(gap_x, 1)), np.float32(1 / max(gap_y, 1))
    half, zero = np.float32(0.5), np.float32(0)
    at, taps, shares = np.empty(pixels, np.uint32), np.empty((4, pixels), np.uint8), np.empty((2, pixels), np.float32)
    for row in range(pixels):
        row_x, row_y = np.float32(first_x + xy * row), np.float32(first_y + yy * row)
        for k in range(pixels):  # three loops, so that the first and last are vectorised
            x = min(max(row_x + np.float32(xx) * np.float32(np.int32(k)), zero), last_x)
            y = min(max(row_y + np.float32(yx) * np.float32(np.int32(k)), zero), last_y)
            at[k] = np.uint32(np.int32(y)) * stride + np.uint32(np.int32(x))
            shares[0, k] = half + (x - np.float32(np.int32(x)) - half) * pull_x
            shares[1, k] = half + (y - np.float32(np.int32(y)) - half) * pull_y
        for k in range(pixels):
            i = np.uint64(at[k])
            taps[0, k], taps[1, k] = flat[i], flat[i + right]
            taps[2, k], taps[3, k] = flat[i + below], flat[i + below + right]
        line = out[row * pixels : (row + 1) * pixels]
        for k in range(pixels):
            a, b, c, d = np.float32(taps[0, k]), np.float32(taps[1, k]), np.float32(taps[2, k]), np.float32(taps[3, k])
            top, bottom = a + (b - a) * shares[0, k], c + (d - c) * shares[0, k]
            line[k] = np.int32(top + (bottom - top) * shares[1, k] + half)


@kernel(fastmath=True)
def _even_contrast(luma: Bytes) -> None:
    """So that a dark face uses as many of the network's 256 levels as a bright one."""
    total = squares = np.int64(0)
    for k in range(len(luma)):
        total += np.int64(luma[k])
        squares += np.int64(luma[k]) * np.int64(luma[k])
    mean = total / len(luma)
    gain = np.float32(CONTRAST / (np.sqrt(max(squares / len(luma) - mean**2, 0)) + CONTRAST_FLOOR))
    lift = np.float32(128.5 - mean * gain)
    for k in range(len(luma)):
        luma[k] = np.int32(min(max(np.float32(luma[k]) * gain + lift, np.float32(0)), np.float32(255)))


@kernel(fastmath=True)
def _measure(luma: Bytes, side_px: float, out: Floats) -> None:
    """The face's signature and sharpness, from the middle of its crop.

    Across a sharp edge, neighbouring pixels differ as much as those further apart. Across a blurred one they do not.
    """
    cell = round(side_px / 8.5)
    first, side = (len(luma) - cell * SIGNATURE_PX) // 2, cell * SIGNATURE_PX
    sums, near, far = np.zeros(side, np.int32), np.int32(0), np.int32(0)
    for y in range(side):
        line, below, further = luma[first + y, first:], luma[first + y + 1, first:], luma[first + y + 3, first:]
        for x in range(side):
            here = np.int32(line[x])
            sums[x] += here
            near += (np.int32(line[x + 1]) - here) ** 2 + (np.int32(below[x]) - here) ** 2
            far += (np.int32(line[x + 3]) - here) ** 2 + (np.int32(further[x]) - here) ** 2
        if y % cell == cell - 1:
            for k in range(SIGNATURE_PX):
                total = 0
                for x in range(k * cell, (k + 1) * cell):
                    total, sums[x] = total + sums[x], 0
                out[y // cell * SIGNATURE_PX + k] = total / cell**2
    noise = 6 * side**2  # rounding, stretched with the contrast
    edge_px = 1 / np.sqrt(max(9 * max(near - noise, 0) / (far + noise) - 1, 1e-4))  # about how wide an edge is
    out[-1] = 1 / (1 + (edge_px / side_px / _HALF_SHARP) ** 3)


def evened_blocks(luma: Bytes, cb: Bytes, cr: Bytes) -> Bytes:
    """What `crops` makes of one crop's planes, for training. It changes `luma`."""
    blocks = np.empty((*cb.shape, 8), np.uint8)
    _even_contrast(luma.reshape(-1))
    _interleave(luma, cb, cr, blocks)
    return blocks


def scene(luma: Bytes, cb: Bytes, cr: Bytes) -> Bytes:
    """(1, rows, columns, 8) for a whole picture, padded to the proposer's coarsest stride."""
    rows, columns = (side + -side % (2 * STRIDE_PX) for side in cb.shape)
    blocks = np.full((1, rows, columns, 8), BLANK, np.uint8)
    _interleave(cv2.LUT(luma, _LIFT), cb, cr, blocks[0])
    return blocks


@kernel()
def _interleave(luma: Bytes, cb: Bytes, cr: Bytes, blocks: Bytes) -> None:
    for row in range(len(cb)):
        upper, lower, out = luma[2 * row], luma[2 * row + 1], blocks[row].ravel()
        for k in range(cb.shape[1]):
            out[8 * k], out[8 * k + 1] = upper[2 * k], upper[2 * k + 1]
            out[8 * k + 2], out[8 * k + 3] = lower[2 * k], lower[2 * k + 1]
            out[8 * k + 4], out[8 * k + 5], out[8 * k + 6], out[8 * k + 7] = cb[row, k], cr[row, k], BLANK, BLANK
