"""Working across the lanes of a vector: numbering, shuffling and reducing them; masks as bits."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from fastcls.runtime.compiler.jit import Lowering, primitive
from fastcls.runtime.compiler.target import VECTOR_BYTES
from fastcls.runtime.simd.vectors import Vector, by_type, pick, shuffle


@primitive
def lane_count(like: Any) -> Lowering:
    return types.intp, lambda context, builder, _: cgutils.intp_t(like.lanes)


@primitive
def lane_numbers(like: Any) -> Lowering:
    """0, 1, 2, ... in a vector like `like`."""
    return like, lambda context, builder, x: x.type(list(range(like.lanes)))


@primitive
def shift_in(before: Any, x: Any) -> Lowering:
    """`x` moved up a lane, with the last lane of `before` entering first."""
    picks = range(x.lanes - 1, 2 * x.lanes - 1)
    return x, lambda context, builder, *values: shuffle(builder, values[0], values[1], picks)


@primitive
def evens_and_odds(x: Any) -> Lowering:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        halves = [shuffle(builder, value, value, range(first, x.lanes, 2)) for first in (0, 1)]
        return cgutils.pack_array(builder, halves)

    return types.UniTuple(Vector(x.dtype, x.lanes // 2), 2), emit


@primitive
def interleave(x: Any, y: Any) -> Lowering:
    """x[0], y[0], x[1], y[1], ..."""
    picks = [lane // 2 + lane % 2 * x.lanes for lane in range(2 * x.lanes)]
    return Vector(x.dtype, 2 * x.lanes), lambda context, builder, *values: shuffle(
        builder, values[0], values[1], picks
    )


def _halve(builder: Any, x: Any, value: Any, instruction: Callable[..., Any], lanes: int) -> Any:
    """Combine the two halves of `value` until `lanes` are left: the same order on every CPU."""
    while (count := value.type.count) > lanes:
        low, high = (
            shuffle(builder, value, value, range(at, at + count // 2)) for at in (0, count // 2)
        )
        value = instruction(builder, isinstance(x.dtype, types.Float), low, high)
    return value


def _reduction(instruction: Callable[..., Any]) -> Callable[..., Any]:
    def resolve(x: Any) -> Lowering:
        return x.dtype, lambda context, builder, value: builder.extract_element(
            _halve(builder, x, value, instruction, 1), ir.IntType(32)(0)
        )

    return primitive(resolve)


lane_sum = _reduction(by_type("fadd", "add"))

lane_min = _reduction(pick("<"))

lane_max = _reduction(pick(">"))


@primitive
def register_min(x: Any) -> Lowering:
    """One register's worth of lanes that includes the least of `x`: a cheap start for a test."""
    lanes = min(x.lanes, VECTOR_BYTES * 8 // x.dtype.bitwidth)
    return Vector(x.dtype, lanes), lambda context, builder, value: _halve(
        builder, x, value, pick("<"), lanes
    )


@primitive
def bits(mask: Any) -> Lowering:
    """A mask of up to 64 lanes as an integer, lane 0 in the lowest bit."""
    return types.int64, lambda context, builder, value: builder.zext(
        builder.bitcast(value, ir.IntType(mask.lanes)), ir.IntType(64)
    )


@primitive
def lowest_bit(word: Any) -> Lowering:
    """The position of the lowest set bit."""
    return types.int64, lambda context, builder, value: builder.cttz(value, cgutils.false_bit)


@primitive
def count_bits(word: Any) -> Lowering:
    return types.int64, lambda context, builder, value: builder.ctpop(value)
