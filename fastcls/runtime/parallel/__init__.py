"""Splitting work over threads, merging its results, and stopping it."""

from fastcls.runtime.parallel.blas import blas_for
from fastcls.runtime.parallel.loop import NOT_RUN, Loop, Outcome, closeness
from fastcls.runtime.parallel.pool import SERIAL, PoolHandle, Result
from fastcls.runtime.parallel.reduction import Reduction, count_parts, reduction
from fastcls.runtime.parallel.tasks import Worker, driver, parallel_for, task_range, worker
from fastcls.runtime.parallel.threads import ONE_PROBLEM, Schedule, Threads, with_n_jobs

__all__ = [
    "NOT_RUN",
    "ONE_PROBLEM",
    "SERIAL",
    "Loop",
    "Outcome",
    "PoolHandle",
    "Reduction",
    "Result",
    "Schedule",
    "Threads",
    "Worker",
    "blas_for",
    "closeness",
    "count_parts",
    "driver",
    "parallel_for",
    "reduction",
    "task_range",
    "with_n_jobs",
    "worker",
]
