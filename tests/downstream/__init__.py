"""A package that builds on fastcls's backend, through its documented names alone."""

import numba
import numpy as np

from fastcls.kernels import serial


@numba.njit
def canberra(x, y):
    total = 0.0
    for j in range(len(x)):
        total += abs(x[j] - y[j]) / (abs(x[j]) + abs(y[j]))
    return total


@numba.njit
def laplacian(x, y):
    return np.exp(-0.1 * np.abs(x - y).sum())


@numba.njit(parallel=True)
def neighbours(X, queries, k):
    distances, indices = np.empty((len(queries), k)), np.empty((len(queries), k), np.intp)
    for n in numba.prange(len(queries)):
        serial.nearest_rows(X, queries[n], distances[n], indices[n])
    return distances, indices


@numba.njit(parallel=True)
def attention(X, queries, kernel):
    out, logs = np.empty((len(queries), len(X))), np.empty(len(queries))
    for n in numba.prange(len(queries)):
        serial.kernel_row(X, queries[n], kernel, 0.1, 2, 1.0, out[n])
        logs[n] = serial.softmax_row(out[n])
    return out, logs


@numba.njit
def running_variance(X):
    count, mean, squares = 0.0, np.zeros(X.shape[1]), np.zeros(X.shape[1])
    for row in X:
        count = serial.add_to_moments(row, 1.0, count, mean, squares)
    return squares / count
