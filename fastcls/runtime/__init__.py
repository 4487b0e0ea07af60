"""What every kernel stands on. Only this package touches llvmlite or Numba's internals.

Vector code is imported from `simd` and `tile`, and the rest from here.
"""

from fastcls.runtime.compiler.jit import by_kind, inline
from fastcls.runtime.compiler.target import GROUP
from fastcls.runtime.memory import Array, aligned, cached, frozen, new_result, require_memory
from fastcls.runtime.parallel.blas import blas_for
from fastcls.runtime.parallel.loop import NOT_RUN, Loop, Outcome, closeness
from fastcls.runtime.parallel.pool import SERIAL, PoolHandle, Result
from fastcls.runtime.parallel.reduction import Reduction, count_parts, reduction
from fastcls.runtime.parallel.tasks import Worker, driver, parallel_for, task_range, worker
from fastcls.runtime.parallel.threads import ONE_PROBLEM, Schedule, Threads, with_n_jobs
