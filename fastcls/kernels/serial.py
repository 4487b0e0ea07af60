"""Serial workers for your own @njit and prange code. They allocate nothing and start no threads.

Arrays are float32 or float64, with a contiguous last axis. A wrong shape raises ValueError.
"""

import numpy as np

from fastcls.kernels.kernel_functions import Gaussian, Polynomial, Sigmoid
from fastcls.kernels.neighbors.metrics import Euclidean, distance
from fastcls.kernels.neighbors.shortlists import NO_ROW, heap_sort, precedes, replace_root
from fastcls.kernels.softmax import exponentiate
from fastcls.runtime.access import load_rest, store_rest
from fastcls.runtime.jit import inline
from fastcls.runtime.vectors import convert, fill, fma, lane_sum

LINEAR, POLYNOMIAL, RBF, SIGMOID = range(4)
_LANES = 8


@inline
def _require_row(row: np.ndarray, length: int) -> None:
    if row.shape[-1] != length or (length > 1 and row.strides[-1] != row.itemsize):
        raise ValueError("An array has the wrong length, or its last axis is not contiguous.")


@inline
def nearest_rows(
    X: np.ndarray, query: np.ndarray, distances: np.ndarray, indices: np.ndarray
) -> None:
    """Fill the two arrays with the Euclidean nearest rows to a float64 query, the nearest first."""
    _require_row(X, len(query))
    _require_row(query, len(query))
    if not 0 < len(distances) == len(indices) <= len(X):
        raise ValueError("distances and indices must have one length, from 1 to that of X.")
    for slot in range(len(distances)):
        distances[slot], indices[slot] = np.inf, NO_ROW
    for row in range(len(X)):
        length = distance(Euclidean(2.0), X[row], query)
        if precedes(length, row, distances[0], indices[0]):
            replace_root(distances, indices, len(distances), length, row)
    heap_sort(distances, indices, len(distances))


@inline
def kernel_row(
    X: np.ndarray,
    x: np.ndarray,
    kernel: int,
    gamma: float,
    degree: int,
    coef0: float,
    out: np.ndarray,
) -> None:
    """out[i] = K(X[i], x), for LINEAR, POLYNOMIAL, RBF or SIGMOID, as in `gram_matrix`."""
    _require_row(X, len(x))
    _require_row(x, len(x))
    _require_row(out, len(X))
    if not (LINEAR <= kernel <= SIGMOID and degree >= 0):
        raise ValueError("kernel must be one of the four constants, and degree not negative.")
    zeros = fill(np.float64, 0.0, _LANES)
    for row in range(len(X)):
        total = zeros
        for j in range(0, len(x), _LANES):
            first = convert(load_rest(X, (row, j), _LANES), zeros)
            second = convert(load_rest(x, j, _LANES), zeros)
            total = (
                fma(first - second, first - second, total)
                if kernel == RBF
                else fma(first, second, total)
            )
        out[row] = lane_sum(total)
    for at in range(0, len(X), _LANES):
        values = convert(load_rest(out, at, _LANES), zeros)
        if kernel == RBF:
            values = Gaussian(gamma, coef0, degree).finish(values)
        elif kernel == POLYNOMIAL:
            values = Polynomial(gamma, coef0, degree).finish(values)
        elif kernel == SIGMOID:
            values = Sigmoid(gamma, coef0, degree).finish(values)
        store_rest(out, at, convert(values, out))


@inline
def softmax_row(scores: np.ndarray) -> float:
    """Turn scores into probabilities in place, and return their log-sum-exp."""
    _require_row(scores, len(scores))
    top, total = exponentiate(scores, len(scores), fill(scores, 0.0, _LANES))
    for at in range(0, len(scores), _LANES):
        store_rest(scores, at, load_rest(scores, at, _LANES) / total)
    return top + np.log(total)


@inline
def add_to_moments(
    x: np.ndarray, weight: float, count: float, mean: np.ndarray, squares: np.ndarray
) -> float:
    """Take a row into a float64 mean and sum of squared deviations. Returns the new count."""
    _require_row(x, len(x))
    _require_row(mean, len(x))
    _require_row(squares, len(x))
    share = weight / (count + weight) if weight else 0.0
    for j in range(0, len(x), _LANES):
        before = load_rest(mean, j, _LANES)
        gap = convert(load_rest(x, j, _LANES), before) - before
        store_rest(mean, j, fma(gap, share, before))
        store_rest(squares, j, fma(gap * (count * share), gap, load_rest(squares, j, _LANES)))
    return count + weight
