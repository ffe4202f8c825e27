"""The innermost steps of an 8-bit convolution, on a tile of sums that stays in the processor's registers.

A tile is a tuple of vectors of 32-bit sums: one or more vectors of channels for each of PIXELS pixels. Weights must lie
within 7 bits, so that AVX2 adds two products without saturating. Every processor then gives the same sums.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy._core._multiarray_umath import __cpu_features__

from faceparse.vision.kernels.simd import FEATURES, LANES, VECTOR, call, larger_of, shuffle, spread, vector

PIXELS = 6
_ARM = __cpu_features__["ASIMDDP"]  # LLVM's list of the host's features may leave out Arm's dot product
_SDOT = ".arch_extension dotprod\nsdot $0.4s, $2.16b, $3.16b"
PIXEL_OFFSET = 128 * _ARM  # taken from each input byte, since Arm multiplies only bytes of one kind
_BYTE, _SHORT, _INT = (ir.IntType(bits) for bits in (8, 16, 32))
_SUMS, _BYTES, _SHORTS = (ir.VectorType(kind, 32 * LANES // kind.width) for kind in (_INT, _BYTE, _SHORT))
_ROUNDING = 3.0 * 2**22  # a float with this added has its nearest integer in its lowest bits


def _dot(builder: Any, sums: Any, pixels: Any, weights: Any) -> Any:
    """Add to each lane the four products of its unsigned pixels and signed weights."""
    bits = 32 * LANES
    if "+avx512vnni" in FEATURES or (LANES == 8 and "+avxvnni" in FEATURES):
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{bits}", _SUMS, sums, pixels, weights)
    if "+avx512bw" in FEATURES or (LANES == 8 and "+avx2" in FEATURES):
        names = (
            ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if bits == 512 else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
        )
        pairs = call(builder, f"llvm.x86.{names[0]}", _SHORTS, pixels, weights)
        return builder.add(sums, call(builder, f"llvm.x86.{names[1]}", _SUMS, pairs, _SHORTS([1] * 2 * LANES)))
    if _ARM:
        binding.initialize_native_asmparser()
        values, halves = (sums, builder.xor(pixels, _BYTES([-128] * 4 * LANES)), weights), []
        for half in 0, 1:
            lanes = [range(half * (count := each.type.count // 2), (half + 1) * count) for each in values]
            own = [shuffle(builder, each, each, list(chosen)) for each, chosen in zip(values, lanes, strict=True)]
            kind = ir.FunctionType(own[0].type, [each.type for each in own])
            halves.append(builder.asm(kind, _SDOT, "=w,0,w,w", own, side_effect=False))
        return shuffle(builder, halves[0], halves[1], list(range(LANES)))
    wide = ir.VectorType(_SHORT, 4 * LANES)
    products = builder.mul(builder.zext(pixels, wide), builder.sext(weights, wide))
    for first in range(4):
        own = shuffle(builder, products, products, list(range(first, 4 * LANES, 4)))
        sums = builder.add(sums, builder.sext(own, _SUMS))
    return sums


class _Arguments:
    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self._context, self._builder, self._kinds, self._values = context, builder, signature.args, values

    def at(self, array: int, kind: Any, *offsets: Any) -> Any:
        """A pointer into the argument of that number. The offsets count its elements, and add up."""
        pointer = self._context.make_array(self._kinds[array])(self._context, self._builder, self._values[array]).data
        for offset in offsets:
            pointer = self._builder.gep(pointer, [_INT(offset) if isinstance(offset, int) else offset])
        return self._builder.bitcast(pointer, kind.as_pointer())

    def tile(self, sums: list[Any]) -> Any:
        return cgutils.pack_array(self._builder, [self._builder.bitcast(each, VECTOR) for each in sums])

    def sums(self) -> list[list[Any]]:
        """The first argument, a tile, by pixel."""
        flat = [self._builder.bitcast(each, _SUMS) for each in cgutils.unpack_tuple(self._builder, self._values[0])]
        return [flat[first : first + len(flat) // PIXELS] for first in range(0, len(flat), len(flat) // PIXELS)]


_PLACES = types.UniTuple(types.intp, PIXELS)


@intrinsic
def begin(_: Any, width: Any, biases: Any, channel: Any) -> Any:
    """A tile of the biases from `channel` on. It has as many vectors to a pixel as the tuple `width` has items."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = _Arguments(context, builder, signature, values)
        return given.tile(
            [builder.load(given.at(1, _SUMS, values[2], n * LANES), align=4) for n in range(len(width))] * PIXELS
        )

    return types.UniTuple(vector, PIXELS * len(width))(width, biases, types.intp), emit


@intrinsic
def accumulate(_: Any, tile: Any, source: Any, places: Any, at: Any, weights: Any, first: Any) -> Any:
    """Add, for each pixel, the four bytes at its place plus `at`, times the (channels, 4) weights from `first` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given, out = _Arguments(context, builder, signature, values), []
        own = [builder.load(given.at(4, _BYTES, values[5], 4 * n * LANES), align=1) for n in range(len(tile) // PIXELS)]
        for sums, place in zip(given.sums(), cgutils.unpack_tuple(builder, values[2]), strict=True):
            pixels = builder.bitcast(
                spread(builder, builder.load(given.at(1, _INT, place, values[3]), align=1)), _BYTES
            )
            out += [_dot(builder, each, pixels, weight) for each, weight in zip(sums, own, strict=True)]
        return given.tile(out)

    return tile(tile, source, _PLACES, types.intp, weights, types.intp), emit


@intrinsic
def finish(_: Any, tile: Any, scales: Any, channel: Any, zero: Any, target: Any, places: Any, at: Any) -> Any:
    """Store each sum, times its channel's scale and plus `zero`, as a byte at its pixel's place plus `at`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given, bytes_ = _Arguments(context, builder, signature, values), ir.VectorType(_BYTE, LANES)
        low, high = VECTOR([_ROUNDING] * LANES), VECTOR([_ROUNDING + 255] * LANES)
        lift = builder.fadd(spread(builder, values[3]), low)
        own = [builder.load(given.at(1, VECTOR, values[2], n * LANES), align=4) for n in range(len(tile) // PIXELS)]
        for sums, place in zip(given.sums(), cgutils.unpack_tuple(builder, values[5]), strict=True):
            for n, (each, scale) in enumerate(zip(sums, own, strict=True)):
                level = call(builder, f"llvm.fmuladd.v{LANES}f32", VECTOR, builder.sitofp(each, VECTOR), scale, lift)
                level = larger_of(builder, level, low)
                level = builder.select(builder.fcmp_ordered("<", level, high), level, high)
                level = builder.trunc(builder.bitcast(level, _SUMS), bytes_)
                builder.store(level, given.at(4, bytes_, place, values[6], n * LANES), align=1)

    return types.void(tile, scales, types.intp, types.float32, target, _PLACES, types.intp), emit
