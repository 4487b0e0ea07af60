"""A vector value type for compiled code, with arithmetic that works lane by lane.

A vector may have any power of two of lanes: LLVM splits it over the target's registers, so one
source serves AVX-512, AVX2 and NEON. A scalar operand takes the vector's lane type and fills
every lane, so `float32 vector * 2.0` stays float32. Comparisons give masks.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import models, register_model

from fastcls.runtime.compiler.jit import Lowering, call_llvm, define, primitive
from fastcls.runtime.compiler.target import PANEL_BYTES

Lanes = Any  # annotates a vector value, which exists only in compiled code


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def vector_type(dtype: Any, lanes: Any = None) -> Vector:
    """As many lanes as `lanes`, a constant or a vector, says; by default a panel's."""
    if isinstance(lanes, Vector):
        return Vector(dtype, lanes.lanes)
    return Vector(
        dtype, PANEL_BYTES * 8 // dtype.bitwidth if lanes is None else lanes.literal_value
    )


def suffix(value_type: Any) -> str:
    """How the name of an overloaded LLVM intrinsic spells this type."""
    if isinstance(value_type, ir.VectorType):
        return f"v{value_type.count}{value_type.element.intrinsic_name}"
    return value_type.intrinsic_name


def shuffle(builder: Any, x: Any, y: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(x, y, ir.VectorType(ir.IntType(32), len(picks))(picks))


def spread(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """`value` as a `target`; a scalar fills every lane."""
    if not isinstance(target, Vector):
        return context.cast(builder, value, source, target)
    if isinstance(source, Vector):
        return value
    lane = context.cast(builder, value, source, target.dtype)
    single = builder.insert_element(ir.VectorType(lane.type, 1)(None), lane, ir.IntType(32)(0))
    return shuffle(builder, single, single, [0] * target.lanes)


def _lanewise(operands: Any, instruction: Callable[..., Any], mask: bool = False) -> Any:
    """The lowering of instruction(builder, is_float, *values) on operands made alike."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    scalars = [types.unliteral(operand) for operand in operands if operand not in vectors]
    if len(vectors) > 1 or not all(isinstance(scalar, types.Number) for scalar in scalars):
        return None
    common = vectors.pop() if vectors else max(scalars, key=_rank)
    is_float = isinstance(getattr(common, "dtype", common), types.Float)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        alike = [
            spread(context, builder, *pair, common) for pair in zip(values, operands, strict=True)
        ]
        return instruction(builder, is_float, *alike)

    return Vector(types.boolean, common.lanes) if mask else common, emit


def _rank(scalar: Any) -> tuple[bool, int]:
    return isinstance(scalar, types.Float), scalar.bitwidth


def _operator(function: Any, instruction: Callable[..., Any], mask: bool = False) -> None:
    def resolve(*operands: Any) -> Lowering | None:
        is_ours = any(isinstance(operand, Vector) for operand in operands)
        return _lanewise(operands, instruction, mask) if is_ours else None

    define(function, resolve, [Vector], [Vector, types.Any], [types.Number, Vector])


def by_type(for_floats: str, for_integers: str) -> Callable[..., Any]:
    return lambda builder, is_float, *values: getattr(
        builder, for_floats if is_float else for_integers
    )(*values)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, is_float, x, y: (
        builder.fcmp_ordered if is_float else builder.icmp_signed
    )(symbol, x, y)


def _function(name: str) -> Callable[..., Any]:
    return lambda builder, _, x, *rest: call_llvm(
        builder, f"llvm.{name}.{suffix(x.type)}", x.type, x, *rest
    )


def pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, is_float, x, y: builder.select(
        _comparison(symbol)(builder, is_float, x, y), x, y
    )


for _name, _for_floats, _for_integers in [
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", ""),
    ("and", "", "and_"),
    ("or", "", "or_"),
    ("xor", "", "xor"),
    ("lshift", "", "shl"),
    ("rshift", "", "ashr"),
]:
    for _form in f"__{_name}__", f"__i{_name}__":
        _operator(getattr(operator, _form), by_type(_for_floats, _for_integers))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _operator(getattr(operator, _name), _comparison(_symbol), mask=True)
_operator(operator.neg, by_type("fneg", "neg"))
_operator(abs, _function("fabs"))


@primitive
def minimum(x: Any, y: Any) -> Lowering:
    """The lesser of vectors or scalars; `y` if either is NaN."""
    return _lanewise((x, y), pick("<"))


@primitive
def maximum(x: Any, y: Any) -> Lowering:
    """The greater of vectors or scalars; `y` if either is NaN."""
    return _lanewise((x, y), pick(">"))


@primitive
def fma(x: Any, y: Any, z: Any) -> Lowering:
    """x * y + z, rounded once where the CPU can."""
    return _lanewise((x, y, z), _function("fmuladd"))


@primitive
def sqrt(x: Any) -> Lowering:
    return _lanewise((x,), _function("sqrt"))


@primitive
def rint(x: Any) -> Lowering:
    return _lanewise((x,), _function("rint"))


@primitive
def copysign(size: Any, sign: Any) -> Lowering:
    return _lanewise((size, sign), _function("copysign"))


@primitive
def where(mask: Any, x: Any, y: Any) -> Lowering:
    result, emit = _lanewise((x, y), lambda builder, _, *pair: pair)
    return result, lambda context, builder, chosen, *values: builder.select(
        chosen, *emit(context, builder, *values)
    )


@primitive
def fill(like: Any, scalar: Any, lanes: Any = None) -> Lowering:
    """`scalar` in every lane of a vector like `like`: a vector, an array or a NumPy scalar type."""
    result = like if isinstance(like, Vector) else vector_type(like.dtype, lanes)
    return result, lambda context, builder, _, value, *__: spread(
        context, builder, value, scalar, result
    )


@primitive
def convert(x: Any, like: Any) -> Lowering:
    """`x` with the lane type of `like`. Floats become integers by dropping the fraction."""
    source, target = x.dtype, like.dtype
    result = Vector(target, x.lanes)
    grows = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        name = ("fpext" if grows else "fptrunc") if isinstance(target, types.Float) else "fptosi"
    else:
        name = "sitofp" if isinstance(target, types.Float) else "sext" if grows else "trunc"
    return result, lambda context, builder, value, _: getattr(builder, name)(
        value, context.get_value_type(result)
    )


@primitive
def reinterpret(x: Any) -> Lowering:
    """The same bits as integers if they were floats, and as floats if they were integers."""
    kind = "int" if isinstance(x.dtype, types.Float) else "float"
    result = Vector(getattr(types, f"{kind}{x.dtype.bitwidth}"), x.lanes)
    return result, lambda context, builder, value: builder.bitcast(
        value, context.get_value_type(result)
    )


@primitive
def pack_bytes(x: Any) -> Lowering:
    """The low bytes of integer lanes, four to an int32 lane."""
    result = Vector(types.int32, x.lanes // 4)
    return result, lambda context, builder, value: builder.bitcast(
        builder.trunc(value, ir.VectorType(ir.IntType(8), x.lanes)), context.get_value_type(result)
    )


@primitive
def by_precision(x: Any, single: Any, double: Any) -> Lowering:
    """`single` if the vector or array `x` holds 32-bit values, else `double`, at compile time."""
    choice = int(x.dtype.bitwidth == 64)
    return (single, double)[choice], lambda context, builder, _, *values: values[choice]
