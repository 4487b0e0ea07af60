"""The outer loop of every fit: its budget, its progress bar, and its problems side by side."""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from contextvars import copy_context
from itertools import chain, islice
from typing import NamedTuple, Self, TypeVar

import joblib
import numpy as np
from tqdm import tqdm

from fastcls.runtime.parallel.pool import Result
from fastcls.runtime.parallel.tasks import Worker
from fastcls.runtime.parallel.threads import (
    ONE_PROBLEM,
    Schedule,
    Threads,
    cancellation,
    poll,
    with_n_jobs,
)

Problem = TypeVar("Problem")
_WORTH_THREADS = 2e-2  # seconds a problem: below it the GIL leaves nothing to gain
_PROBLEMS_A_THREAD = 4  # from which uneven ones even out


class Outcome(NamedTuple):
    """How an iterative fit ended."""

    n_iter: int
    converged: bool
    timed_out: bool  # whether it was `max_time` that kept it from converging


NOT_RUN = Outcome(n_iter=0, converged=False, timed_out=False)


class Loop:
    """As a context, it shows a progress bar if the threads are verbose."""

    def __init__(self, threads: Threads, max_time: float | None = None) -> None:
        self.threads, self._has_bar = threads.quiet(), threads.verbose
        self._deadline = math.inf if max_time is None else time.perf_counter() + max_time
        self._bar: tqdm | None = None

    def __enter__(self) -> Self:
        if self._has_bar:
            self._bar = tqdm(total=100, bar_format="{l_bar}{bar}| {elapsed}")
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        if self._bar is not None:
            self.report(0 if failure else 1)
            self._bar.close()

    @property
    def has_deadline(self) -> bool:
        return self._deadline < math.inf

    @property
    def is_overdue(self) -> bool:
        return time.perf_counter() > self._deadline

    def report(self, share_done: float) -> None:
        if self._bar is not None:
            self._bar.update(max(0, min(100, int(100 * share_done)) - self._bar.n))

    def rounds(self, most: int) -> Iterator[int]:
        """Count the rounds from 1, until `most` or the deadline. The first one always runs."""
        for number in range(1, most + 1):
            yield number
            poll()
            self.report(number / most)
            if self.is_overdue:
                return

    def solve(self, driver: Worker, *arguments: object, schedule: Schedule = ONE_PROBLEM) -> None:
        """Run a compiled loop to its end, or to its first pause after the deadline."""
        for _ in self.threads.slices(driver, schedule, *arguments):
            if self.is_overdue:
                return

    def outcome(self, n_iter: int, converged: bool | np.bool_) -> Outcome:
        return Outcome(int(n_iter), bool(converged), not converged and self.is_overdue)

    def inner(self, threads: Threads | None = None) -> "Loop":
        """For a part of the fit: the same deadline, without the bar."""
        loop = Loop(threads or self.threads)
        loop._deadline = self._deadline
        return loop

    def each(
        self, fit: Callable[[Problem, "Loop"], Result], problems: Iterable[Problem], count: int
    ) -> list[Result]:
        """fit(problem, an inner loop) for `count` classes, pairs or members, in their order.

        They follow the threads' schedule if they are many, and the first one's time warrants it.
        """
        started, waiting = time.perf_counter(), iter(problems)
        results = [fit(next(waiting), self.inner())]
        is_many = count > _PROBLEMS_A_THREAD * self.threads.size
        is_long = time.perf_counter() - started > _WORTH_THREADS
        n_apart = self.threads.schedule(count - 1, True, is_many and is_long).n_apart
        in_turn = (fit(problem, self.inner()) for problem in waiting)
        with closing(self._side_by_side(fit, islice(waiting, n_apart), n_apart)) as apart:
            for result in chain(apart, in_turn):
                results.append(result)
                self.report(len(results) / count)
        return results

    def _side_by_side(
        self, fit: Callable[[Problem, "Loop"], Result], problems: Iterable[Problem], count: int
    ) -> Generator[Result, None, None]:
        has_ended = threading.Event()

        def alone(problem: Problem) -> Result:
            cancellation.set(has_ended)
            return with_n_jobs(1, fit, problem, self.inner(Threads(1)))

        try:
            if count:
                pool = joblib.Parallel(self.threads.allowed(), "threading", return_as="generator")
                yield from pool(joblib.delayed(copy_context().run)(alone, own) for own in problems)
        finally:
            has_ended.set()


def closeness(error: float, first: float, goal: float) -> float:
    """How far an error has come from `first` to `goal`, on a log scale: a share done."""
    if not error > goal:
        return 1.0
    return max(0.0, math.log(first / error) / math.log(first / goal)) if first > goal else 0.0
