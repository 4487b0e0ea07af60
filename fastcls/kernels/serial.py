"""Serial workers for your own @njit and prange code. They allocate nothing and start no threads.

Arrays are float32 or float64, in any layout. A wrong argument fills the results with NaN. It also
raises ValueError, except on a helper thread of `prange`, which would drop the error and with it the
rest of that thread's work.
"""

import numpy as np

from fastcls.kernels.neighbors.metrics import Euclidean, distance
from fastcls.kernels.neighbors.shortlists import NO_ROW, heap_sort, precedes, replace_root
from fastcls.kernels.pairwise.kernel_functions import Gaussian, Polynomial, Sigmoid
from fastcls.kernels.stats.softmax import exponentiate
from fastcls.runtime import Array, inline
from fastcls.runtime.compiler.foreign import can_raise
from fastcls.runtime.simd.access import any_stride, load_rest, store_rest
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import convert, fill, fma

LINEAR, POLYNOMIAL, RBF, SIGMOID = range(4)
_LANES = 8


@inline
def _refuse(result: Array) -> None:
    for at in range(len(result)):
        result[at] = np.nan
    if can_raise():
        raise ValueError("An array has the wrong length, or a setting is out of range.")


@inline
def nearest_rows(X: Array, query: Array, distances: Array, indices: Array) -> None:
    """Fill the two arrays with the Euclidean nearest rows to a float64 query, the nearest first.

    Where NaN leaves too few rows with a distance, the rest are NaN and -1.
    """
    for slot in range(len(indices)):
        indices[slot] = -1
    if X.shape[1] != len(query) or not 0 < len(distances) == len(indices) <= len(X):
        return _refuse(distances)
    for slot in range(len(distances)):
        distances[slot], indices[slot] = np.inf, NO_ROW
    for row in range(len(X)):
        length = distance(Euclidean(2.0), any_stride(X[row]), any_stride(query))
        if precedes(length, row, distances[0], indices[0]):
            replace_root(distances, indices, len(distances), length, row)
    heap_sort(distances, indices, len(distances))
    for slot in range(len(distances)):
        if indices[slot] == NO_ROW:
            distances[slot], indices[slot] = np.nan, -1


@inline
def kernel_row(
    X: Array, x: Array, kernel: int, gamma: float, degree: int, coef0: float, out: Array
) -> None:
    """out[i] = K(X[i], x), for LINEAR, POLYNOMIAL, RBF or SIGMOID, as in `gram_matrix`."""
    if X.shape != (len(out), len(x)) or not (LINEAR <= kernel <= SIGMOID and degree >= 0):
        return _refuse(out)
    zeros = fill(np.float64, 0.0, _LANES)
    for row in range(len(X)):
        total = zeros
        for j in range(0, len(x), _LANES):
            first = convert(load_rest(any_stride(X[row]), j, _LANES), zeros)
            second = convert(load_rest(any_stride(x), j, _LANES), zeros)
            total = (
                fma(first - second, first - second, total)
                if kernel == RBF
                else fma(first, second, total)
            )
        out[row] = lane_sum(total)
    for at in range(0, len(X), _LANES):
        values = convert(load_rest(any_stride(out), at, _LANES), zeros)
        if kernel == RBF:
            values = Gaussian(gamma, coef0, degree).finish(values)
        elif kernel == POLYNOMIAL:
            values = Polynomial(gamma, coef0, degree).finish(values)
        elif kernel == SIGMOID:
            values = Sigmoid(gamma, coef0, degree).finish(values)
        store_rest(any_stride(out), at, convert(values, out))


@inline
def softmax_row(scores: Array) -> float:
    """Turn scores into probabilities in place, and return their log-sum-exp."""
    row = any_stride(scores)
    top, total = exponentiate(row, len(row), fill(scores, 0.0, _LANES))
    for at in range(0, len(row), _LANES):
        store_rest(row, at, load_rest(row, at, _LANES) / total)
    return top + np.log(total)


@inline
def add_to_moments(x: Array, weight: float, count: float, mean: Array, squares: Array) -> float:
    """Take a row into a float64 mean and sum of squared deviations. Returns the new count."""
    if not len(x) == len(mean) == len(squares):
        _refuse(mean)
        return np.nan
    share = weight / (count + weight) if weight else 0.0
    means = any_stride(mean)
    sums = any_stride(squares)
    for j in range(0, len(x), _LANES):
        before = load_rest(means, j, _LANES)
        gap = convert(load_rest(any_stride(x), j, _LANES), before) - before
        store_rest(means, j, fma(gap, share, before))
        store_rest(sums, j, fma(gap * (count * share), gap, load_rest(sums, j, _LANES)))
    return count + weight
