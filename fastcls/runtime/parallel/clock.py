"""A clock for compiled code, which times its tasks and notices when Python's turn is due."""

import os
import time
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from fastcls.runtime.compiler.jit import Lowering, call_llvm, primitive

_INT, _LONG = ir.IntType(32), ir.IntType(64)


def emit_clock(builder: Any) -> Any:
    slot = cgutils.alloca_once(builder, ir.LiteralStructType([_LONG, _LONG]), zfill=True)
    timespec = builder.bitcast(slot, cgutils.voidptr_t)
    if os.name == "nt":
        call_llvm(builder, "_timespec64_get", _INT, timespec, _INT(1))
    else:
        call_llvm(builder, "clock_gettime", _INT, _INT(time.CLOCK_MONOTONIC), timespec)
    seconds, rest = cgutils.unpack_tuple(builder, builder.load(slot), 2)
    return builder.add(builder.mul(seconds, _LONG(10**9)), rest)


@primitive
def clock() -> Lowering:
    """Nanoseconds since some fixed time."""
    return types.int64, lambda context, builder: emit_clock(builder)
