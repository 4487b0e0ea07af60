"""Dot products of the bytes or words inside int32 lanes: one instruction with VNNI."""

from typing import Any

from llvmlite import ir

from fastcls.runtime.compiler.jit import Lowering, call_llvm, primitive
from fastcls.runtime.compiler.target import HAS_BYTE_DOT, VECTOR_BYTES
from fastcls.runtime.simd.vectors import shuffle, spread


def _integer_dot(total: Any, y: Any, width: int, instruction: str) -> Lowering:
    """Add to each int32 lane the dot product of the `width`-bit parts of two int32 values."""
    parts, step = 32 // width, VECTOR_BYTES // 4

    def register(builder: Any, totals: Any, *factors: Any) -> Any:
        narrow = [
            builder.bitcast(f, ir.VectorType(ir.IntType(width), step * parts)) for f in factors
        ]
        if HAS_BYTE_DOT:
            name = f"llvm.x86.avx512.{instruction}.{VECTOR_BYTES * 8}"
            return call_llvm(builder, name, totals.type, totals, narrow[1], narrow[0])
        wide = ir.VectorType(ir.IntType(32), step * parts)
        widen = builder.zext if width == 8 else builder.sext
        products = builder.mul(builder.sext(narrow[0], wide), widen(narrow[1], wide))
        while (count := products.type.count) > step:
            pairs = (shuffle(builder, products, products, range(i, count, 2)) for i in (0, 1))
            products = builder.add(*pairs)
        return builder.add(totals, products)

    def emit(context: Any, builder: Any, totals: Any, x: Any, factor: Any) -> Any:
        operands = totals, x, spread(context, builder, factor, y, total)
        pieces = [
            register(builder, *(shuffle(builder, v, v, range(at, at + step)) for v in operands))
            for at in range(0, total.lanes, step)
        ]
        while len(pieces) > 1:
            both = range(2 * pieces[0].type.count)
            pieces = [
                shuffle(builder, a, b, both) for a, b in zip(pieces[::2], pieces[1::2], strict=True)
            ]
        return pieces[0]

    return total, emit


@primitive
def add_byte_dot(total: Any, x: Any, y: Any) -> Lowering:
    """total + the dot product of each lane's four signed bytes of `x` and unsigned bytes of `y`."""
    return _integer_dot(total, y, 8, "vpdpbusd")


@primitive
def add_word_dot(total: Any, x: Any, y: Any) -> Lowering:
    """total + the dot product of each lane's two signed 16-bit words of `x` and of `y`."""
    return _integer_dot(total, y, 16, "vpdpwssd")
