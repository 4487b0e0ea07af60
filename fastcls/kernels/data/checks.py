"""Checks of arrays. Compiled code trusts what passes them."""

import functools
import math
from typing import Any, Literal, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, DTypeLike

from fastcls.kernels.data.types import Matrix, Rows, SparseMatrix
from fastcls.runtime import Array, Threads, frozen, require_memory, worker
from fastcls.runtime.simd.access import load_rest, store
from fastcls.runtime.simd.vectors import fill, fma, minimum
from fastcls.runtime.tile import panel_width, transpose

_PROBE_CELLS = 2**17
_REORDERED = 256  # rows of a task


Allowed: TypeAlias = Literal["finite", "nan", "all"]


@functools.cache
def float_dtype(dtype: np.dtype) -> type:
    """float32 where it holds every value of `dtype` exactly, else float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


@worker
def _probe(task: int, _: int, values: Array, out: Array) -> None:
    zeros = fill(values, 0.0)
    for at in range(
        task * _PROBE_CELLS, minimum((task + 1) * _PROBE_CELLS, len(values)), out.shape[1]
    ):
        zeros = fma(load_rest(values, at), 0.0, zeros)  # NaN once any value is not finite
    store(out, (task, 0), zeros)


def all_finite(array: Array, threads: Threads | None = None) -> bool:
    if array.size < _PROBE_CELLS // 2:
        return bool(np.isfinite(array).all())
    if array.dtype not in (np.float32, np.float64) or not (
        array.flags.forc and array.flags.aligned
    ):
        return math.isfinite(array.min()) and math.isfinite(array.max())  # no temporary array
    out = np.empty((-(-array.size // _PROBE_CELLS), panel_width(array.dtype)), array.dtype)
    (threads or Threads(1)).run(_probe, len(out), frozen(array.ravel("K")), out)
    return not out.any()


def require_finite(array: Array, name: str = "X", threads: Threads | None = None) -> None:
    if not all_finite(array, threads):
        raise ValueError(f"{name} contains {'NaN' if np.isnan(array).any() else 'infinity'}.")


def refuse_infinity(array: Array, threads: Threads | None = None) -> None:
    """For estimators that take NaN as a missing value."""
    if (
        not all_finite(array, threads)
        and np.isinf([np.fmin.reduce(array, None), np.fmax.reduce(array, None)]).any()
    ):
        raise ValueError("X contains infinity.")


def check_squares(size: float, largest_square: float, means: Array) -> None:
    """`size` is that of some typical values; `means` are those of the classes that have rows."""
    is_apart = size > 1e149 and len(means) and np.ptp(means / 2, axis=0).max() > 1e149
    if 0 < size < 1e-140 or not largest_square < 1e300 or is_apart:
        raise ValueError("The squares of X are outside float64's range: scale the data.")


def as_csr(rows: SparseMatrix, name: str, threads: Threads | None = None) -> SparseMatrix:
    """A sparse matrix as finite float CSR; itself if it is that already."""
    rows = rows.tocsr()
    if rows.dtype != float_dtype(rows.dtype):
        rows = rows.astype(float_dtype(rows.dtype))
    starts, columns = rows.indptr, rows.indices.view(f"u{rows.indices.itemsize}")  # negatives wrap
    is_ordered = (
        len(starts) == rows.shape[0] + 1 and starts[0] == 0 and (starts[1:] >= starts[:-1]).all()
    )
    if not (is_ordered and starts[-1] <= len(columns) == len(rows.data)):
        raise ValueError(f"{name} is not a valid CSR matrix: its arrays do not fit together.")
    if len(columns) and columns.max() >= rows.shape[1]:
        raise ValueError(f"{name} has column indices outside its shape.")
    require_finite(rows.data, name, threads)
    return rows


def as_rows(
    rows: Matrix,
    name: str,
    n_features: int | None = None,
    threads: Threads | None = None,
    allow: Allowed = "finite",
) -> Array:
    """`rows` as a finite, read-only, C-ordered float matrix; a view if it is one already."""
    if hasattr(rows, "tocsr"):
        raise TypeError(f"{name} is sparse, but dense data is required: use {name}.toarray().")
    array = np.asarray(rows)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"{name} must have shape (rows, features), got {array.shape}.")
    if n_features is not None and array.shape[1] != n_features:
        raise ValueError(f"{name} has {array.shape[1]} features, but {n_features} are expected.")
    array = as_dtype(array, float_dtype(array.dtype), threads=threads)
    if allow == "nan":
        refuse_infinity(array, threads)
    elif allow == "finite":
        require_finite(array, name, threads)
    return array


def as_dense_or_sparse(X: Matrix, n_features: int | None, threads: Threads) -> Rows:
    if not scipy.sparse.issparse(X):
        return as_rows(X, "X", n_features, threads)
    if len(shape := np.shape(X)) != 2 or shape[1] != (n_features or max(1, shape[1])):
        raise ValueError(f"X must have shape (rows, {n_features or 'features'}), got {shape}.")
    return as_csr(X, "X", threads)


@worker
def _reorder(task: int, _: int, columns: Array, rows: Array) -> None:
    for first in range(task * _REORDERED, minimum((task + 1) * _REORDERED, len(rows)), 64):
        transpose(
            columns, (0, first), (len(columns), minimum(64, len(rows) - first)), rows, (first, 0)
        )


def as_dtype(
    array: Array, dtype: DTypeLike, copy: bool = False, threads: Threads | None = None
) -> Array:
    """`array` as kernels take it: read-only, aligned and C-ordered."""
    flags = array.flags
    if not copy and array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return frozen(np.asarray(array))
    require_memory(array.size * np.dtype(dtype).itemsize, f"A copy of shape {array.shape}")
    if threads and flags.fnc and flags.aligned and array.dtype == dtype and array.size > 2**14:
        rows = np.empty(array.shape, dtype)  # data frames come column by column
        threads.run(_reorder, -(-len(rows) // _REORDERED), frozen(np.asarray(array).T), rows)
        return frozen(rows)
    return frozen(np.array(array, dtype, order="C"))


def as_floats(values: object, name: str, *shape: int | None) -> Array:
    """A finite float64 copy; None in `shape` is any length but 0."""
    try:
        array = np.array(values, float, order="C")
    except (TypeError, ValueError) as reason:
        raise ValueError(f"{name} must be an array of numbers: {reason}") from None
    fits = array.ndim == len(shape) and all(
        n in (m, None) for m, n in zip(array.shape, shape, strict=True)
    )
    if not (fits and array.size and np.isfinite(array).all()):
        raise ValueError(f"{name} must be finite and of shape {shape}, got shape {array.shape}.")
    return array


def as_indices(values: object, name: str, stop: int, length: int | None = None) -> Array:
    array = np.asarray(values)
    is_list = array.ndim == 1 and array.dtype.kind in "iub" and length in (len(array), None)
    if not (is_list and len(array) and 0 <= array.min() <= array.max() < stop):
        raise ValueError(f"{name} must list {length or 'some'} integers from 0 to {stop - 1}.")
    return array.astype(np.intp)


def as_weights(weights: ArrayLike | None, n_rows: int) -> Array:
    if weights is None and n_rows:
        return np.ones(n_rows)
    weights = as_floats(weights, "sample_weight", n_rows)
    if weights.min() < 0:
        raise ValueError("sample_weight must not be negative.")
    return weights


def check_out(out: Array | None, shape: tuple[int, ...], dtype: DTypeLike, *inputs: Array) -> Any:
    """A caller's array for a result, or None."""
    if out is None:
        return None
    fits = isinstance(out, np.ndarray) and out.shape == shape and out.dtype == dtype
    if not (
        fits and out.flags.carray and not any(np.may_share_memory(out, given) for given in inputs)
    ):
        raise ValueError(
            f"out must be a writable C-ordered {np.dtype(dtype)} array of shape {shape}, "
            "apart from the inputs."
        )
    return np.asarray(out)


def as_order(order: ArrayLike | None, n_rows: int) -> Array:
    """The rows to present in an epoch: by default each once, in turn."""
    return as_indices(np.arange(n_rows) if order is None else order, "order", n_rows)
