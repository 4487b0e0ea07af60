"""Keeping BLAS and LAPACK on one thread for small matrices.

Their idle threads spin, and NumPy's and SciPy's are separate pools. Between kernels, that makes a
small factorisation tens of times slower than it is alone.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the pools are listed)
from threadpoolctl import ThreadpoolController

_LARGE = 1500  # the side of a matrix whose factorisation is worth the threads


class _Holder:
    """OpenBLAS has one limit for the process, and only the thread that set it can lift it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.limit: Any = None

    def reset(self) -> None:
        if self.limit is not None:
            self.limit.restore_original_limits()
        self.lock, self.limit = threading.Lock(), None


_holder = _Holder()
if os.name == "posix":
    os.register_at_fork(after_in_child=_holder.reset)


@functools.cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_for(size: int, n_threads: int) -> Iterator[None]:
    """Around work on matrices of about this side, by a caller that may use `n_threads`."""
    lock, most = _holder.lock, n_threads if size >= _LARGE else 1
    is_within = most > 1 and all(pool.num_threads <= most for pool in _pools().lib_controllers)
    if is_within or not lock.acquire(blocking=False):
        yield
        return
    try:
        with _pools().limit(limits=most) as _holder.limit:
            yield
    finally:
        _holder.limit = None
        lock.release()
