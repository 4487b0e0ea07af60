"""Search among CSR rows, through the list of the rows that have each feature.

The sum of |x - q|^p is that of |x|^p and |q|^p, corrected where both have an entry. That only
screens: a row that may be among the nearest is measured by direct subtraction.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from fastcls.kernels.data.design import Sparse, design
from fastcls.kernels.data.sparse_rows import canonical, row_sums
from fastcls.kernels.data.types import SparseMatrix
from fastcls.kernels.neighbors.shortlists import Heaps, Neighbors, SortedLists, new_shortlists
from fastcls.runtime import Array, Threads, inline, worker
from fastcls.runtime.simd.access import element, load_rest
from fastcls.runtime.simd.lanes import bits, lowest_bit
from fastcls.runtime.simd.vectors import fma, minimum, sqrt

_SHRINK = 1 - 1e-9  # covers the rounding of the screen
_LANES = 16


class _Rows(NamedTuple):
    rows: Any
    by_feature: Any
    totals: Array  # of |x|^p
    is_squared: bool


@inline
def _distance(own: _Rows, row: int, queries: Sparse, query: int) -> float:
    total = own.rows.gaps(row, queries, query, own.is_squared)
    return sqrt(total) if own.is_squared else total


@worker
def _search(
    query: int, thread: int, own: _Rows, queries: Sparse, scratch: Array, best: SortedLists | Heaps
) -> None:
    overlaps, lists, size = scratch[thread], own.by_feature, 0.0
    for row in range(len(overlaps)):
        overlaps[row] = 0
    for entry in queries.entries(query):
        value, places = element(queries.values, entry), lists.entries(queries.column(entry))
        size += value * value if own.is_squared else abs(value)
        if own.is_squared:
            for at in places:
                overlaps[np.uintp(lists.column(at))] += value * element(lists.values, at)
        else:
            for at in places:
                other = element(lists.values, at)
                overlaps[np.uintp(lists.column(at))] += minimum(abs(value), abs(other)) * (
                    (value > 0) == (other > 0)
                )
    best.clear(query)
    limit = np.inf
    for first in range(0, len(overlaps), _LANES):
        totals = (load_rest(own.totals, first, _LANES) + size) * _SHRINK
        lanes = bits(fma(load_rest(overlaps, first, _LANES), -2.0, totals) <= limit)
        while lanes:
            row = first + lowest_bit(lanes)
            lanes = lanes & (lanes - 1)
            if row < len(overlaps) and best.offer(query, _distance(own, row, queries, query), row):
                limit = best.radius(query) ** 2 if own.is_squared else best.radius(query)
    best.finish(query)


def directions(rows: SparseMatrix) -> SparseMatrix:
    """Unit rows, half of whose squared distances are cosine distances.

    A zero row points along an extra axis, which puts it at distance 1 from the others.
    """
    rows, counts = rows.copy(), np.diff(rows.indptr)
    rows.data /= np.repeat(row_sums(rows, np.abs(rows.data)), counts)
    rows.data /= np.repeat(np.sqrt(row_sums(rows, rows.data**2)), counts)
    return canonical(
        scipy.sparse.hstack([rows, scipy.sparse.csr_array((counts == 0)[:, None] * 1.0)], "csr")
    )


class SparseSearch:
    def __init__(self, rows: SparseMatrix, power: float) -> None:
        """For canonical rows, and a power of 1 or 2."""
        totals = row_sums(rows, np.abs(rows.data) ** power)
        by_feature = rows.T.tocsr()
        self.rows = _Rows(design(rows), design(by_feature), totals, power == 2)

    def search(self, queries: SparseMatrix, k: int, threads: Threads) -> Neighbors:
        count = queries.shape[0]
        best, scratch = new_shortlists(count, k), np.empty((threads.size, len(self.rows.totals)))
        threads.run(_search, count, self.rows, design(queries), scratch, best)
        return best.merged()
