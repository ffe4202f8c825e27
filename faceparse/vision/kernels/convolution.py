"""Run a network of 8-bit convolutions and sums.

A map is (n, rows, columns, channels) of bytes, and stands for `scale * (byte - zero)`. It has a border of one cell that
holds its zero, so a convolution reads padding like any other cell. Map 0 is the input, and step k makes map k + 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faceparse.picture import Bytes
from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import inner, kernel
from faceparse.vision.kernels.simd import LANES
from faceparse.vision.kernels.tiles import PIXELS, accumulate, begin, finish
from faceparse.vision.records import Records

INPUT_ZERO = 128
STEP = np.dtype(
    [
        *((name, "i8") for name in ("source", "addend")),  # maps. A convolution has no addend: -1
        ("gate", "i8"),  # a map, or -1. Where its first channel is 0, the convolution leaves garbage in place of a cell
        *((name, "i8") for name in ("rows", "columns", "stride", "margin", "channels")),  # a margin below 0 trims
        *((name, "i8") for name in ("first_weight", "first_channel")),
        *((name, "f4") for name in ("scale", "zero")),  # of the map that it makes
        ("mix", "f4", 3),  # a sum is its source, its addend and 1, each times one of these
    ]
)


class Program(NamedTuple):
    steps: Records
    weights: NDArray[np.int8]  # for each convolution: (groups, taps / 4, channels in a group, 4)
    biases: NDArray[np.int32]  # for each channel of each convolution
    scales: Floats  # from a channel's sum to its byte


def group_size(channels: int) -> int:
    """How many channels a tile holds: as many as there are registers for."""
    return LANES * next(
        vectors for vectors in ((4, 3, 2) if LANES == 16 else (2,)) if channels % (vectors * LANES) == 0
    )


@inner()
def _first_of_row(cells: Bytes, n: int, y: int) -> int:
    return ((n * cells.shape[1] + y + 1) * cells.shape[2] + 1) * cells.shape[3]


@inner(allocates=True)
def _blank(count: int, rows: int, columns: int, channels: int, zero: float) -> Bytes:
    """A map in which only the border is filled."""
    cells = np.empty((count, rows + 2, columns + 2, channels), np.uint8)
    flat, pitch, byte = cells.ravel(), (columns + 2) * channels, np.uint8(zero)
    for n in range(count):
        at = n * (rows + 2) * pitch
        for row in range(rows + 1):  # the end of each row lies beside the start of the next
            end = at + (row + 1) * pitch
            run = flat[end - (channels if row else pitch) : end + (channels if row < rows else pitch)]
            for k in range(len(run)):
                run[k] = byte
    return cells


@inner()
def _of_tile(places: np.ndarray, n: int, k: int) -> tuple[int, ...]:
    return places[n, k], places[n + 1, k], places[n + 2, k], places[n + 3, k], places[n + 4, k], places[n + 5, k]


@inner(allocates=True)
def _tiles(
    width: tuple[int, ...], program: Program, index: int, source: Bytes, target: Bytes, places: np.ndarray
) -> None:
    """`places` holds, for each cell to be made, where it begins to read in `source` and to write in `target`."""
    step, weights, biases, scales = program.steps[index], program.weights, program.biases, program.scales
    pitch, run, group = source.shape[2] * source.shape[3], step.columns * source.shape[3], len(width) * LANES
    rows, zero, first_weight, first_channel = step.rows, step.zero, step.first_weight, step.first_channel
    taps = np.empty(rows * run // 4, np.intp)  # where each four bytes lie, from the first that a cell reads
    for row in range(rows):
        for k in range(run // 4):
            taps[row * run // 4 + k] = row * pitch + 4 * k
    for channel in range(0, step.channels, group):
        for n in range(0, len(places), PIXELS):
            reads = _of_tile(places, n, 0)
            tile, weight = begin(width, biases, first_channel + channel), first_weight + channel * rows * run
            for k in range(len(taps)):
                tile = accumulate(tile, source, reads, taps[k], weights, weight + 4 * group * k)
            finish(tile, scales, first_channel + channel, zero, target, _of_tile(places, n, 1), channel)


@inner(allocates=True, error_model="numpy")
def _convolve(program: Program, index: int, source: Bytes, gate: Bytes) -> Bytes:
    step, (count, height, width, depth) = program.steps[index], source.shape
    stride, first, channels, gated = step.stride, 1 - step.margin, step.channels, step.gate >= 0
    rows, columns = (height - 2 * first - step.rows) // stride + 1, (width - 2 * first - step.columns) // stride + 1
    target = _blank(count, rows, columns, channels, step.zero)
    places, total = np.empty((count * rows * columns + PIXELS, 2), np.intp), 0
    for n in range(count):
        for y in range(rows):
            read, write = (n * height + first + y * stride) * width + first, _first_of_row(target, n, y)
            for x in range(columns):
                places[total, 0], places[total, 1] = (read + x * stride) * depth, write + x * channels
                total += not gated or gate[n, y + 1, x + 1, 0] > 0
    while total % PIXELS:  # the last tile is filled up with a cell that is done anyway
        places[total, 0], places[total, 1] = places[0, 0], places[0, 1]
        total += 1
    if LANES == 16 and channels % 64 == 0:
        _tiles((0, 0, 0, 0), program, index, source, target, places[:total])
    elif LANES == 16 and channels % 48 == 0:
        _tiles((0, 0, 0), program, index, source, target, places[:total])
    else:
        _tiles((0, 0), program, index, source, target, places[:total])
    return target


@inner(allocates=True, fastmath={"contract"}, error_model="numpy")
def _add(source: Bytes, addend: Bytes, mix: Floats, zero: float) -> Bytes:
    """An addend of half the size is doubled first."""
    count, rows, columns, channels = source.shape
    target, shift = _blank(count, rows - 2, columns - 2, channels, zero), int(addend.size < source.size)
    own, other, lift = mix[0], mix[1], mix[2] + np.float32(0.5)
    line = np.empty(2 * addend.shape[2] * channels, np.uint8)
    words, wide = addend.ravel().view(np.complex128), line.view(np.complex128)  # 16 bytes are copied at once
    size, first, out = channels // 16, source.ravel(), target.ravel()
    for n in range(count):
        for y in range(rows - 2):
            start = _first_of_row(addend, n, y >> shift) // 16
            for x in range((columns - 2) * (y & shift == 0)):
                for k in range(size):
                    wide[np.uintp(x * size + k)] = words[np.uintp(start + (x >> shift) * size + k)]
            at = np.uintp(_first_of_row(source, n, y))
            for k in range(np.uintp((columns - 2) * channels)):
                level = np.float32(first[at + k]) * own + (np.float32(line[k]) * other + lift)
                out[at + k] = min(max(np.int32(level), np.int32(0)), np.int32(255))
    return target


@inner(allocates=True)
def _bordered(pixels: Bytes) -> Bytes:
    count, rows, columns, channels = pixels.shape
    cells = _blank(count, rows, columns, channels, INPUT_ZERO)
    given, out, run = pixels.ravel(), cells.ravel(), columns * channels
    for n in range(count):
        for y in range(rows):
            read, write = np.uintp((n * rows + y) * run), np.uintp(_first_of_row(cells, n, y))
            for k in range(np.uintp(run)):
                out[write + k] = given[read + k]
    return cells


@kernel()
def values(cells: Bytes, scale: float, zero: float) -> Floats:
    """What a map stands for, without its border."""
    count, rows, columns, channels = cells.shape
    floats = np.empty((count, rows - 2, columns - 2, channels), np.float32)
    scale, zero = np.float32(scale), np.float32(zero)  # type: ignore[assignment]
    given, out, run = cells.ravel(), floats.ravel(), (columns - 2) * channels
    for n in range(count):
        for y in range(rows - 2):
            read, write = np.uintp(_first_of_row(cells, n, y)), np.uintp((n * (rows - 2) + y) * run)
            for k in range(np.uintp(run)):
                out[write + k] = (np.float32(given[read + k]) - zero) * scale
    return floats


@kernel(nogil=True)
def run(program: Program, pixels: Bytes, outputs: NDArray[np.intp]) -> list[Bytes]:
    """The maps that these steps make of (n, rows, columns, channels) pixels."""
    maps, steps = [_bordered(pixels)], program.steps
    for index in range(len(steps)):
        step = steps[index]
        if step.addend < 0:
            maps.append(_convolve(program, index, maps[step.source], maps[max(step.gate, 0)]))
        else:
            maps.append(_add(maps[step.source], maps[step.addend], step.mix, step.zero))
    return [maps[index + 1] for index in outputs]
