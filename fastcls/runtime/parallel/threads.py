"""The threads of one call: how many it may have, and how many each job gets.

A worker remembers how long its tasks took. A job that promises to be short starts on the caller
alone, which recruits helpers if it turns out otherwise; so small jobs never touch the pool. Timing
only ever chooses threads, never the parts of a sum.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from contextvars import ContextVar
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import joblib
import numba
import numpy as np
from tqdm import tqdm

from fastcls.runtime.compiler.internals import numbas_limit
from fastcls.runtime.memory import new_result
from fastcls.runtime.parallel.pool import PoolHandle, Result, with_pool
from fastcls.runtime.parallel.reduction import Reduction, add_pairs
from fastcls.runtime.parallel.tasks import FAILED, N_SOLVED, NEXT_PROBLEM, STOP, Worker

SLICE_NANOSECONDS = 100_000_000  # how often Python gets control back, to notice Ctrl-C
_THREAD_NANOSECONDS = 20_000  # the least work that is worth a thread
_TRIAL_NANOSECONDS = 60_000  # for which a job that should be short goes on alone
_GROWTH = 2  # in magnitude, beyond which the last job's time says nothing of this one's
_UNLIMITED = 2**40
_LEAST_BATCH, _BAR_STEPS = 256, 100


@functools.cache
def available_threads() -> int:
    """What this process may use: its affinity, its container's quota, NUMBA_NUM_THREADS."""
    return min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)


if os.name == "posix":
    os.register_at_fork(after_in_child=available_threads.cache_clear)

# Read once, as OpenMP does: a Dask cluster later sets it in its client, for the workers alone.
_OPENMP = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
_inherited_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)
cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


def poll() -> None:
    """Python's turn, between slices of compiled work. Only the main thread hears Ctrl-C itself."""
    if (event := cancellation.get()) is not None and event.is_set():
        raise KeyboardInterrupt


def with_n_jobs(n_jobs: int | None, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call it so that an `n_jobs` of None within it, such as a member's, means this one."""
    token = _inherited_n_jobs.set(_inherited_n_jobs.get() if n_jobs is None else n_jobs)
    try:
        return function(*arguments)
    finally:
        _inherited_n_jobs.reset(token)


def _counted(n_jobs: int, everyone: int) -> int:
    return int(max(1, min(n_jobs if n_jobs > 0 else everyone + 1 + n_jobs, everyone)))


class Schedule(NamedTuple):
    """The first `n_apart` problems go side by side, on a thread each. The rest get all in turn."""

    n_problems: int = 1
    n_apart: int = 0
    n_solvers: int = 1  # the most that are under way at a time


ONE_PROBLEM = Schedule()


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
        return Threads(self.n_jobs) if self.verbose else self

    def run(self, work: Worker, n_tasks: int, *arguments: object) -> None:
        """Run the tasks of a `worker`."""
        first, each = 0, work.nanoseconds
        if n_tasks == 1:
            first, each = _launch(work, 0, 1, arguments, 0, 1)
        while first < n_tasks:
            if each * (n_tasks - first) < 2 * _THREAD_NANOSECONDS:
                following, measured = _try_alone(work, first, n_tasks, arguments)
                each = measured if following > first else _UNLIMITED
                first = following
            else:
                worth = int(min(1, each / _THREAD_NANOSECONDS) * (n_tasks - first))
                launch = partial(_launch, work, first, n_tasks, arguments)
                first, each = self._with_pool(worth, launch)
        work.nanoseconds = each

    def reduce(
        self, work: Worker, sums: Reduction, *arguments: object, n_bands: int = 1
    ) -> np.ndarray:
        """Run a worker (task, thread, sums, *arguments) for each band of each part, and add up.

        The total lives in `sums`.
        """
        parts = sums.parts
        self.run(work, len(parts) * n_bands, sums, *arguments)
        if sums.n_merges:
            self.run(add_pairs, sums.n_merges, parts.reshape(len(parts), -1), sums.per_merge)
        return parts[0]

    def schedule(self, n_problems: int, is_divisible: bool, fits_apart: bool = True) -> Schedule:
        """Problems go side by side if memory allows, but for too few to fill half the threads.

        Those get all threads each, if they are large enough to divide.
        """
        rest = n_problems % self.size
        n_apart = n_problems - rest if is_divisible and 2 * rest <= self.size else n_problems
        if n_apart < 2 or not fits_apart:
            return Schedule(n_problems)
        return Schedule(n_problems, n_apart, min(self.size, n_apart))

    def slices(self, solve: Worker, schedule: Schedule, *arguments: object) -> Iterator[int]:
        """Run a `driver`. Each time that it pauses, yield the number of problems solved."""
        queue = np.array([0, 0, 0] + [-1] * schedule.n_solvers, np.intp)
        is_short, total = solve.nanoseconds < 2 * _THREAD_NANOSECONDS, 0
        for stop, n_solvers in (schedule.n_apart, schedule.n_solvers), (schedule.n_problems, 1):
            queue[NEXT_PROBLEM], queue[STOP] = queue[N_SOLVED], stop
            if is_short and queue[N_SOLVED] < stop:
                alone = PoolHandle(0, 1, _TRIAL_NANOSECONDS)
                total += _try_alone(solve, 0, 1, (alone, queue, arguments))[1]
            while queue[N_SOLVED] < stop:
                launch = partial(_launch_solvers, solve, n_solvers, queue, arguments)
                total += self._with_pool(self.size, launch)[1] * n_solvers
                solve.nanoseconds, is_short = total, False
                if queue[N_SOLVED] < schedule.n_problems:
                    yield int(queue[N_SOLVED])
        solve.nanoseconds = total

    def run_driver(
        self, solve: Worker, *arguments: object, schedule: Schedule = ONE_PROBLEM
    ) -> None:
        """Run a `driver` to its end."""
        for _ in self.slices(solve, schedule, *arguments):
            pass

    def _with_pool(self, size: int, launch: Callable[[int, int], Result]) -> Result:
        if size > 1 and self._allowed is None:
            self._allowed = self.allowed()
        return with_pool(min(size, self._allowed or 1), available_threads(), launch)

    def batches(self, n_rows: int, most: int, is_fixed: bool = False) -> Iterator[slice]:
        """Even slices of at most `most` rows. For a progress bar they are smaller, unless fixed."""
        if self.verbose and not is_fixed:
            most = min(most, max(_LEAST_BATCH * self.size, n_rows // _BAR_STEPS))
        n_batches = -(-n_rows // max(1, most))
        with tqdm(total=n_rows, unit="row") if self.verbose else nullcontext() as bar:
            for batch in range(n_batches):
                rows = slice(n_rows * batch // n_batches, n_rows * (batch + 1) // n_batches)
                yield rows
                if bar is not None:
                    bar.update(rows.stop - rows.start)

    def map_rows(
        self, function: Callable[[Any, "Threads"], np.ndarray], rows: Any, most: int = _UNLIMITED
    ) -> np.ndarray:
        """function(some dense or sparse rows, quiet threads) over such batches, joined."""
        n_rows = rows.shape[0]
        if n_rows <= most and not (self.verbose and n_rows):
            return function(rows, self)
        for batch in self.batches(n_rows, most):
            part = function(rows[batch], self.quiet())
            if batch.start == 0:
                whole = new_result((n_rows, *part.shape[1:]), part.dtype)
            whole[batch] = part
        return whole


def _checked(work: Worker, result: tuple[int, int, int]) -> tuple[int, int]:
    """A launch's next task, and a task's time."""
    following, each, work.magnitude = result
    if following == FAILED:
        raise RuntimeError(f"The kernel {work.name} failed: please report this.")
    poll()
    return following, each


def _try_alone(work: Worker, first: int, stop: int, arguments: tuple) -> tuple[int, int]:
    """A job that is far larger than the last is not begun: even one task might take long."""
    most = work.magnitude + _GROWTH
    return _checked(work, work.launch(0, 1, first, stop, _TRIAL_NANOSECONDS, most, arguments))


def _launch(
    work: Worker, first: int, stop: int, arguments: tuple, pool: int, size: int
) -> tuple[int, int]:
    result = work.launch(pool, size, first, stop, SLICE_NANOSECONDS, _UNLIMITED, arguments)
    return _checked(work, result)


def _launch_solvers(
    solve: Worker, n_solvers: int, queue: np.ndarray, arguments: tuple, pool: int, size: int
) -> tuple[int, int]:
    """The threads go either to the solvers, or into the one solver."""
    if n_solvers > 1:
        alone = PoolHandle(0, 1, SLICE_NANOSECONDS)
        return _launch(solve, 0, n_solvers, (alone, queue, arguments), pool, min(size, n_solvers))
    lent = PoolHandle(pool, size, SLICE_NANOSECONDS)
    return _launch(solve, 0, 1, (lent, queue, arguments), 0, 1)
