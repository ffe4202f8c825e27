"""A vector of float32 lanes for numba kernels, as wide as the processor's registers.

Positions count elements from the start of a C-contiguous array of any shape, and nothing checks them.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from faceparse.vision.faces import Floats
from faceparse.vision.kernels.cache import kernel

FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES  # type: ignore[attr-defined]
LANES = 16 if "+avx512f" in FEATURES else 8
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
VECTOR = ir.VectorType(_FLOAT, LANES)


class _Vector(types.Type):
    pass


vector = _Vector("Vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


def _operator(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: vector if a == b == vector else None)
    lower_builtin(function, vector, vector)(
        lambda _, builder, __, args: getattr(builder, instruction)(*args, flags=("contract",))
    )


_operator(operator.add, "fadd")
_operator(operator.sub, "fsub")
_operator(operator.mul, "fmul")


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any = VECTOR) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(lanes))(lanes))


def spread(builder: Any, value: Any, count: int = LANES) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT(0))
    return shuffle(builder, single, single, [0] * count)


def larger_of(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of a function that emits code. A parameter of None stands for any array."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, *given: Any) -> Any:
            signature = result(*(wanted or kind for wanted, kind in zip(parameters, given, strict=True)))

            def packed(context: Any, builder: Any, _: Any, args: Any) -> Any:
                values = cgutils.unpack_tuple(builder, args[0])
                cast = [context.cast(builder, *each) for each in zip(values, given, signature.args, strict=True)]
                return emit(context, builder, signature, cast)

            return result(types.StarArgTuple.from_types(given)), packed

        return intrinsic(typer)

    return decorate


@_operation(vector, None, types.intp)
def load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`load(array, at)`"""
    return builder.load(_address(context, builder, signature, args), align=4)


@_operation(vector, None, types.intp)
def load_one(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`load_one(array, at)`: that element in every lane."""
    return spread(builder, builder.load(_address(context, builder, signature, args, _FLOAT)))


@_operation(types.uint32, None, types.intp)
def one_byte(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`one_byte(array, at)`, of an array of bytes."""
    return builder.zext(builder.load(_address(context, builder, signature, args, ir.IntType(8))), _INT)


@_operation(types.uint32, None, types.intp)
def two_bytes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`two_bytes(array, at)`: that byte and, above it, the next."""
    return builder.zext(builder.load(_address(context, builder, signature, args, ir.IntType(16)), align=1), _INT)


@_operation(types.void, None, types.intp)
def prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`prefetch(array, at)`: start to bring that element into the cache. It need not exist."""
    values = _address(context, builder, signature, args, ir.IntType(8)), _INT(0), _INT(3), _INT(1)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), *values)


@_operation(types.void, None, types.intp, vector)
def store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store(array, at, lanes)`"""
    builder.store(args[2], _address(context, builder, signature, args), align=4)


@_operation(types.void, None, types.intp, types.float32, vector, vector, vector, vector)
def store_sums(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`store_sums(array, at, bias, a, b, c, d)`: four elements, each the bias plus the sum of one vector's lanes."""

    def fold(a: Any, b: Any, count: int) -> Any:
        return builder.fadd(*(shuffle(builder, a, b, list(range(odd, count, 2))) for odd in (0, 1)))

    sums = fold(fold(*args[3:5], 2 * LANES), fold(*args[5:7], 2 * LANES), 2 * LANES)  # type: ignore[call-arg]
    while sums.type.count > 4:
        sums = fold(sums, sums, sums.type.count)
    sums = builder.fadd(sums, spread(builder, args[2], 4))
    builder.store(sums, _address(context, builder, signature, args, sums.type), align=4)


@_operation(vector, types.float32)
def splat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`splat(value)`: the value in every lane."""
    return spread(builder, args[0])


@_operation(vector, types.float32)
def count_from(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`count_from(value)`: value, value + 1, ..."""
    return builder.fadd(spread(builder, args[0]), VECTOR([float(lane) for lane in range(LANES)]))


@_operation(vector, vector, vector)
def larger(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`larger(a, b)`, lane by lane; b where either is NaN."""
    return larger_of(builder, *args)


@_operation(vector, types.int32, vector, vector)
def first_lanes(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`first_lanes(count, a, b)`: a in the first `count` lanes and b in the rest."""
    lanes = ir.VectorType(_INT, LANES)(list(range(LANES)))
    return builder.select(builder.icmp_signed("<", lanes, spread(builder, args[0])), args[1], args[2])


@_operation(types.float32, vector)
def largest(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """`largest(lanes)`"""
    lanes = args[0]
    while half := lanes.type.count // 2:
        lanes = larger_of(builder, *(shuffle(builder, lanes, lanes, list(range(at, at + half))) for at in (0, half)))
    return builder.extract_element(lanes, _INT(0))


@kernel()
def aligned(size: int) -> Floats:
    """An empty array that starts on a cache line, since a load that straddles two takes twice as long."""
    memory = np.empty(size + 16, np.float32)
    skip = -np.intp(memory.ctypes.data) % 64 // 4
    return memory[skip : skip + size]
