"""Operations that the compiler does not auto-vectorize, written as portable LLVM vector code.

A bitset is a uint64 array made of tiles of 16 lanes by 16 bits, and row 16 * b + k of a tile is bit b of
lane k. One shift of a tile thus gives the mask for 16 adjacent values. A strip is 32 adjacent rows.
"""

import math
from collections.abc import Callable
from functools import reduce
from itertools import cycle
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic

from bayestrees.types import Array

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic

WORD_BITS, LANE_COUNT, STRIP_ROWS = 64, 16, 32
TILE_ROWS = LANE_COUNT * LANE_COUNT
_CACHE_LINE_BYTES = 64
_ACCUMULATOR_COUNT = 4  # independent partial sums, so that no addition waits for the previous one
INT16, INT32, INT64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_LANE_VECTOR, _STRIP_VECTOR = ir.VectorType(INT16, LANE_COUNT), ir.VectorType(INT16, STRIP_ROWS)


def allocate_aligned(shape: tuple[int, ...], dtype: type) -> Array:
    """Return zeros of `shape` and `dtype`, aligned to a cache line so that no vector straddles two lines."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(shape)


def cast_to_vectors(
    context: Any, builder: Any, array_type: Any, array: Any, dtype: Any = _LANE_VECTOR
) -> Any:
    """Emit a cast of the data of `array`, whose numba type is `array_type`, to a pointer to LLVM `dtype`."""
    return builder.bitcast(context.make_array(array_type)(context, builder, array).data, dtype.as_pointer())


def broadcast_scalar(builder: Any, value: Any, dtype: Any = _LANE_VECTOR) -> Any:
    """Emit a vector of LLVM type `dtype` with the integer `value`, truncated, in every lane."""
    vector = builder.insert_element(ir.Constant(dtype, None), builder.trunc(value, dtype.element), INT32(0))
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(INT32, dtype.count), None))


def sum_lanes(builder: Any, vector: Any) -> Any:
    """Emit the int64 sum of the lanes of the integer `vector`."""
    lane_count = vector.type.count
    wide, name = ir.VectorType(INT64, lane_count), f"llvm.vector.reduce.add.v{lane_count}i64"
    add = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(INT64, [wide]))
    return builder.call(add, [vector if vector.type == wide else builder.sext(vector, wide)])


def _iter_strips(context: Any, builder: Any, signature: Any, arguments: Any, tile: Any) -> Any:
    """Yield, for each strip of `tile`, the address of its values and its mask bits as lanes of 0 or 1."""
    values = cast_to_vectors(context, builder, signature.args[0], arguments[0], _STRIP_VECTOR)
    tiles = cast_to_vectors(context, builder, signature.args[1], arguments[1])
    bits = builder.load(builder.gep(tiles, [tile]), align=2)
    first_strip = builder.mul(tile, INT64(TILE_ROWS // STRIP_ROWS))
    next_bits = builder.lshr(bits, _LANE_VECTOR([1] * LANE_COUNT))
    strip_bits = builder.shuffle_vector(bits, next_bits, _build_shuffle_mask(range(STRIP_ROWS)))
    for strip in range(TILE_ROWS // STRIP_ROWS):
        shifted = builder.lshr(strip_bits, _STRIP_VECTOR([2 * strip] * STRIP_ROWS))
        address = builder.gep(values, [builder.add(first_strip, INT64(strip))])
        yield address, builder.and_(shifted, _STRIP_VECTOR([1] * STRIP_ROWS))


def _build_shuffle_mask(indices: range) -> Any:
    return ir.VectorType(INT32, len(indices))(list(indices))


@intrinsic
def count_set_bits(_: Any, word: Any) -> Any:
    """Return the number of set bits in the uint64 `word`."""
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


@intrinsic
def sum_masked(_: Any, values: Any, mask: Any, start: Any, stop: Any) -> Any:
    """Sum the int16 `values` (rows,) whose bit is set in the bitset `mask`, over tiles `start`:`stop`.

    The range must span at most 1,024 tiles, or the 32-bit accumulators may overflow.
    """

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, half = ir.VectorType(INT32, STRIP_ROWS), ir.VectorType(INT32, STRIP_ROWS // 2)
        totals = [cgutils.alloca_once_value(builder, half(None)) for _ in range(_ACCUMULATOR_COUNT)]
        with cgutils.for_range(builder, arguments[3], start=arguments[2]) as loop:
            strips = _iter_strips(context, builder, signature, arguments, loop.index)
            for (address, flags), total in zip(strips, cycle(totals)):
                values = builder.load(address, align=2)
                product = builder.mul(builder.sext(values, wide), builder.sext(flags, wide))
                even, odd = (  # multiply, widen and add adjacent lanes: a single instruction
                    builder.shuffle_vector(product, product, _build_shuffle_mask(range(first, STRIP_ROWS, 2)))
                    for first in (0, 1)
                )
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        return sum_lanes(builder, reduce(builder.add, map(builder.load, totals)))

    return types.int64(values, mask, types.int64, types.int64), emit_ir


@intrinsic
def add_masked(_: Any, values: Any, mask: Any, tile_count: Any, delta: Any) -> Any:
    """Add `delta` to the int16 `values` (rows,) whose bit is set in tiles 0:`tile_count` of `mask`."""

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        deltas = broadcast_scalar(builder, arguments[3], _STRIP_VECTOR)
        with cgutils.for_range(builder, arguments[2]) as loop:
            for address, flags in _iter_strips(context, builder, signature, arguments, loop.index):
                updated = builder.add(builder.load(address, align=2), builder.mul(deltas, flags))
                builder.store(updated, address, align=2)
        return context.get_dummy_value()

    return types.void(values, mask, types.int64, types.int64), emit_ir


@intrinsic
def apply_split(
    _: Any, codes: Any, mask: Any, left: Any, right: Any, values: Any, length: Any, threshold: Any, delta: Any
) -> Any:
    """Partition the rows in `mask` by `codes` <= `threshold`, and add `delta` to the left rows' `values`.

    Args:
        codes: uint8 of shape (rows,), the split feature.
        mask: int8 of shape (rows,), -1 for the rows at the split and 0 for the others.
        left, right: Outputs in the format of `mask`, for the two children.
        values: int16 of shape (rows,), updated in place.
        length: The number of strips, rows / `STRIP_ROWS`.
    """

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow, wide = ir.VectorType(ir.IntType(8), STRIP_ROWS), ir.VectorType(INT16, STRIP_ROWS)
        dtypes = [narrow] * 4 + [wide]
        arrays = [
            cast_to_vectors(context, builder, signature.args[i], arguments[i], dtypes[i]) for i in range(5)
        ]
        thresholds = broadcast_scalar(builder, arguments[6], narrow)
        deltas = broadcast_scalar(builder, arguments[7], wide)
        with cgutils.for_range(builder, arguments[5]) as loop:
            codes, mask, left, right, values = (builder.gep(array, [loop.index]) for array in arrays)
            goes_left = builder.sext(
                builder.icmp_unsigned("<=", builder.load(codes, align=1), thresholds), narrow
            )
            node_flags = builder.load(mask, align=1)
            flags = builder.and_(node_flags, goes_left)
            builder.store(flags, left, align=1)
            builder.store(builder.xor(node_flags, flags), right, align=1)
            increments = builder.and_(builder.sext(flags, wide), deltas)
            builder.store(builder.add(builder.load(values, align=2), increments), values, align=2)
        return context.get_dummy_value()

    return types.void(codes, mask, left, right, values, types.int64, types.int64, types.int64), emit_ir
