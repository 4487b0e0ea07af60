"""Running a serial worker's tasks on all cores.

Each thread runs a loop that claims tasks from a shared counter, so a worker is compiled once for
serial and parallel use. Small jobs never start the helpers of `pool`.
"""

import functools
import os
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from numbers import Integral
from typing import Any

import joblib
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from tqdm import tqdm

from fastcls.runtime.compiler.jit import Lowering, entry_point, inline, primitive
from fastcls.runtime.compiler.pipeline import translate
from fastcls.runtime.memory import new_result
from fastcls.runtime.parallel.pool import (
    SERIAL,
    WORD,
    PoolHandle,
    emit_call,
    emit_share,
    numbas_limit,
    with_crew,
)

PARALLEL_NANOSECONDS = 40e3  # below this, waking the other threads costs more than it saves
SLICE_NANOSECONDS = 0.1e9  # how often Python gets control back, to notice Ctrl-C
BATCH_NANOSECONDS = 0.5e9  # how often a progress bar moves


def _claim_loop(context: Any, module: Any, worker: Any, job_type: Any) -> Any:
    """Emit loop(job, thread), which runs unclaimed tasks until none is left or one has failed."""
    name = module.get_unique_name("claim_loop")
    loop = ir.Function(module, ir.FunctionType(ir.VoidType(), [WORD, WORD]), name)
    loop.linkage = "internal"
    loop.attributes.add("noinline")
    builder = ir.IRBuilder(loop.append_basic_block())
    job = builder.inttoptr(loop.args[0], job_type.as_pointer())
    cursor, stop, failed, packed = (cgutils.gep_inbounds(builder, job, 0, i) for i in range(4))
    arguments = cgutils.unpack_tuple(builder, builder.load(packed), len(worker.signature.args) - 2)
    claim = loop.append_basic_block()
    builder.branch(claim)
    builder.position_at_end(claim)
    task = builder.atomic_rmw("add", cursor, WORD(1), "monotonic")
    with builder.if_then(builder.icmp_signed(">=", task, builder.load(stop))):
        builder.ret_void()
    status, _ = context.call_internal_no_propagate(
        builder, worker.fndesc, worker.signature, [task, loop.args[1], *arguments]
    )
    with builder.if_then(status.is_error):
        builder.store(WORD(1), failed)
        builder.ret_void()
    builder.branch(claim)
    return loop


def _task_runner(function: Callable[..., None]) -> Callable[..., int]:
    """A primitive run(board, n_threads, first, stop, arguments), which says if a task failed."""

    @primitive
    def run_tasks(*argument_types: Any) -> Lowering:
        compiled = translate(function, (types.intp, types.intp, *argument_types[-1]))

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            board, n_threads, first, stop, arguments = values
            context.add_linking_libs([compiled.library])
            fields = cgutils.make_anonymous_struct(builder, [first, stop, WORD(0), arguments])
            job = cgutils.alloca_once_value(builder, fields)
            loop = _claim_loop(context, builder.module, compiled, fields.type)
            addresses = builder.ptrtoint(loop, WORD), builder.ptrtoint(job, WORD)
            with builder.if_else(cgutils.is_null(builder, board)) as (alone, together):
                with alone:
                    emit_call(builder, *addresses, WORD(0))
                with together:
                    emit_share(builder, board, *addresses, n_threads)
            return builder.load(cgutils.gep_inbounds(builder, job, 0, 2))

        return types.intp, emit

    return run_tasks


def _name_after(wrapper: Callable[..., Any], function: Callable[..., Any], role: str) -> Any:
    wrapper.__module__, wrapper.__qualname__ = function.__module__, f"{function.__name__}_{role}"
    return wrapper


def worker(function: Callable[..., None]) -> Any:
    """Mark `function(task, thread, *arguments)` as one task of a job, for `Threads.run`.

    `thread` is below `Threads.size` and may select scratch memory. No result may depend on it.
    """
    run_tasks = _task_runner(function)

    def launch(board: int, n_threads: int, first: int, stop: int, arguments: Any) -> int:
        return run_tasks(board, n_threads, first, stop, arguments)

    compiled = entry_point(_name_after(launch, function, "tasks"), no_cfunc_wrapper=True)
    function.launch = compiled  # type: ignore[attr-defined]
    return inline(function)


def parallel_for(function: Callable[..., None]) -> Callable[[PoolHandle, int, Any], None]:
    """As `worker`, for compiled code to call as f(pool, n_tasks, arguments)."""
    run_tasks = _task_runner(function)

    def share(pool: PoolHandle, n_tasks: int, arguments: Any) -> None:
        if run_tasks(pool.board * (n_tasks > 1), pool.size, 0, n_tasks, arguments):
            raise RuntimeError

    return inline(_name_after(share, function, "parallel_for"))


@functools.cache
def available_threads() -> int:
    """What this process may use: its affinity, its container's quota, NUMBA_NUM_THREADS."""
    return min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)


if os.name == "posix":
    os.register_at_fork(after_in_child=available_threads.cache_clear)

# Read once, as OpenMP does: a Dask cluster later sets it in its client, for the workers alone.
_OPENMP = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
_inherited_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


def with_n_jobs(n_jobs: int | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call it so that an `n_jobs` of None within it, such as a member's, means this one."""
    token = _inherited_n_jobs.set(_inherited_n_jobs.get() if n_jobs is None else n_jobs)
    try:
        return function(*arguments)
    finally:
        _inherited_n_jobs.reset(token)


def _counted(n_jobs: int, everyone: int) -> int:
    return int(max(1, min(n_jobs if n_jobs > 0 else everyone + 1 + n_jobs, everyone)))


class Threads:
    """The threads of one public call. `n_jobs` counts as in joblib, but None means all.

    `size` is the most that it can have, for scratch memory and plans; `allowed` is what it gets.
    """

    def __init__(self, n_jobs: int | None = None, verbose: bool = False) -> None:
        self.n_jobs = n_jobs = _inherited_n_jobs.get() if n_jobs is None else n_jobs
        self.size, self.verbose = available_threads(), verbose
        self._allowed: int | None = None
        if n_jobs is not None:
            if not isinstance(n_jobs, Integral) or n_jobs == 0:
                raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")
            self.size = _counted(n_jobs, self.size)

    def allowed(self) -> int:
        """Under the limits that a program can change as it runs. Small calls never ask.

        A positive `n_jobs` overrides OMP_NUM_THREADS, and any `n_jobs` overrides joblib's.
        """
        limits = [self.size, numbas_limit()]
        if hasattr(os, "sched_getaffinity"):
            limits.append(len(os.sched_getaffinity(0)))
        if _OPENMP.isdecimal() and int(_OPENMP) > 0 and (self.n_jobs or -1) < 0:
            limits.append(int(_OPENMP))
        if self.n_jobs is None and (chosen := joblib.parallel.get_active_backend()[1]):
            limits.append(_counted(chosen, self.size))
        return min(limits)

    def quiet(self) -> "Threads":
        """The same threads without a progress bar, for a step inside a batch."""
        return Threads(self.n_jobs)

    def run(self, work: Any, n_tasks: int, nanoseconds: float, *arguments: Any) -> None:
        """Run the tasks of a `worker`; `nanoseconds` is a rough guess of their total time."""
        if nanoseconds <= PARALLEL_NANOSECONDS:
            return _check(work, work.launch(*SERIAL, 0, n_tasks, arguments))
        n_threads = min(self._threads_for(nanoseconds), n_tasks)
        first, rounds = 0, SLICE_NANOSECONDS * n_tasks / (nanoseconds + 1)

        def launch(pool: PoolHandle) -> int:
            return work.launch(*pool, first, stop, arguments)

        while first < n_tasks:
            rounds = max(1, round(rounds))
            stop = min(n_tasks, first + rounds * n_threads)
            started = time.perf_counter_ns()
            _check(work, with_crew(n_threads, available_threads(), launch))
            rounds *= min(2, SLICE_NANOSECONDS / (time.perf_counter_ns() - started + 1))
            first = stop

    def lead(self, work: Any, nanoseconds: float, *arguments: Any) -> None:
        """Run one task, which gets a `PoolHandle` as its first argument and must return soon.

        `nanoseconds` is a rough guess of the work that it shares out at a time.
        """

        def launch(pool: PoolHandle) -> int:
            return work.launch(*SERIAL, 0, 1, (pool, *arguments))

        _check(work, with_crew(self._threads_for(nanoseconds), available_threads(), launch))

    def _threads_for(self, nanoseconds: float) -> int:
        """Each further thread has a fixed cost, so the best number grows as the work's root."""
        if nanoseconds <= PARALLEL_NANOSECONDS or self.size == 1:
            return 1
        if self._allowed is None:
            self._allowed = self.allowed()
        return min(self._allowed, int((nanoseconds / 4e3) ** 0.5))

    def batches(self, n_rows: int, nanoseconds: float, most: int) -> Iterator[slice]:
        """Even slices of at most `most` rows that take `nanoseconds` each, with a progress bar."""
        size = min(most, max(256 * self.size, BATCH_NANOSECONDS * self.size / (nanoseconds + 1)))
        n_batches = int(-(-n_rows // max(1, size)))
        bar = tqdm(total=n_rows, unit="row") if self.verbose else None
        try:
            for batch in range(n_batches):
                rows = slice(n_rows * batch // n_batches, n_rows * (batch + 1) // n_batches)
                yield rows
                if bar is not None:
                    bar.update(rows.stop - rows.start)
        finally:
            if bar is not None:
                bar.close()

    def map_rows(
        self,
        function: Callable[[Any, "Threads"], np.ndarray],
        rows: Any,
        nanoseconds: float,
        most: int,
    ) -> np.ndarray:
        """function(some rows, a quiet threads) over such batches, joined."""
        if len(rows) <= min(most, 256) and not self.verbose:
            return function(rows, self)
        for batch in self.batches(len(rows), nanoseconds, most):
            part = function(rows[batch], self.quiet())
            if len(part) == len(rows):
                whole = part
                continue
            if batch.start == 0:
                whole = new_result((len(rows), *part.shape[1:]), part.dtype)
            whole[batch] = part
        return whole


def _check(work: Any, has_failed: int) -> None:
    if has_failed:
        raise RuntimeError(f"The kernel {work.__name__} failed: please report this.")
