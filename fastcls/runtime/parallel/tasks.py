"""The three kinds of compiled function that share work between threads.

- `worker`: one task of a job that Python starts.
- `driver`: a solver's own loop, which can pause, and has a `PoolHandle`.
- `parallel_for`: one task of a job that a driver starts.

Each thread runs a loop that claims tasks from a shared counter, so a task is compiled once for
serial and parallel use.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from fastcls.runtime.compiler.jit import Lowering, entry_point, inline, primitive
from fastcls.runtime.compiler.pipeline import translate
from fastcls.runtime.parallel.clock import clock, emit_clock
from fastcls.runtime.parallel.pool import WORD, PoolHandle, emit_call, emit_share
from fastcls.runtime.simd.access import fetch_add
from fastcls.runtime.simd.vectors import minimum

FAILED = -1  # in place of a job's next task
NEXT_PROBLEM, STOP, N_SOLVED, CURRENT = range(4)  # in a driver's queue; CURRENT is for each solver
_LEAST_INPUT = 2**17  # bytes, under which a job's size says nothing of its time


def _claim_loop(context: Any, module: Any, task: Any, job_type: Any, is_timed: bool) -> Any:
    """Emit loop(job, thread), which runs unclaimed tasks until none is left or one has failed.

    A timed one also ends at the job's deadline, and counts the caller's own tasks.
    """
    name = module.get_unique_name("claim_loop")
    loop = ir.Function(module, ir.FunctionType(ir.VoidType(), [WORD, WORD]), name)
    loop.linkage = "internal"
    loop.attributes.add("noinline")
    builder = ir.IRBuilder(loop.append_basic_block())
    job, thread = builder.inttoptr(loop.args[0], job_type.as_pointer()), loop.args[1]
    cursor, stop, deadline, failed, n_own, packed = (
        cgutils.gep_inbounds(builder, job, 0, field) for field in range(6)
    )
    arguments = cgutils.unpack_tuple(builder, builder.load(packed), len(task.signature.args) - 2)
    claim = loop.append_basic_block()
    builder.branch(claim)
    builder.position_at_end(claim)
    number = builder.atomic_rmw("add", cursor, WORD(1), "monotonic")
    last, due = builder.load(stop), builder.load(deadline)
    with builder.if_then(builder.icmp_signed(">=", number, last)):
        builder.ret_void()
    if is_timed:
        with builder.if_then(cgutils.is_null(builder, thread)):
            builder.store(builder.add(builder.load(n_own), WORD(1)), n_own)
    status, _ = context.call_internal_no_propagate(
        builder, task.fndesc, task.signature, [number, thread, *arguments]
    )
    with builder.if_then(status.is_error):
        builder.store(WORD(1), failed)
        builder.ret_void()
    if is_timed:
        with builder.if_then(builder.icmp_signed(">", emit_clock(builder), due)):
            builder.ret_void()
    builder.branch(claim)
    return loop


def _task_runner(function: Callable[..., None], is_timed: bool) -> Callable[..., tuple[int, int]]:
    """A primitive run(pool, n_threads, first, stop, deadline, arguments).

    It returns the next task, or FAILED, and how many the caller ran.
    """

    @primitive
    def run_tasks(*argument_types: Any) -> Lowering:
        compiled = translate(function, (types.intp, types.intp, *argument_types[-1]))

        def emit(context: Any, builder: Any, pool: Any, n_threads: Any, *values: Any) -> Any:
            context.add_linking_libs([compiled.library])
            fields = [*values[:3], WORD(0), WORD(0), values[3]]
            job = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))
            loop = _claim_loop(context, builder.module, compiled, job.type.pointee, is_timed)
            addresses = builder.ptrtoint(loop, WORD), builder.ptrtoint(job, WORD)
            with builder.if_else(builder.icmp_signed(">", n_threads, WORD(1))) as (shared, alone):
                with shared:
                    emit_share(builder, pool, *addresses, n_threads)
                with alone:
                    emit_call(builder, *addresses, WORD(0))
            cursor, failed, n_own = (
                builder.load(cgutils.gep_inbounds(builder, job, 0, field)) for field in (0, 3, 4)
            )
            following = builder.select(cgutils.is_null(builder, failed), cursor, WORD(FAILED))
            return cgutils.pack_array(builder, [following, n_own])

        return types.UniTuple(types.intp, 2), emit

    return run_tasks


def _arrays_in(context: Any, builder: Any, kind: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(kind, types.Array):
        yield kind, context.make_array(kind)(context, builder, value)
    elif isinstance(kind, types.BaseTuple):
        for pair in zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True):
            yield from _arrays_in(context, builder, *pair)


@primitive
def _magnitude(arguments: Any) -> Lowering:
    """The log2 of the product of the arrays' sizes, which grows if any does; 0 for small inputs."""

    def emit(context: Any, builder: Any, value: Any) -> Any:
        logs = n_bytes = WORD(0)
        for kind, array in _arrays_in(context, builder, arguments, value):
            n_bits = builder.sub(WORD(WORD.width), builder.ctlz(array.nitems, cgutils.false_bit))
            logs = builder.add(logs, n_bits)
            if not kind.mutable:
                n_bytes = builder.add(n_bytes, builder.mul(array.nitems, array.itemsize))
        return builder.select(builder.icmp_signed(">", n_bytes, WORD(_LEAST_INPUT)), logs, WORD(0))

    return types.intp, emit


def _name_after(wrapper: Callable[..., Any], function: Callable[..., Any], role: str) -> Any:
    wrapper.__module__, wrapper.__name__ = function.__module__, function.__name__
    wrapper.__qualname__ = f"{function.__name__}_{role}"
    return wrapper


class Worker:
    """Compiled tasks, and what was measured of their last job."""

    def __init__(self, function: Callable[..., None]) -> None:
        run_tasks = _task_runner(function, is_timed=True)

        def launch(
            pool: int, size: int, first: int, stop: int, patience: int, most: int, arguments: Any
        ) -> tuple[int, int, int]:
            """The next task, a task's time, and the magnitude. A job above `most` is not begun."""
            magnitude, started = _magnitude(arguments), clock()
            if magnitude > most:
                return first, 0, magnitude
            following, n_own = run_tasks(pool, size, first, stop, started + patience, arguments)
            return following, (clock() - started) // max(1, n_own), magnitude

        self.name = function.__name__
        self.launch = entry_point(_name_after(launch, function, "tasks"), no_cfunc_wrapper=True)
        self.nanoseconds = self.magnitude = 0


def worker(function: Callable[..., None]) -> Worker:
    """Mark `function(task, thread, *arguments)` as one task of a job, for `Threads.run`.

    `thread` is below `Threads.size` and may select scratch memory. No result may depend on it.
    """
    return Worker(function)


def driver(function: Callable[..., bool]) -> Worker:
    """Mark `function(problem, solver, pool, *arguments)` as a solver, for `Threads.run_driver`.

    It says whether the problem is solved. If `pool.is_due()` after a step, it returns False, and is
    called again with the same `solver`, which may select its memory. Problems that are solved side
    by side have no helpers, and those that have are all solver 0's.
    """
    advance = inline(function)

    def solve(solver: int, _: int, lent: PoolHandle, queue: np.ndarray, arguments: Any) -> None:
        pool = PoolHandle(lent.address, lent.size, clock() + lent.deadline)  # it came as a duration
        while True:
            if queue[CURRENT + solver] < 0:
                problem = fetch_add(queue, NEXT_PROBLEM, np.intp(1))
                if problem >= queue[STOP]:
                    return
                queue[CURRENT + solver] = problem
            if not advance(queue[CURRENT + solver], solver, pool, *arguments):
                return
            queue[CURRENT + solver] = -1
            fetch_add(queue, N_SOLVED, np.intp(1))
            if pool.is_due():
                return

    return Worker(_name_after(solve, function, "solver"))


def parallel_for(function: Callable[..., None]) -> Callable[[PoolHandle, int, tuple], None]:
    """As `worker`, for a driver to call as f(pool, n_tasks, arguments)."""
    run_tasks = _task_runner(function, is_timed=False)

    def share(pool: PoolHandle, n_tasks: int, arguments: tuple) -> None:
        if run_tasks(pool.address, min(pool.size, n_tasks), 0, n_tasks, 0, arguments)[0] == FAILED:
            raise RuntimeError

    return inline(_name_after(share, function, "tasks"))


@inline
def task_range(task: int, per_task: int, stop: int) -> range:
    """A task's items, if each but the last has `per_task` of them."""
    return range(task * per_task, minimum((task + 1) * per_task, stop))


@inline
def even_range(part: int, n_parts: int, stop: int) -> range:
    """A part's items, if all have nearly as many."""
    return range(stop * part // n_parts, stop * (part + 1) // n_parts)
