"""scikit-learn's kernel objects on our kernels: their values, and gradients through them.

RBF, constant, white and dot-product kernels, and their sums and products, are compiled. Any other
part is computed by its own object.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.gaussian_process.kernels import (
    RBF,
    ConstantKernel,
    DotProduct,
    Kernel,
    Product,
    Sum,
    WhiteKernel,
)

from fastcls.kernels.data.checks import require_finite
from fastcls.kernels.gaussian_process.covariance import Gradient, rbf_gradient, rbf_matrix
from fastcls.kernels.pairwise import gram
from fastcls.kernels.pairwise.kernel_functions import Linear
from fastcls.runtime import Threads

SHAPELESS = ConstantKernel, WhiteKernel, Sum, Product  # they need no vectors, but take them


class Values(NamedTuple):
    kernel: Kernel
    rows: np.ndarray
    matrix: Any  # or a number for all entries
    parts: tuple["Values", ...] = ()


def evaluate(
    kernel: Kernel, rows: np.ndarray, others: np.ndarray | None, threads: Threads
) -> Values:
    """With no `others`, of the rows with themselves: only then does white noise count."""
    kind = type(kernel)
    matrix: Any
    if kind in (Sum, Product):
        parts = (
            evaluate(kernel.k1, rows, others, threads),
            evaluate(kernel.k2, rows, others, threads),
        )
        first, second = (part.matrix for part in parts)
        if kind is Product and np.isscalar(first) and first == 1:
            return Values(kernel, rows, second, parts)
        return Values(kernel, rows, first + second if kind is Sum else first * second, parts)
    if kind is ConstantKernel:
        matrix = float(kernel.constant_value)
    elif kind is WhiteKernel:
        matrix = np.diag(np.full(len(rows), float(kernel.noise_level))) if others is None else 0.0
    elif kind is DotProduct:
        matrix = gram.evaluate(
            Linear(1.0, 0.0, 0), rows, rows if others is None else others, threads
        )
        matrix += kernel.sigma_0**2
    elif kind is RBF:
        matrix = rbf_matrix(rows, others, np.ravel(kernel.length_scale), threads)
    else:
        require_finite(matrix := kernel(rows, others), "The kernel's result")
    return Values(kernel, rows, matrix)


def as_matrix(values: Values, n_rows: int, n_columns: int) -> np.ndarray:
    is_number = np.isscalar(values.matrix)
    return (
        np.full((n_rows, n_columns), values.matrix)
        if is_number
        else np.ascontiguousarray(values.matrix)
    )


def pull_back(values: Values, weights: np.ndarray) -> np.ndarray:
    """The gradient in the log hyperparameters of the sum of values times symmetric weights."""
    kernel, kind = values.kernel, type(values.kernel)
    if kernel.n_dims == 0:
        return np.empty(0)
    if kind in (Sum, Product):
        gradients = []
        for part, other in zip(values.parts, values.parts[::-1], strict=True):
            if kind is Sum or np.isscalar(other.matrix):
                gradients.append(pull_back(part, weights) * (1 if kind is Sum else other.matrix))
            else:
                gradients.append(pull_back(part, weights * other.matrix))
        return np.concatenate(gradients)
    if kind is ConstantKernel or kind is DotProduct:
        return np.array(
            [weights.sum() * (values.matrix if kind is ConstantKernel else 2 * kernel.sigma_0**2)]
        )
    if kind is WhiteKernel:
        return np.array([weights.trace() * kernel.noise_level])
    if kind is RBF:
        return rbf_gradient(values.rows, np.ravel(kernel.length_scale), weights * values.matrix)
    return np.einsum("ij,ijk->k", weights, kernel(values.rows, eval_gradient=True)[1])


class Adapter:
    """A scikit-learn kernel as a `CovarianceFunction`."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    theta = property(lambda self: self.kernel.theta)
    bounds = property(lambda self: self.kernel.bounds)

    def with_theta(self, theta: np.ndarray) -> "Adapter":
        return Adapter(self.kernel.clone_with_theta(theta))

    def matrix(self, rows: np.ndarray, threads: Threads) -> tuple[np.ndarray, Gradient]:
        values = evaluate(self.kernel, rows, None, threads)
        return as_matrix(values, len(rows), len(rows)), partial(pull_back, values)

    def between(self, rows: np.ndarray, others: np.ndarray, threads: Threads) -> np.ndarray:
        """In blocks, so that the parts of a compound kernel take little memory."""

        def block(part: np.ndarray, threads: Threads) -> np.ndarray:
            return as_matrix(evaluate(self.kernel, part, others, threads), len(part), len(others))

        return threads.map_rows(block, rows, max(1, 2**21 // len(others)))

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        return self.kernel.diag(rows)
