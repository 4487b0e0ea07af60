"""Search by measuring every row: nothing to prepare, so the fastest for very few queries."""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.neighbors.metrics import Norm, distance
from fastcls.kernels.neighbors.shortlists import Heaps, Neighbors, SortedLists, new_shortlists
from fastcls.runtime import Array, Threads, inline, worker
from fastcls.runtime.compiler.foreign import call_pair
from fastcls.runtime.simd.vectors import minimum

_ROW_CELLS = 24  # what starting a row costs
_LEAST_CELLS, _MOST_CELLS = 2**19, 2**23  # of a query that is divided, and of a task


class _Measured(NamedTuple):
    metric: Norm
    rows: Array
    queries: Array

    @inline
    def between(self, query: int, row: int) -> float:
        return distance(self.metric, self.rows[row], self.queries[query])


class _Called(NamedTuple):
    address: int
    rows: Array
    queries: Array
    has_failed: Array

    @inline
    def between(self, query: int, row: int) -> float:
        length = call_pair(self.address, self.rows[row], self.queries[query])
        if length != length:
            self.has_failed[0] = True
        return length


class _Given(NamedTuple):
    matrix: Array

    @inline
    def between(self, query: int, row: int) -> float:
        return np.float64(self.matrix[query, row])


@worker
def _measure_all(
    task: int,
    _: int,
    source: _Measured | _Called | _Given,
    n_rows: int,
    n_parts: int,
    best: SortedLists | Heaps,
) -> None:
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
    source: _Measured | _Called | _Given,
    n_queries: int,
    n_rows: int,
    row_cells: int,
    k: int,
    threads: Threads,
) -> Neighbors:
    n_parts = n_rows * row_cells // (_MOST_CELLS * k) + 1
    if n_rows * row_cells > _LEAST_CELLS:
        n_parts = max(n_parts, threads.size // n_queries)
    best = new_shortlists(n_parts * n_queries, k)
    threads.run(_measure_all, n_parts * n_queries, source, n_rows, n_parts, best)
    return best.merged(n_parts)


def search(metric: Norm, rows: Array, queries: Array, k: int, threads: Threads) -> Neighbors:
    row_cells = _ROW_CELLS + rows.shape[1]
    return _search(_Measured(metric, rows, queries), len(queries), len(rows), row_cells, k, threads)


def search_by(address: int, rows: Array, queries: Array, k: int, threads: Threads) -> Neighbors:
    """With a user's compiled metric, on float64 rows."""
    source = _Called(address, rows, queries, np.zeros(1, bool))
    found = _search(source, len(queries), len(rows), _ROW_CELLS + 6 * rows.shape[1], k, threads)
    if source.has_failed[0]:
        raise ValueError("The metric raised an error, or gave NaN.")
    return found


def select(distances: Array, k: int, threads: Threads) -> Neighbors:
    """The k least entries of each row of a matrix."""
    return _search(_Given(distances), len(distances), distances.shape[1], 6, k, threads)
