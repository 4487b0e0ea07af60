"""The helper threads, which a caller offers a loop to run beside its own.

`prange` ends in a barrier, which waits for every thread to be scheduled: milliseconds whenever
another program, or an idle BLAS thread, holds a core. Here a caller takes back the offers that no
helper has accepted, and whoever waits yields its core. Unlike Numba's threading layers, the
helpers also survive a fork, as a child starts its own.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.np.ufunc import parallel

from fastcls.runtime.compiler.jit import Lowering, entry_point, inline, primitive
from fastcls.runtime.compiler.target import TRIPLE
from fastcls.runtime.simd.vectors import call_llvm

WORD = ir.IntType(cgutils.intp_t.width)

# The board has a desk for each thread, at these byte offsets. The caller's holds only `_share`.
_DESK = 128
_STATE, _LOOP, _JOB, _THREAD, _BELL = range(0, 40, 8)
_IDLE, _OFFERED, _WORKING, _ASLEEP = range(4)
_PAUSES, _PATIENCE = 128, 2**16  # between yields; and before sleep, a millisecond or two
_GRACE = 2**13  # before the caller's first yield
_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


class PoolHandle(NamedTuple):
    """Threads lent to compiled code. With no board it works alone."""

    board: int
    size: int


SERIAL = PoolHandle(0, 1)


def emit_call(builder: Any, address: Any, *words: Any) -> None:
    function = ir.FunctionType(ir.VoidType(), [WORD] * len(words))
    builder.call(builder.inttoptr(address, function.as_pointer()), words)


def emit_share(builder: Any, board: Any, loop: Any, job: Any, n_threads: Any) -> None:
    """Run loop(job, thread) on the caller, and on those of the helpers that come in time."""
    share = builder.load(builder.inttoptr(board, WORD.as_pointer()))
    emit_call(builder, share, board, loop, job, n_threads)


@primitive
def _call(*_: Any) -> Lowering:
    return types.none, lambda context, builder, *words: emit_call(builder, *words)


@primitive
def _call_named(name: Any, *_: Any) -> Lowering:
    """A function of the C library or of Python's that needs no GIL."""
    return types.none, lambda context, builder, _, *values: call_llvm(
        builder, name.literal_value, ir.VoidType(), *values
    )


@primitive
def _read(_: Any) -> Lowering:
    return types.intp, lambda context, builder, address: builder.load_atomic(
        builder.inttoptr(address, WORD.as_pointer()), "acquire", 8
    )


@primitive
def _swap(*_: Any) -> Lowering:
    return types.intp, lambda context, builder, address, word: builder.atomic_rmw(
        "xchg", builder.inttoptr(address, WORD.as_pointer()), word, "acq_rel"
    )


@primitive
def _change(*_: Any) -> Lowering:
    """Replace a word if it is as expected, and say whether it was."""

    def emit(context: Any, builder: Any, address: Any, expected: Any, word: Any) -> Any:
        pointer = builder.inttoptr(address, WORD.as_pointer())
        return builder.extract_value(builder.cmpxchg(pointer, expected, word, "seq_cst"), 1)

    return types.boolean, emit


@primitive
def _pause() -> Lowering:
    def emit(context: Any, builder: Any) -> None:
        if TRIPLE.startswith("x86"):
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())
        else:
            call_llvm(builder, "llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))

    return types.none, emit if TRIPLE.startswith(("x86", "aarch64", "arm64")) else lambda *_: None


@inline
def _ends_in_time(desk: int, state: int, patience: int) -> bool:
    """Wait for the state to end, for at most `patience` pauses unless that is negative."""
    while _read(desk + _STATE) == state and patience:
        patience -= 1
        _pause()
        if patience % _PAUSES == 1:
            _call_named(_YIELD)
    return patience != 0


def _help(desk: int) -> None:
    while True:
        if not _ends_in_time(desk, _IDLE, _PATIENCE) and _change(desk + _STATE, _IDLE, _ASLEEP):
            _call_named("PyThread_acquire_lock", _read(desk + _BELL), 1)
        if _change(desk + _STATE, _OFFERED, _WORKING):
            _call(_read(desk + _LOOP), _read(desk + _JOB), _read(desk + _THREAD))
            _swap(desk + _STATE, _IDLE)


def _share(board: int, loop: int, job: int, n_threads: int) -> None:
    desks = range(board + _DESK, board + n_threads * _DESK, _DESK)
    for desk in desks:
        _swap(desk + _LOOP, loop)
        _swap(desk + _JOB, job)
        if _swap(desk + _STATE, _OFFERED) == _ASLEEP:
            _call_named("PyThread_release_lock", _read(desk + _BELL))
    _call(loop, job, 0)
    for desk in desks:
        if not _change(desk + _STATE, _OFFERED, _IDLE):
            for _ in range(_GRACE):  # a yield could cost the caller a whole time slice
                if _read(desk + _STATE) != _WORKING:
                    break
                _pause()
            _ends_in_time(desk, _WORKING, -1)


@functools.cache
def _compiled(function: Callable[..., None]) -> tuple[Any, int]:
    """The compiled function, kept alive, and the address of its C entry."""
    dispatcher = entry_point(function)
    dispatcher.compile((types.intp,) * function.__code__.co_argcount)
    (result,) = dispatcher.overloads.values()
    return dispatcher, result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)


def _python(name: str, *words: int) -> int:
    """Call the portable C API of Python, whose threads stay native even under gevent."""
    signature = ctypes.PYFUNCTYPE(*[ctypes.c_ssize_t] * (1 + len(words)))
    return signature((name, ctypes.pythonapi))(*words)


@functools.cache
def start_helpers(n_threads: int) -> int:
    """A board, which is never freed. Should a helper fail to start, the others do its share."""
    share, run = _compiled(_share)[1], _compiled(_help)[1]
    board = _python("PyMem_RawCalloc", n_threads + 1, _DESK) + _DESK & -_DESK
    ctypes.c_ssize_t.from_address(board).value = share
    for thread, desk in enumerate(range(board + _DESK, board + n_threads * _DESK, _DESK), 1):
        _python("PyThread_acquire_lock", bell := _python("PyThread_allocate_lock"), 1)
        ctypes.c_ssize_t.from_address(desk + _BELL).value = bell
        ctypes.c_ssize_t.from_address(desk + _THREAD).value = thread
        _python("PyThread_start_new_thread", run, desk)
    return board


_in_use = threading.Lock()


def _forget_helpers() -> None:
    global _in_use
    _in_use = threading.Lock()
    start_helpers.cache_clear()


if os.name == "posix":
    os.register_at_fork(after_in_child=_forget_helpers)


def numbas_limit() -> int:
    """What `numba.set_num_threads` allows. Asking too early would start Numba's own threads."""
    return numba.get_num_threads() if parallel._is_initialized else numba.config.NUMBA_NUM_THREADS


def with_crew(size: int, most: int, call: Callable[[PoolHandle], int]) -> int:
    """Lend up to `size` of the process's `most` threads. While they are out, others work alone."""
    if size <= 1 or not _in_use.acquire(blocking=False):
        return call(SERIAL)
    try:
        return call(PoolHandle(start_helpers(most), size))
    finally:
        _in_use.release()
