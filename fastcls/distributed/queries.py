"""Predictions and neighbour searches, chunk by chunk."""

import copy
from typing import Any

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastcls import kernels
from fastcls.distributed.shards import as_numbers, merge_all, row_chunks, shared
from fastcls.kernels.data.parameters import check_integer
from fastcls.kernels.neighbors.index import minkowski_power

Found = tuple[np.ndarray, np.ndarray]


def _answer(estimator: Any, method: str, rows: Any) -> np.ndarray:
    return getattr(estimator, method)(rows)


def _over_chunks(estimator: Any, method: str, X: Any) -> Any:
    check_is_fitted(estimator)
    # The result is lazy, and the caller may refit or edit the estimator before it is computed.
    estimator, X = copy.deepcopy(estimator), row_chunks(X)
    first, model = _answer(estimator, method, X.chunks[0][:1].compute()), shared(estimator)
    if not isinstance(first, np.ndarray):
        raise TypeError(f"{method} must give one array, not one for each output.")
    return da.concatenate(
        [
            da.from_delayed(
                dask.delayed(_answer)(model, method, rows), (size, *first.shape[1:]), first.dtype
            )
            for rows, size in zip(X.chunks, X.sizes, strict=True)
        ]
    )


def predict(estimator: Any, X: Any) -> Any:
    """A fitted estimator's labels for a Dask array or frame, as a lazy array in its chunks."""
    return _over_chunks(estimator, "predict", X)


def predict_proba(estimator: Any, X: Any) -> Any:
    """As `predict`, for the probabilities."""
    return _over_chunks(estimator, "predict_proba", X)


def _search(
    rows: np.ndarray, first: int, queries: np.ndarray, k: int, metric: str, p: float
) -> Found:
    distances, indices = kernels.nearest_neighbors(
        as_numbers(rows), as_numbers(queries), min(k, len(rows)), metric=metric, p=p
    )
    return distances, indices + first


def nearest_neighbors(
    X: Any, queries: Any, k: int, *, metric: str = "euclidean", p: float = 2
) -> tuple[Any, Any]:
    """As `fastcls.kernels.nearest_neighbors`, with each chunk of X searched where it lies.

    Returns
    -------
    distances, indices : dask.array.Array of shape (m, k)
        Lazy, in the row chunks of `queries`. Compute them together, to search once.
    """
    X, queries, k = row_chunks(X), row_chunks(queries, "queries"), check_integer("k", k, 1)
    minkowski_power(metric, p)
    if metric == "precomputed":
        raise ValueError("metric='precomputed' has no rows to shard.")
    if k > X.shape[0] or queries.shape[1] != X.shape[1]:
        raise ValueError(
            f"Cannot find {k} neighbours for shape {queries.shape} in shape {X.shape}."
        )
    if not (
        X.columns is None or queries.columns is None or list(X.columns) == list(queries.columns)
    ):
        raise ValueError("queries must have the columns of X, in the same order.")

    def merge(lower: Found, higher: Found) -> Found:
        distances, indices = (np.hstack(pair) for pair in zip(lower, higher, strict=True))
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)

    shards, blocks = list(zip(X.chunks, np.cumsum([0, *X.sizes]), strict=False)), []
    for own, size in zip(queries.chunks, queries.sizes, strict=True):
        found = merge_all(
            merge, [dask.delayed(_search)(*shard, own, k, metric, p) for shard in shards]
        )
        blocks.append(
            [
                da.from_delayed(found[n], (size, k), dtype)
                for n, dtype in enumerate((float, np.intp))
            ]
        )
    distances, indices = map(da.concatenate, map(list, zip(*blocks, strict=True)))
    return distances, indices
