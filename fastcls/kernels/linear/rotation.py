"""Turning large, nearly collinear columns, such as a start and an end time, into orthogonal ones.

What tells such columns apart is a tiny share of their size. A solver then sees almost no slope
along it, and takes that for the optimum. An L2 penalty is the same after any rotation of the
weights; the L1 solver uses orthogonal columns for its Hessians alone.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from fastcls.kernels.data.design import design
from fastcls.kernels.data.products import combine
from fastcls.kernels.data.types import Rows
from fastcls.runtime import Array, Threads, frozen, require_memory

_SAMPLE_ROWS, _MOST_COLUMNS = 1000, 256
_STANDS_OUT = 1e-4  # the most curvature of a column that is left out, over the largest
# For a solver without and with a Hessian: the curvature, over the penalty's, from which a column
# is large; and the least singular value, at unit length, of large columns that are not collinear.
_LARGE, _COLLINEAR = (1e7, 1e11), (0.05, 1e-4)


class Rotation(NamedTuple):
    """The rotated matrix has the `others` as they were, then (`columns` - centre) axes."""

    others: Array
    columns: Array
    centre: Array
    axes: Array  # with a last row for a constant feature, if that was rotated too
    matrix: Rows

    def forward(self, weights: Array) -> Array:
        """Of weights along the last axis. A constant feature's follows the others."""
        return np.c_[weights[:, self.others], weights[:, self._sources] @ self.axes]

    def backward(self, rotated: Array) -> Array:
        weights = np.empty(rotated.shape)
        weights[:, self.others] = rotated[:, : len(self.others)]
        weights[:, self._sources] = rotated[:, len(self.others) :] @ self.axes.T
        return weights

    @property
    def _sources(self) -> Array:
        return np.append(self.columns, len(self.others) + len(self.columns))[: len(self.axes)]


def _block(matrix: Rows, bias: float, is_centred: bool) -> tuple[Array, Array]:
    block = (
        matrix.astype(float) if isinstance(matrix, np.ndarray) else matrix.toarray().astype(float)
    )
    centre = block.mean(axis=0) if is_centred else np.zeros(block.shape[1])
    return np.c_[block - centre, np.full((len(block), int(bias > 0)), bias)], centre


def _large_columns(matrix: Rows, costs: Array, least: float, threads: Threads) -> Array:
    """The largest, as far as a dense copy of them is no larger than the matrix."""
    if isinstance(matrix, np.ndarray):
        sample = matrix[:: len(matrix) // 64 + 1]
        sizes = np.einsum("ij,ij->j", sample, sample, dtype=float) / len(sample)
        most = _MOST_COLUMNS
        sizes *= costs.sum()
    else:
        sizes = combine(design(matrix), costs[None], threads, squared=True)[0, : matrix.shape[1]]
        most = min(_MOST_COLUMNS, max(16, matrix.nnz // matrix.shape[0]))
    large = np.flatnonzero((sizes > least) & (sizes < 1e300))
    large, most = large[np.argsort(-sizes[large])], min(most, matrix.shape[0] // 2)
    if len(large) > most and sizes[large[most]] > _STANDS_OUT * sizes[large[0]]:
        return large[:0]  # the data is large as a whole, and turning a few columns gains nothing
    return np.sort(large[:most])


def collinear_columns(
    matrix: Rows, costs: Array, has_hessian: bool, has_intercept: bool, threads: Threads
) -> Array:
    """The large ones, if they are collinear. `costs` are the rows' weights over the penalty's."""
    if not len(columns := _large_columns(matrix, costs, _LARGE[has_hessian], threads)):
        return columns
    sample = matrix[:: matrix.shape[0] // _SAMPLE_ROWS + 1][:, columns]
    sample = _block(sample, float(has_intercept), is_centred=False)[0]
    sample /= np.maximum(np.linalg.norm(sample, axis=0), 1e-300)
    is_collinear = np.linalg.svd(sample, compute_uv=False)[-1] < _COLLINEAR[has_hessian]
    return columns if is_collinear else columns[:0]


def rotation_of(
    matrix: Rows, columns: Array, bias: float = 0.0, is_centred: bool = False
) -> Rotation:
    """An intercept is either the penalised weight of the feature `bias`, or free: `is_centred`."""
    is_dense = isinstance(matrix, np.ndarray)
    require_memory(16 * matrix.size + 40 * matrix.shape[0] * len(columns), "A rotated copy of X")
    block, centre = _block(matrix[:, columns], bias, is_centred)
    axes = np.linalg.svd(np.linalg.qr(block, mode="r"))[2].T
    others = np.setdiff1d(np.arange(matrix.shape[1]), columns)
    if is_dense:
        rotated = frozen(np.ascontiguousarray(np.c_[matrix[:, others], block @ axes]))
    else:
        rotated = scipy.sparse.hstack(
            [matrix[:, others], scipy.sparse.csr_array(block @ axes)], "csr"
        )
    return Rotation(others, columns, centre, axes, rotated)
