"""Search by measuring every row: nothing to prepare, so the fastest for very few queries."""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.neighbors.metrics import Norm, distance
from fastcls.kernels.neighbors.shortlists import Neighbors, new_shortlists
from fastcls.runtime.compiler.foreign import call_pair
from fastcls.runtime.compiler.jit import inline
from fastcls.runtime.parallel.threads import Threads, worker
from fastcls.runtime.simd.vectors import minimum

_TASK_NANOSECONDS = 1e6


class _Measured(NamedTuple):
    metric: Norm
    rows: np.ndarray
    queries: np.ndarray

    @inline
    def between(self, query: int, row: int) -> float:
        return distance(self.metric, self.rows[row], self.queries[query])


class _Called(NamedTuple):
    address: int
    rows: np.ndarray
    queries: np.ndarray
    has_failed: np.ndarray

    @inline
    def between(self, query: int, row: int) -> float:
        length = call_pair(self.address, self.rows[row], self.queries[query])
        if length != length:
            self.has_failed[0] = True
        return length


class _Given(NamedTuple):
    matrix: np.ndarray

    @inline
    def between(self, query: int, row: int) -> float:
        return np.float64(self.matrix[query, row])


@worker
def _measure_all(task: int, _: int, source: Any, n_rows: int, n_parts: int, best: Any) -> None:
    part, query = divmod(task, len(best.indices) // n_parts)
    size = (n_rows + n_parts - 1) // n_parts
    best.clear(task)
    radius = np.inf
    for row in range(part * size, minimum((part + 1) * size, n_rows)):
        length = source.between(query, row)
        if length <= radius and best.offer(task, length, row):
            radius = best.radius(task)
    best.finish(task)


def _search(
    source: Any, n_queries: int, n_rows: int, cost: float, k: int, threads: Threads
) -> Neighbors:
    n_parts = int(n_rows * cost / _TASK_NANOSECONDS / k) + 1
    n_parts = max(n_parts, threads.size // n_queries if n_rows * cost > 1e5 else 1)
    best = new_shortlists(n_parts * n_queries, k)
    nanoseconds = n_queries * n_rows * cost
    threads.run(_measure_all, n_parts * n_queries, nanoseconds, source, n_rows, n_parts, best)
    return best.merged(n_parts)


def search(
    metric: Norm, rows: np.ndarray, queries: np.ndarray, k: int, threads: Threads
) -> Neighbors:
    cost = 4 + rows.shape[1] / 6
    return _search(_Measured(metric, rows, queries), len(queries), len(rows), cost, k, threads)


def search_by(
    address: int, rows: np.ndarray, queries: np.ndarray, k: int, threads: Threads
) -> Neighbors:
    """With a user's compiled metric, on float64 rows."""
    source = _Called(address, rows, queries, np.zeros(1, bool))
    found = _search(source, len(queries), len(rows), 5 + rows.shape[1], k, threads)
    if source.has_failed[0]:
        raise ValueError("The metric raised an error, or gave NaN.")
    return found


def select(distances: np.ndarray, k: int, threads: Threads) -> Neighbors:
    """The k least entries of each row of a matrix."""
    return _search(_Given(distances), len(distances), distances.shape[1], 1, k, threads)
