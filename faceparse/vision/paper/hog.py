"""The 32-channel histograms of oriented gradients that Zhu and Ramanan's filters were trained on."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from faceparse.picture import Bytes
from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import kernel
from faceparse.vision.kernels.simd import aligned
from faceparse.vision.paper.pyramid import CELL, Doubles, level_image, level_size

CHANNELS = 32
OFFSET = 3  # the map's cell i is the image's cell i - 3: the outer ring is dropped and four rings of padding added

_COS, _SIN = (np.round(f(np.radians(20 * np.arange(9))), 4) for f in (np.cos, np.sin))


def map_size(size: int, level: int) -> int:
    """Cells along one side of a level's padded map, for a picture's side in pixels."""
    return (level_size(size, level) + 1) // CELL + 2 * OFFSET


def level_features(rgb: Bytes, level: int, rows: range, columns: range) -> Floats:
    """A rectangle of a level's padded map, exactly as it would be if the whole level were made."""

    def needed(cells: range, size: int) -> tuple[slice, slice]:
        """Pixels to read, with two cells' margin for the blocks and the soft binning, and the cells to keep."""
        count = map_size(size, level) - 2 * OFFSET
        first, last = max(cells.start - OFFSET - 2, 0), cells.stop - OFFSET + 2
        pixels = slice(CELL * first, CELL * last if last < count else None)
        return pixels, slice(cells.start - first, cells.stop - first)

    (down, kept_rows), (across, kept_columns) = needed(rows, rgb.shape[0]), needed(columns, rgb.shape[1])
    features = hog(level_image(rgb, level, down, across))[kept_rows, kept_columns]
    if features.flags.c_contiguous:
        return features
    copy = aligned(features.size).reshape(features.shape)
    copy[:] = features
    return copy


def hog(image: Doubles) -> Floats:
    """The padded (rows, columns, 32) map of a (3, height, width) image."""
    histograms = _histograms(image)
    shape = histograms.shape[0] - 2 + 2 * OFFSET, histograms.shape[1] - 2 + 2 * OFFSET, CHANNELS
    features = aligned(shape[0] * shape[1] * CHANNELS).reshape(shape)
    features[:] = 0
    features[..., -1] = 1  # the last channel marks what lies outside the picture
    _normalise(histograms, features)
    return features


@njit(error_model="numpy")
def _gradients(image: Doubles, y: int, lengths: Floats, bins: NDArray[np.uint32]) -> None:
    """Along one row. In double precision, as a vertical gradient ties two bins and the last bit picks between them."""
    for x in range(image.shape[2] - 2):
        dx = dy = longest = 0.0
        for channel in range(3):
            across = image[channel, y, x + 2] - image[channel, y, x]
            down = image[channel, y + 1, x + 1] - image[channel, y - 1, x + 1]
            squared = across * across + down * down
            dx, dy = (across, down) if squared > longest else (dx, dy)
            longest = max(longest, squared)
        best, nearest = 0.0, 0
        for k in range(9):
            dot = _COS[k] * dx + _SIN[k] * dy
            nearest = (k if dot > 0 else k + 9) if abs(dot) > best else nearest
            best = max(best, abs(dot))
        lengths[x + 1], bins[x + 1] = np.sqrt(np.float32(longest)), nearest


@kernel(error_model="numpy")
def _histograms(image: Doubles) -> Floats:
    """(rows + 2, columns + 2, 18): the ring round the cells takes the shares of votes that fall off the grid."""
    _, height, width = image.shape
    rows, columns = (height + 1) // CELL, (width + 1) // CELL
    histograms = np.zeros((rows + 2, columns + 2, 18), np.float32)
    line = np.empty((columns + 2) * 18, np.float32)
    lengths, bins = np.empty(width + CELL, np.float32), np.empty(width + CELL, np.uint32)
    for y in range(1, CELL * rows - 1):
        _gradients(image, min(y, height - 2), lengths, bins)
        lengths[width - 1], bins[width - 1] = lengths[width - 2], bins[width - 2]
        for at in range(len(line)):
            line[at] = 0
        for x in range(1, CELL * columns - 1):
            place = np.uint32((x + 2) // CELL * 18 + bins[x])
            share = lengths[x] * np.float32((x + 2) % CELL * 2 + 1) / np.float32(2 * CELL)
            line[place] += lengths[x] - share
            line[place + np.uint32(18)] += share
        share = np.float32(((y + 2) % CELL + 0.5) / CELL)
        upper, lower = histograms[(y + 2) // CELL].reshape(-1), histograms[(y + 2) // CELL + 1].reshape(-1)
        for at in range(len(line)):
            upper[at] += (np.float32(1) - share) * line[at]
            lower[at] += share * line[at]
    return histograms


@kernel(error_model="numpy", fastmath=True)
def _normalise(histograms: Floats, features: Floats) -> None:
    rows, columns = histograms.shape[0] - 2, histograms.shape[1] - 2
    blocks = np.zeros((rows, columns), np.float32)
    for y in range(rows):
        for x in range(columns):
            for k in range(9):
                both = histograms[y + 1, x + 1, k] + histograms[y + 1, x + 1, k + 9]
                blocks[y, x] += both * both
    for y in range(rows - 1):  # from each cell's energy to the factor of the block that extends down and right from it
        for x in range(columns - 1):
            energy = blocks[y, x] + blocks[y, x + 1] + blocks[y + 1, x] + blocks[y + 1, x + 1]
            blocks[y, x] = np.float32(1) / np.sqrt(energy + np.float32(1e-4))

    cap, half = np.float32(0.2), np.float32(0.5)
    for y in range(rows - 2):
        for x in range(columns - 2):
            factors = blocks[y + 1, x + 1], blocks[y, x + 1], blocks[y + 1, x], blocks[y, x]
            cell, out = histograms[y + 2, x + 2], features[y + 1 + OFFSET, x + 1 + OFFSET]
            for block in range(4):
                texture = np.float32(0)
                for k in range(18):
                    capped = min(cell[k] * factors[block], cap)
                    out[k] += half * capped
                    texture += capped
                for k in range(9):
                    out[18 + k] += half * min((cell[k] + cell[k + 9]) * factors[block], cap)
                out[27 + block] = np.float32(0.2357) * texture
            out[31] = 0
