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


class _Holders:
    """The limit is the whole process's, so only the last caller to leave lifts it."""

    def __init__(self) -> None:
        self.lock, self.count = threading.Lock(), 0
        self.limit: Any = None

    def reset(self) -> None:
        if self.count:
            self.limit.restore_original_limits()
        self.lock, self.count = threading.Lock(), 0


_holders = _Holders()
if os.name == "posix":
    os.register_at_fork(after_in_child=_holders.reset)


@functools.cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_for(size: int, n_threads: int) -> Iterator[None]:
    """Around work on matrices of about this side, by a caller that may use `n_threads`."""
    if size >= _LARGE and n_threads > 1:
        yield
        return
    with _holders.lock:
        _holders.limit = _holders.limit if _holders.count else _pools().limit(limits=1)
        _holders.count += 1
    try:
        yield
    finally:
        with _holders.lock:
            _holders.count -= 1
            if not _holders.count:
                _holders.limit.restore_original_limits()
