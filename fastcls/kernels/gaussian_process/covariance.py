"""What a Gaussian process needs of its covariance function, and the most common one."""

import math
from collections.abc import Callable
from typing import Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import blas

from fastcls.kernels.data.checks import as_dtype, as_floats
from fastcls.kernels.data.parameters import check_real
from fastcls.kernels.pairwise.gram import evaluate
from fastcls.kernels.pairwise.kernel_functions import Gaussian
from fastcls.runtime import Array, Threads

Gradient = Callable[[np.ndarray], np.ndarray]
_LOG_BOUNDS = math.log(1e-5), math.log(1e5)


@runtime_checkable
class CovarianceFunction(Protocol):
    @property
    def theta(self) -> Array:
        """The logs of the free hyperparameters."""

    @property
    def bounds(self) -> Array:
        """Of `theta`: shape (hyperparameters, 2)."""

    def with_theta(self, theta: Array) -> Self: ...

    def matrix(self, rows: Array, threads: Threads) -> tuple[Array, Gradient]:
        """Of the rows with themselves; and from symmetric weights, their sum's slope in theta."""

    def between(self, rows: Array, others: Array, threads: Threads) -> Array: ...

    def diagonal(self, rows: Array) -> Array: ...


def _in_lengths(rows: Array, origin: Array, lengths: Array) -> Array:
    if len(lengths) not in (1, rows.shape[1]):
        raise ValueError(f"An RBF kernel must have 1 or {rows.shape[1]} length scales.")
    return as_dtype((rows - origin) / lengths, float)


def rbf_matrix(rows: Array, others: Array | None, lengths: Array, threads: Threads) -> Array:
    """exp(-|(x - y) / lengths|^2 / 2); with no `others`, of the rows with themselves."""
    if others is not None and len(lengths) == 1:
        return evaluate(
            Gaussian(0.5 / lengths[0] ** 2, 0.0, 0), rows, others, threads, may_expand=False
        )
    origin = (rows if others is None else others)[0]
    left = _in_lengths(rows, origin, lengths)
    right = left if others is None else _in_lengths(others, origin, lengths)
    return evaluate(Gaussian(0.5, 0.0, 0), left, right, threads, may_expand=False)


def rbf_gradient(rows: Array, lengths: Array, weighted: Array) -> Array:
    """In the log lengths, of the sum of `weighted`: the matrix times weights. It is overwritten."""
    # The sum of G_ij (x_i - x_j)^2, where the diagonal adds nothing but rounding.
    rows = _in_lengths(rows, rows.mean(axis=0), lengths)
    np.fill_diagonal(weighted, 0)
    adjoint = weighted.sum(axis=1)[:, None] * rows - blas.dgemm(1.0, weighted.T, rows)
    gradient = 2 * np.einsum("ij,ij->j", adjoint, rows)
    return gradient if len(lengths) > 1 else gradient.sum(keepdims=True)


class SquaredExponential:
    """variance exp(-|(x - y) / length_scale|^2 / 2), with one length or one for each feature."""

    def __init__(self, length_scale: ArrayLike = 1.0, variance: float = 1.0) -> None:
        self.length_scale = as_floats(np.ravel(length_scale), "length_scale", None)
        self.variance = check_real("variance", variance, 0, strict=True)
        check_real("length_scale", self.length_scale.min(), 0, strict=True)
        self.theta = np.log([self.variance, *self.length_scale])
        self.bounds = np.tile(_LOG_BOUNDS, (len(self.theta), 1))

    def with_theta(self, theta: Array) -> Self:
        return type(self)(np.exp(theta[1:]), np.exp(theta[0]))

    def matrix(self, rows: Array, threads: Threads) -> tuple[Array, Gradient]:
        values = self.variance * rbf_matrix(rows, None, self.length_scale, threads)

        def gradient(weights: Array) -> Array:
            weighted = weights * values
            return np.r_[weighted.sum(), rbf_gradient(rows, self.length_scale, weighted)]

        return values, gradient

    def between(self, rows: Array, others: Array, threads: Threads) -> Array:
        return self.variance * rbf_matrix(rows, others, self.length_scale, threads)

    def diagonal(self, rows: Array) -> Array:
        return np.full(len(rows), self.variance)
