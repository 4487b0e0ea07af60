"""Meeting a user's compiled code.

Their @njit function of two rows is called through its address, so one cached kernel serves all.
"""

import functools
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.extending import is_jitted

from fastcls.runtime.compiler.jit import Lowering, call_llvm, primitive

_POINTER = types.CPointer(types.float64)


@functools.cache  # which also keeps the code alive
def _wrapper(function: Any) -> Any:
    def call(first: Any, second: Any, size: int) -> float:
        try:
            return float(function(numba.carray(first, size), numba.carray(second, size)))
        except Exception:
            return np.nan

    try:
        return numba.cfunc(types.float64(_POINTER, _POINTER, types.intp))(call)
    except errors.TypingError:
        return None


def pair_address(function: Any) -> int:
    """0 unless it is a jitted function from two float64 vectors to a number."""
    wrapper = _wrapper(function) if is_jitted(function) else None
    return 0 if wrapper is None else wrapper.address


@primitive
def call_pair(address: Any, first: Any, second: Any) -> Lowering:
    """Its value for two contiguous float64 rows of one length; NaN if it raises."""
    assert first.dtype == second.dtype == types.float64 and first.layout == second.layout == "C"

    def emit(context: Any, builder: Any, target: Any, *rows: Any) -> Any:
        x, y = (
            context.make_array(kind)(context, builder, row)
            for kind, row in zip((first, second), rows, strict=True)
        )
        signature = ir.FunctionType(ir.DoubleType(), [x.data.type, y.data.type, cgutils.intp_t])
        return builder.call(
            builder.inttoptr(target, signature.as_pointer()), [x.data, y.data, x.nitems]
        )

    return types.float64, emit


@primitive
def can_raise() -> Lowering:
    """Whether Python runs on this thread. On a helper thread of `prange`, an error would vanish."""

    def emit(context: Any, builder: Any) -> Any:
        state = call_llvm(builder, "PyGILState_GetThisThreadState", cgutils.voidptr_t)
        return cgutils.is_not_null(builder, state)

    return types.boolean, emit
