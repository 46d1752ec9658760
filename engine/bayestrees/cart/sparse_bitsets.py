"""Sparse bitsets, which omit their empty tiles.

One consists of `tiles`, uint64 of shape (words,), with the stored tiles first; `indices`, uint32 of shape
(words / TILE_WORDS,), with each stored tile's index in the dense bitset; and `length`, the number stored.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from bayestrees.jit.simd import (
    INT32,
    INT64,
    TILE_ROWS,
    WORD_BITS,
    broadcast_scalar,
    cast_to_vectors,
    intrinsic,
    sum_lanes,
)

TILE_WORDS = TILE_ROWS // WORD_BITS
_TILE_VECTOR, _TILE_INTEGER = ir.VectorType(INT64, TILE_WORDS), ir.IntType(TILE_ROWS)


def _get_tile_pointers(context: Any, builder: Any, signature: Any, arguments: Any, first: int) -> list[Any]:
    """Emit pointers to the tiles in `arguments[first]` and to their indices in the next argument."""
    pairs = zip((first, first + 1), (_TILE_VECTOR, INT32), strict=True)
    return [cast_to_vectors(context, builder, signature.args[i], arguments[i], dtype) for i, dtype in pairs]


def _load_tile(context: Any, builder: Any, signature: Any, arguments: Any, i: Any) -> tuple[Any, Any, Any]:
    """Emit the dense index of stored tile `i`, its rows, and those of its rows that go left."""
    pointers = _get_tile_pointers(context, builder, signature, arguments, 0)
    rows, index = (builder.load(builder.gep(pointer, [i]), align=4) for pointer in pointers)
    left_mask = cast_to_vectors(context, builder, signature.args[3], arguments[3], _TILE_VECTOR)
    rule_tile = builder.load(builder.gep(left_mask, [builder.zext(index, INT64)]), align=4)
    return index, rows, builder.and_(rows, rule_tile)


@intrinsic
def count_sparse_left(_: Any, tiles: Any, indices: Any, length: Any, left_mask: Any, boundary: Any) -> Any:
    """Count the rows of a sparse bitset that are in the dense `left_mask`, uint64 of shape (words,).

    Return the count in tiles whose index is below `boundary`, and the count in the other tiles.
    """

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(_TILE_VECTOR, [_TILE_VECTOR])
        popcounts = builder.module.declare_intrinsic("llvm.ctpop.v4i64", fnty=function_type)
        # Each lane holds the first count in its upper 32 bits, and the second in its lower 32.
        totals = cgutils.alloca_once_value(builder, _TILE_VECTOR(None))
        with cgutils.for_range(builder, arguments[2]) as loop:
            index, _, left_rows = _load_tile(context, builder, signature, arguments, loop.index)
            is_before = builder.icmp_unsigned("<", builder.zext(index, INT64), arguments[4])
            shift = broadcast_scalar(builder, builder.select(is_before, INT64(32), INT64(0)), _TILE_VECTOR)
            counts = builder.shl(builder.call(popcounts, [left_rows]), shift)
            builder.store(builder.add(builder.load(totals), counts), totals)
        packed = sum_lanes(builder, builder.load(totals))
        halves = builder.lshr(packed, INT64(32)), builder.and_(packed, INT64(2**32 - 1))
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.int64, 2)(tiles, indices, types.int64, left_mask, types.int64), emit_ir


@intrinsic
def partition_sparse(
    _: Any,
    tiles: Any,
    indices: Any,
    length: Any,
    left_mask: Any,
    left: Any,
    left_indices: Any,
    right: Any,
    right_indices: Any,
) -> Any:
    """Partition a sparse bitset by the dense `left_mask`, uint64 (words,), and return the two lengths.

    Rows in the mask go to the sparse bitset `left`, `left_indices`, and others to `right`, `right_indices`.
    """

    def emit_ir(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sides = [_get_tile_pointers(context, builder, signature, arguments, first) for first in (4, 6)]
        lengths = [cgutils.alloca_once_value(builder, INT64(0)) for _ in sides]
        with cgutils.for_range(builder, arguments[2]) as loop:
            index, rows, left_rows = _load_tile(context, builder, signature, arguments, loop.index)
            for tile, side, length in zip(
                (left_rows, builder.xor(rows, left_rows)), sides, lengths, strict=True
            ):
                end = builder.load(length)
                for value, array in zip((tile, index), side, strict=True):
                    builder.store(value, builder.gep(array, [end]), align=4)
                nonempty = builder.icmp_unsigned("!=", builder.bitcast(tile, _TILE_INTEGER), _TILE_INTEGER(0))
                builder.store(builder.add(end, builder.zext(nonempty, INT64)), length)
        return context.make_tuple(builder, signature.return_type, list(map(builder.load, lengths)))

    argument_types = tiles, indices, types.int64, left_mask, left, left_indices, right, right_indices
    return types.UniTuple(types.int64, 2)(*argument_types), emit_ir
