"""The helper threads, which a caller offers a loop to run beside its own.

`prange` ends in a barrier, which waits for every thread to be scheduled: milliseconds whenever
another program, or an idle BLAS thread, holds a core. Here a caller waits only for the helpers that
have joined its job, and whoever waits yields its core. Unlike Numba's threading layers, the
helpers also survive a fork, as a child starts its own.

A job is posted once, on a ticket that all helpers watch, and sleeping helpers wake each other. So
the caller's own cost does not grow with their number.
"""

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from llvmlite import ir
from numba.core import cgutils, types

from fastcls.runtime.compiler.jit import Lowering, call_llvm, entry_point, inline, primitive
from fastcls.runtime.compiler.target import TRIPLE
from fastcls.runtime.parallel.clock import clock

Result = TypeVar("Result")
WORD = ir.IntType(cgutils.intp_t.width)

# The pool's state, as byte offsets. What different threads write lies on different lines.
_LINE = 128
_SHARE = 0  # the address of `_share`
_TICKET, _LOOP, _JOB = range(_LINE, _LINE + 24, 8)
_N_JOINED, _MAILBOXES = 2 * _LINE, 3 * _LINE
_IS_ASLEEP, _WAKE_LOCK, _THREAD = range(0, 24, 8)  # within a thread's mailbox
_INVITED = 2**16 - 1  # a ticket's low bits count the threads that may join; the others, the jobs
_FAN_OUT = 4  # the helpers that each thread wakes
_PAUSES, _PATIENCE = 128, 2**16  # between yields; and before sleep, a millisecond or two
_GRACE = 2**13  # before the caller's first yield
_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


class PoolHandle(NamedTuple):
    """Threads lent to compiled code, and the time at which it should return to Python."""

    address: int  # 0 to work alone
    size: int
    deadline: int

    @inline
    def is_due(self) -> bool:
        return clock() > self.deadline


SERIAL = PoolHandle(0, 1, 0)


def emit_call(builder: Any, address: Any, *words: Any) -> None:
    function = ir.FunctionType(ir.VoidType(), [WORD] * len(words))
    builder.call(builder.inttoptr(address, function.as_pointer()), words)


def emit_share(builder: Any, pool: Any, loop: Any, job: Any, n_threads: Any) -> None:
    """Run loop(job, thread) on the caller, and on those of the helpers that come in time."""
    share = builder.load(builder.inttoptr(builder.add(pool, WORD(_SHARE)), WORD.as_pointer()))
    emit_call(builder, share, pool, loop, job, n_threads)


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
        builder.inttoptr(address, WORD.as_pointer()), "seq_cst", 8
    )


def _update(operation: str) -> Callable[..., int]:
    """An atomic change of a word, which returns its value before."""
    return primitive(
        lambda *_: (
            types.intp,
            lambda context, builder, address, word: builder.atomic_rmw(
                operation, builder.inttoptr(address, WORD.as_pointer()), word, "seq_cst"
            ),
        )
    )


_swap, _add = _update("xchg"), _update("add")


@primitive
def _pause() -> Lowering:
    def emit(context: Any, builder: Any) -> None:
        if TRIPLE.startswith("x86"):
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())
        else:
            call_llvm(builder, "llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))

    return types.none, emit if TRIPLE.startswith(("x86", "aarch64", "arm64")) else lambda *_: None


@inline
def _idle(count: int) -> None:
    _pause()
    if count % _PAUSES == _PAUSES - 1:
        _call_named(_YIELD)


@inline
def _wake_next(pool: int, thread: int, n_threads: int) -> None:
    for other in range(_FAN_OUT * thread + 1, min(_FAN_OUT * (thread + 1) + 1, n_threads)):
        mailbox = pool + _MAILBOXES + other * _LINE
        if _read(mailbox + _IS_ASLEEP) and _swap(mailbox + _IS_ASLEEP, 0):
            _call_named("PyThread_release_lock", _read(mailbox + _WAKE_LOCK))


def _help(mailbox: int) -> None:
    thread = _read(mailbox + _THREAD)
    pool = mailbox - _MAILBOXES - thread * _LINE
    served = waited = 0
    while True:
        ticket = _read(pool + _TICKET)
        if ticket != served and thread < ticket & _INVITED:
            _wake_next(pool, thread, ticket & _INVITED)
            _add(pool + _N_JOINED, 1)
            if _read(pool + _TICKET) == ticket:  # else the caller may have left
                _call(_read(pool + _LOOP), _read(pool + _JOB), thread)
            _add(pool + _N_JOINED, -1)
            served, waited = ticket, 0
        elif waited < _PATIENCE:
            _idle(waited)
            waited += 1
        else:
            _swap(mailbox + _IS_ASLEEP, 1)
            # A job that was posted just now may have found this thread awake.
            if _read(pool + _TICKET) == ticket or not _swap(mailbox + _IS_ASLEEP, 0):
                _call_named("PyThread_acquire_lock", _read(mailbox + _WAKE_LOCK), 1)
                waited = 0


def _share(pool: int, loop: int, job: int, n_threads: int) -> None:
    closed = (_read(pool + _TICKET) | _INVITED) + 1
    _swap(pool + _LOOP, loop)
    _swap(pool + _JOB, job)
    _swap(pool + _TICKET, closed + n_threads)
    _wake_next(pool, 0, n_threads)
    _call(loop, job, 0)
    _swap(pool + _TICKET, closed)
    waited = 0
    while _read(pool + _N_JOINED):
        _idle(max(0, waited - _GRACE))  # a yield could cost the caller a whole time slice
        waited += 1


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
    """A pool, which is never freed. Should a helper fail to start, the others do its share."""
    share, run = _compiled(_share)[1], _compiled(_help)[1]
    pool = _python("PyMem_RawCalloc", 1, _MAILBOXES + (n_threads + 1) * _LINE) + _LINE & -_LINE
    ctypes.c_ssize_t.from_address(pool + _SHARE).value = share
    for thread in range(1, n_threads):
        mailbox = pool + _MAILBOXES + thread * _LINE
        lock = _python("PyThread_allocate_lock")
        _python("PyThread_acquire_lock", lock, 1)
        ctypes.c_ssize_t.from_address(mailbox + _WAKE_LOCK).value = lock
        ctypes.c_ssize_t.from_address(mailbox + _THREAD).value = thread
        _python("PyThread_start_new_thread", run, mailbox)
    return pool


_in_use = threading.Lock()


def _forget_helpers() -> None:
    global _in_use
    _in_use = threading.Lock()
    start_helpers.cache_clear()


if os.name == "posix":
    os.register_at_fork(after_in_child=_forget_helpers)


def with_pool(size: int, most: int, call: Callable[[int, int], Result]) -> Result:
    """call(address, size), with `size` of the process's `most` threads. Others then work alone."""
    if size <= 1 or not _in_use.acquire(blocking=False):
        return call(0, 1)
    try:
        return call(start_helpers(most), size)
    finally:
        _in_use.release()
