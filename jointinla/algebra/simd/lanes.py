"""A numba type that holds `WIDTH` floats, so that scalar-looking code solves `WIDTH` problems in SIMD registers.

Loop vectorisation cannot do this: the loops of a small Cholesky factorisation are only a few steps long.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from jointinla.algebra.arrays import Array

WIDTH = 32
_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)
_FRACTION_BITS, _BIAS = 52, 1023


def allocate(*shape: int) -> Array:
    """Room for an array of lanes, aligned as vector loads require."""
    size = math.prod(shape) * WIDTH
    room = np.empty(size + WIDTH)
    skip = -room.ctypes.data // 8 % WIDTH
    return room[skip : skip + size].reshape(*shape, WIDTH)


def pack(batch: Array, below: float | None = None) -> Array:
    """Cut the columns into sets of `WIDTH`, each with a vector of lanes for every row. The last column fills up.

    With `below`, there is one more row, which holds that number.
    """
    (rows, points), (full, rest) = batch.shape, divmod(batch.shape[1], WIDTH)
    packed = allocate(full + bool(rest), rows + (below is not None))
    packed[:full, :rows] = batch[:, : points - rest].reshape(rows, full, WIDTH).swapaxes(0, 1)
    if rest:
        packed[-1, :rows, :rest], packed[-1, :rows, rest:] = batch[:, -rest:], batch[:, -1:]
    packed[:, rows:] = below or 0.0
    return packed


def unpack(packed: Array, points: int) -> Array:
    batches, rows, width = packed.shape
    return packed.swapaxes(0, 1).reshape(rows, batches * width)[:, :points]


class LanesType(types.Type):
    pass


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_end_type: Any) -> None:
        super().__init__(manager, front_end_type, _FLOATS)


_LANES = LanesType("Lanes")


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """View an array from `allocate` as a flat run of lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(context.make_array(array)(context, builder, args[0]).data, _FLOATS.as_pointer())

    return types.CPointer(_LANES)(array), emit


@intrinsic
def onward(typing: Any, run: Any, skipped: Any) -> Any:
    """The run of lanes that starts further on."""
    return run(run, types.int64), lambda context, builder, signature, args: builder.gep(args[0], [args[1]])


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """The same float in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _LANES(types.float64), emit


def alike(cells: Any, number: float) -> Any:
    """In a kernel: a number of the same kind as the cells, which are an array of floats or a run of lanes."""


@overload(alike, inline="always")
def _alike_for(cells, number):  # type: ignore[no-untyped-def]  # numba wants the signatures of both functions equal
    return (lambda cells, number: number) if isinstance(cells, types.Array) else (lambda cells, number: spread(number))


def _unary(emit: Callable[[Any, Any], Any]) -> Any:
    def typer(typing: Any, x: Any) -> Any:
        return _LANES(_LANES), lambda context, builder, signature, args: emit(builder, *args)

    return intrinsic(typer)


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def typer(typing: Any, x: Any, y: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda context, builder, signature, args: emit(builder, *args)

    return intrinsic(typer)


@_unary
def sqrt(builder: Any, x: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.sqrt.v{WIDTH}f64"), [x])


@_unary
def mantissa(builder: Any, x: Any) -> Any:
    """The `m` in [1, 2) of a positive `x = m * 2^e`."""
    fraction = builder.and_(builder.bitcast(x, _BITS), _BITS([2**_FRACTION_BITS - 1] * WIDTH))
    return builder.bitcast(builder.or_(fraction, _BITS([_BIAS << _FRACTION_BITS] * WIDTH)), _FLOATS)


@_unary
def exponent(builder: Any, x: Any) -> Any:
    """The `e` of a positive `x = m * 2^e`."""
    biased = builder.lshr(builder.bitcast(x, _BITS), _BITS([_FRACTION_BITS] * WIDTH))
    narrow = builder.trunc(builder.sub(biased, _BITS([_BIAS] * WIDTH)), ir.VectorType(ir.IntType(32), WIDTH))
    return builder.sitofp(narrow, _FLOATS)


@_unary
def as_exponent(builder: Any, x: Any) -> Any:
    """The power of two whose biased exponent is the last bits of `x`."""
    return builder.bitcast(builder.shl(builder.bitcast(x, _BITS), _BITS([_FRACTION_BITS] * WIDTH)), _FLOATS)


@intrinsic
def if_above(typing: Any, x: Any, floor: Any, yes: Any, no: Any) -> Any:
    """`yes` where `x` exceeds `floor`, and `no` elsewhere, as where `x` is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return _LANES(_LANES, _LANES, _LANES, _LANES), emit


@intrinsic
def any_above(typing: Any, x: Any, floor: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(_LANES, _LANES), emit


def _define(instruction: str, *operators: Any) -> None:
    operation = _binary(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=("contract",)))

    def choose(x, y):  # type: ignore[no-untyped-def]  # numba wants the signatures of both functions equal
        return (lambda x, y: operation(x, y)) if x == y == _LANES else None

    for each in operators:
        overload(each)(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv)
