"""What the kernel machines and the neighbour search need to know of CSR rows."""

from typing import Any

import numpy as np
import scipy.sparse

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.data.types import Rows, SparseMatrix
from fastcls.runtime import Array, frozen


def dense(matrix: Any) -> Any:
    """A sparse matrix as an array. Anything else stays as it is."""
    return matrix.toarray() if scipy.sparse.issparse(matrix) else matrix


_FEW_CELLS, _CELLS_A_VALUE = 2**16, 6


def densified(rows: Rows) -> Rows:
    """Sparse rows as dense ones, if they are few or hardly sparse: a fit is then faster."""
    if isinstance(rows, np.ndarray):
        return rows
    is_full = rows.shape[0] * rows.shape[1] <= _FEW_CELLS + _CELLS_A_VALUE * rows.nnz
    return as_dtype(rows.toarray(), rows.dtype) if is_full else rows


def canonical(rows: SparseMatrix) -> Any:
    """A float64 CSR copy with sorted columns, and without duplicates or stored zeros."""
    rows = scipy.sparse.csr_array(rows, dtype=float, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    if not np.abs(rows.data).max(initial=0) < 1e140:
        raise ValueError("The squares of X are outside float64's range: scale the data.")
    kind = np.int32 if max(rows.nnz, *rows.shape) < 2**31 else np.int64
    rows.indices = rows.indices.astype(kind, copy=False)
    rows.indptr = rows.indptr.astype(kind, copy=False)
    return rows


def row_sums(rows: SparseMatrix, values: Array) -> Array:
    """Of a value for each stored entry."""
    out, is_filled = np.zeros(rows.shape[0], values.dtype), np.diff(rows.indptr) > 0
    out[is_filled] = np.add.reduceat(values, rows.indptr[:-1][is_filled]) if rows.nnz else 0
    return out


def fingerprints(rows: SparseMatrix) -> Array:
    """Dense rows that are equal where the canonical ones are: a 64-bit hash, in two halves."""
    words = rows.data.view(np.uint64) ^ (rows.indices.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    for _ in range(2):
        words = (words ^ words >> 31) * 0x2545F4914F6CDD1D
    return frozen(row_sums(rows, words ^ words >> 29).view(np.uint32).reshape(-1, 2).astype(float))


def summed_variance(rows: SparseMatrix, weights: Array) -> float:
    """The number of features times the weighted variance of all entries."""
    mean = np.average(row_sums(rows, rows.data), weights=weights) / rows.shape[1]
    n_zeros = rows.shape[1] - np.diff(rows.indptr)
    squares = row_sums(rows, (rows.data - mean) ** 2) + n_zeros * mean**2
    return float(np.average(squares, weights=weights))


def filled_means(rows: SparseMatrix) -> Array:
    """The means of the columns that are at least half filled, and 0 for the others."""
    counts = np.bincount(rows.indices, minlength=rows.shape[1])
    return np.where(2 * counts >= rows.shape[0], rows.mean(axis=0), 0)


def shifted(rows: SparseMatrix, centre: Array) -> Any:
    """rows - centre, which fills only the columns whose centre is not 0."""
    ones = scipy.sparse.csr_array(np.ones((rows.shape[0], 1)))
    return canonical(rows - ones @ scipy.sparse.csr_array(centre[None]))
