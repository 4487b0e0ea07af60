"""scikit-learn's kernel objects on our kernels: their values, and gradients through them.

RBF, constant, white and dot-product kernels, and their sums and products, are compiled. Any other
part is computed by its own object.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas
from sklearn.gaussian_process.kernels import (
    RBF,
    ConstantKernel,
    DotProduct,
    Product,
    Sum,
    WhiteKernel,
)

from fastcls.kernels.data.checks import as_dtype, require_finite
from fastcls.kernels.pairwise import gram
from fastcls.kernels.pairwise.kernel_functions import Gaussian, Linear
from fastcls.runtime.memory import new_result
from fastcls.runtime.parallel.threads import Threads

SHAPELESS = ConstantKernel, WhiteKernel, Sum, Product  # they need no vectors, but take them


class Values(NamedTuple):
    kernel: Any
    rows: np.ndarray
    matrix: Any  # or a number for all entries
    parts: tuple["Values", ...] = ()


def _in_lengths(kernel: RBF, rows: np.ndarray, origin: np.ndarray) -> np.ndarray:
    if np.size(kernel.length_scale) not in (1, rows.shape[1]):
        raise ValueError(f"{kernel!r} must have 1 or {rows.shape[1]} length scales.")
    return as_dtype((rows - origin) / np.ravel(kernel.length_scale), float)


def evaluate(kernel: Any, rows: np.ndarray, others: np.ndarray | None, threads: Threads) -> Values:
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
    elif kind is RBF and others is not None and np.size(kernel.length_scale) == 1:
        function = Gaussian(0.5 / np.ravel(kernel.length_scale)[0] ** 2, 0.0, 0)
        matrix = gram.evaluate(function, rows, others, threads, may_expand=False)
    elif kind is RBF:
        origin = (rows if others is None else others)[0]
        left = _in_lengths(kernel, rows, origin)
        right = left if others is None else _in_lengths(kernel, others, origin)
        matrix = gram.evaluate(Gaussian(0.5, 0.0, 0), left, right, threads, may_expand=False)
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


def between(kernel: Any, rows: np.ndarray, others: np.ndarray, threads: Threads) -> np.ndarray:
    """In blocks, so that the parts of a compound kernel take little memory."""
    out, step = new_result((len(rows), len(others))), max(1, 2**21 // len(others))
    if len(rows) <= step:
        return as_matrix(evaluate(kernel, rows, others, threads), *out.shape)
    for at in range(0, len(rows), step):
        out[at : at + step] = evaluate(kernel, rows[at : at + step], others, threads).matrix
    return out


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
        # The sum of G_ij (x_i - x_j)^2, where the diagonal adds nothing but rounding.
        rows = _in_lengths(kernel, values.rows, values.rows.mean(axis=0))
        weighted = weights * values.matrix
        np.fill_diagonal(weighted, 0)
        pulls = weighted.sum(axis=1)[:, None] * rows - blas.dgemm(1.0, weighted.T, rows)
        gradient = 2 * np.einsum("ij,ij->j", pulls, rows)
        return gradient if kernel.anisotropic else gradient.sum(keepdims=True)
    return np.einsum("ij,ijk->k", weights, kernel(values.rows, eval_gradient=True)[1])
