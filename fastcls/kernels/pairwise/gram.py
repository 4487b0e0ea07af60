"""Kernel matrices."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_dtype, as_floats, as_rows, check_out
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.pairwise.embedding import Embedding, Form
from fastcls.kernels.pairwise.kernel_functions import (
    Gaussian,
    KernelFunction,
    kernel_function,
    overflow,
)
from fastcls.kernels.pairwise.kernel_sums import KernelSums
from fastcls.runtime import GROUP, Array, Threads, aligned, inline, require_memory, worker
from fastcls.runtime.simd.access import load, spill, store_rest
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import fill, fma, minimum
from fastcls.runtime.tile import group_from, pack, transpose

_TASK_BYTES = 2**31  # of features, times the pairs that take them
BLOCK = 192  # the side of a task's square: whole groups and whole panels, within the L2 cache


@inline
def _fill_block(
    function: KernelFunction,
    rows: Array,
    panels: Array,
    top: int,
    left: int,
    symmetric: bool,
    out: Array,
) -> bool:
    """Say whether all the block's values are finite."""
    width = panels.shape[2]
    bottom = minimum(top + BLOCK, out.shape[0])
    right = minimum(left + BLOCK, out.shape[1])
    probe = fill(out, 0.0)
    for row in range(top, bottom, GROUP):
        group = group_from(row, bottom)
        for column in range(left, minimum(right, row + GROUP) if symmetric else right, width):
            panel = panels[column // width]
            totals = spill(function.totals(panel, rows, group))
            for member in range(minimum(GROUP, bottom - row)):
                values = function.finish(load(totals, (member, 0)))
                probe = fma(values, 0.0, probe)  # NaN once any value is not finite
                store_rest(out, (row + member, column), values)
    return lane_sum(probe) == 0


@worker
def _fill_strip(
    task: int,
    _: int,
    function: KernelFunction,
    rows: Array,
    panels: Array,
    length: int,
    symmetric: bool,
    out: Array,
    overflowed: Array,
) -> None:
    """Threads take different bands of rows, so that each fresh page is faulted in only once."""
    n_bands = (len(out) + BLOCK - 1) // BLOCK
    top = task % n_bands * BLOCK
    start = task // n_bands * length
    height = minimum(BLOCK, len(out) - top)
    for left in range(
        start, minimum(start + length, top + 1 if symmetric else out.shape[1]), BLOCK
    ):
        if not _fill_block(function, rows, panels, top, left, symmetric, out):
            overflowed[0] = True
        if symmetric and left < top:
            transpose(out, (top, left), (height, BLOCK), out, (left, top))
        elif symmetric:
            for i in range(top, top + height):
                for j in range(top, i):
                    out[j, i] = out[i, j]


def _expanded(function: Gaussian, X: Array, Y: Array, threads: Threads) -> tuple:
    """The function and both sides in expanded form, where that pays and is accurate."""
    if min(len(X), len(Y)) >= 256 and X.shape[1] >= 8:
        mean = X[:: len(X) // 256].mean(axis=0, dtype=float)
        form = Embedding(function, mean, Form(X.dtype.name, expand=True))
        left = form.apply(X, threads)
        right = left if Y is X else form.apply(Y, threads)
        if form.suits(left) and form.suits(right):
            return form.function, left, right
    return function, X, Y


def evaluate(
    function: KernelFunction,
    X: Array,
    Y: Array,
    threads: Threads,
    may_expand: bool = True,
    out: Array | None = None,
) -> Array:
    """The kernel matrix of checked rows of one dtype; symmetry is used if Y is X.

    Without `may_expand`, a value's rounding does not depend on the other rows.
    """
    if out is None:
        require_memory(len(X) * len(Y) * X.itemsize, f"A {len(X):,} x {len(Y):,} kernel matrix")
        out = aligned((len(X), len(Y)), X.dtype)
    symmetric, is_gaussian = Y is X, isinstance(function, Gaussian)
    if may_expand and isinstance(function, Gaussian):
        function, X, Y = _expanded(function, X, Y, threads)
    overflowed = np.zeros(1, bool)
    band_bytes = len(Y) * BLOCK * (X.shape[1] + 30) * X.itemsize
    n_bands = -(-len(X) // BLOCK)
    n_strips = max(-(-4 * threads.size // max(1, n_bands)), band_bytes // _TASK_BYTES + 1)
    length = max(1, -(-len(Y) // (n_strips * BLOCK))) * BLOCK
    n_tasks = n_bands * -(-len(Y) // length)
    panels = pack(Y, threads)
    threads.run(_fill_strip, n_tasks, function, X, panels, length, symmetric, out, overflowed)
    if symmetric and is_gaussian:
        np.fill_diagonal(out, 1)
    if overflowed[0]:
        raise overflow(function, X.dtype)
    return out


def gram_matrix(
    X: Matrix,
    Y: Matrix | None = None,
    kernel: str = "rbf",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    *,
    out: Array | None = None,
    n_jobs: int | None = None,
) -> Array:
    """The kernel's value for every row of X with every row of Y.

    Parameters
    ----------
    X : array-like of shape (n, d)
    Y : array-like of shape (m, d), optional
        By default X, and then only half the matrix is computed.
    kernel : {"linear", "poly", "rbf", "sigmoid"}
        x.y, (gamma x.y + coef0)^degree, exp(-gamma |x - y|^2) or tanh(gamma x.y + coef0).
    gamma : float, optional
        By default 1 / d.
    degree : int
    coef0 : float
    out : ndarray, optional
        Takes the result.
    n_jobs : int, optional
        The number of threads; by default all cores.

    Returns
    -------
    ndarray of shape (n, m)
        float32 if all input is float32, else float64.
    """
    given: list[Any] = [
        np.asarray(a) if not hasattr(a, "tocsr") else a for a in (X, Y) if a is not None
    ]
    X = as_rows(given[0], "X")
    Y = X if Y is None else as_rows(given[1], "Y", X.shape[1])
    function = kernel_function(kernel, 1 / X.shape[1] if gamma is None else gamma, degree, coef0)
    result = np.float32 if all(a.dtype == np.float32 for a in given) else np.float64
    # An extreme gamma means extreme data, whose squares float32 cannot hold.
    working = result if 1e-24 < function.gamma < 1e24 else np.float64
    rows = as_dtype(X, working)
    columns = rows if Y is X else as_dtype(Y, working)
    out = check_out(out, (len(X), len(Y)), result, X, Y)
    values = evaluate(
        function, rows, columns, Threads(n_jobs), out=out if working is result else None
    )
    if out is None or values is out:
        return values.astype(result, copy=False)
    out[:] = values
    return out


def kernel_product(
    X: Matrix,
    coef: ArrayLike,
    queries: Matrix,
    kernel: str = "rbf",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    *,
    n_jobs: int | None = None,
) -> Array:
    """``gram_matrix(queries, X, ...) @ coef`` in float64, without storing the matrix.

    `coef` has shape (n,) or (n, outputs), and the result (m,) or (m, outputs).
    """
    rows, threads = as_rows(X, "X"), Threads(n_jobs)
    coefs = as_floats(coef, "coef", len(rows), *[None] * (np.ndim(coef) > 1))
    queries = as_rows(queries, "queries", rows.shape[1])
    function = kernel_function(kernel, 1 / rows.shape[1] if gamma is None else gamma, degree, coef0)
    if not len(queries):
        return np.empty((0, *coefs.shape[1:]))
    embedding = Embedding(function, np.zeros(rows.shape[1]), Form("float64"))
    ends = np.array([0, len(rows)])
    sums = KernelSums(
        embedding, rows, np.arange(len(rows)), ends, coefs.reshape(len(rows), -1).T, threads
    )(queries, threads)
    if not np.isfinite(sums).all():
        raise overflow(function, np.float64)
    return sums.reshape(len(queries), *coefs.shape[1:])
