"""The neighbour search with its arguments checked."""

import numpy as np

from fastcls.kernels.data.checks import as_dtype, as_rows, check_out
from fastcls.kernels.data.parameters import check_integer
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.neighbors.index import MetricLike, NeighborIndex
from fastcls.kernels.neighbors.shortlists import Neighbors
from fastcls.runtime import Threads

Pair = tuple[np.ndarray, np.ndarray]


def _query(
    index: NeighborIndex,
    size: int,
    queries: Matrix,
    k: int,
    out: Pair | None,
    n_jobs: int | None,
    is_once: bool,
) -> Pair:
    k, queries = check_integer("k", k, 1), as_rows(queries, "queries", size)
    found = None
    if out is not None:
        if not (isinstance(out, tuple) and len(out) == 2):
            raise ValueError("out must be a pair of arrays, for the distances and the indices.")
        distances = check_out(out[0], (len(queries), k), float, index.rows, queries)
        found = Neighbors(
            distances, check_out(out[1], (len(queries), k), np.intp, index.rows, queries, distances)
        )
    method = index.choose_method(k, len(queries)) if is_once else None
    distances, indices = index.search(queries, k, Threads(n_jobs), method, found)
    return distances, indices


def nearest_neighbors(
    X: Matrix,
    queries: Matrix,
    k: int,
    *,
    metric: MetricLike = "euclidean",
    p: float = 2,
    out: Pair | None = None,
    n_jobs: int | None = None,
) -> Pair:
    """The k rows of X nearest to each query, exactly as direct subtraction in float64 finds them.

    Parameters
    ----------
    X : array-like of shape (n, d)
    queries : array-like of shape (m, d)
        With ``metric="precomputed"``, the (m, n) distances to the rows of X.
    k : int
    metric : str or @njit function of two rows
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine", "precomputed".
    p : float
        The power of ``metric="minkowski"``.
    out : (float64 array, intp array), optional
        Takes the result.
    n_jobs : int, optional
        The number of threads; by default all cores.

    Returns
    -------
    distances : float64 ndarray of shape (m, k)
        Ascending in each row.
    indices : ndarray of shape (m, k)
        Rows of X. Of equally distant rows, the lower comes first.
    """
    X = as_rows(X, "X")
    return _query(
        NeighborIndex(X, metric, p),
        X.shape[int(metric != "precomputed")],
        queries,
        k,
        out,
        n_jobs,
        True,
    )


class NeighborSearch:
    """`nearest_neighbors` for many calls: it keeps a copy of X, and what searches prepare."""

    def __init__(self, X: Matrix, *, metric: MetricLike = "euclidean", p: float = 2) -> None:
        X = as_rows(X, "X")
        self._index = NeighborIndex(as_dtype(X, X.dtype, copy=True), metric, p)
        self._size = X.shape[int(metric != "precomputed")]

    def query(
        self, queries: Matrix, k: int, *, out: Pair | None = None, n_jobs: int | None = None
    ) -> Pair:
        return _query(self._index, self._size, queries, k, out, n_jobs, False)
