"""Kernel matrices."""

from typing import Any

import numpy as np

from fastcls.kernels.checks import as_dtype, as_rows
from fastcls.kernels.kernel_functions import KernelFunction, kernel_function
from fastcls.runtime.access import load, spill, store_rest
from fastcls.runtime.memory import aligned, require_memory
from fastcls.runtime.target import GROUP
from fastcls.runtime.threads import Team, worker
from fastcls.runtime.tile import group_from, pack, tile, tile_of, transpose
from fastcls.runtime.vectors import fill, fma, lane_sum, minimum

BLOCK = 192  # the side of a task's square: whole groups and whole panels, within the L2 cache


@worker
def _fill_block(
    task: int,
    _: int,
    function: Any,
    rows: np.ndarray,
    panels: np.ndarray,
    symmetric: bool,
    out: np.ndarray,
    overflowed: np.ndarray,
) -> None:
    (n_rows, n_columns), (_, depth, width) = out.shape, panels.shape
    across = (n_columns + BLOCK - 1) // BLOCK
    top, left = task // across * BLOCK, task % across * BLOCK
    if symmetric and left > top:
        return
    bottom, right = minimum(top + BLOCK, n_rows), minimum(left + BLOCK, n_columns)
    zeros = probe = fill(out, 0.0)
    for column in range(left, right, width):
        panel = panels[column // width]
        for row in range(top, bottom, GROUP):
            group = group_from(row, bottom)
            totals = spill(tile(function, tile_of(zeros), panel, rows, group, 0, depth))
            for member in range(minimum(GROUP, bottom - row)):
                values = function.finish(load(totals, (member, 0)))
                probe = fma(values, 0.0, probe)  # NaN once any value is not finite
                store_rest(out, (row + member, column), values)
    if lane_sum(probe) != 0:
        overflowed[0] = True
    if symmetric and left < top:
        transpose(out, (top, left), (bottom - top, right - left), out, (left, top))


def evaluate(function: KernelFunction, X: np.ndarray, Y: np.ndarray, team: Team) -> np.ndarray:
    """The kernel matrix of checked rows of one dtype; symmetry is used if Y is X."""
    require_memory(len(X) * len(Y) * X.itemsize, f"A {len(X):,} x {len(Y):,} kernel matrix")
    out, overflowed = aligned((len(X), len(Y)), X.dtype), np.zeros(1, bool)
    n_tasks = -(-len(X) // BLOCK) * -(-len(Y) // BLOCK)
    nanoseconds = out.size * (X.shape[1] + 30) * X.itemsize / 200
    team.run(_fill_block, n_tasks, nanoseconds, function, X, pack(Y, team), Y is X, out, overflowed)
    if overflowed[0]:
        raise ValueError(
            f"The {type(function).__name__.lower()} kernel overflows {X.dtype} with "
            f"gamma={function.gamma:g}, degree={function.degree}, coef0={function.coef0:g}: "
            "scale the data, or lower these parameters."
        )
    return out


def gram_matrix(
    X: Any,
    Y: Any = None,
    kernel: str = "rbf",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    *,
    n_jobs: int | None = None,
) -> np.ndarray:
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
    n_jobs : int, optional
        The number of threads; by default all cores.

    Returns
    -------
    ndarray of shape (n, m)
        float32 if all input is float32, else float64.
    """
    given = [np.asarray(a) if not hasattr(a, "tocsr") else a for a in (X, Y) if a is not None]
    X = as_rows(given[0], "X")
    Y = X if Y is None else as_rows(given[1], "Y", X.shape[1])
    function = kernel_function(kernel, 1 / X.shape[1] if gamma is None else gamma, degree, coef0)
    result = np.float32 if all(a.dtype == np.float32 for a in given) else np.float64
    # An extreme gamma means extreme data, whose squares float32 cannot hold.
    working = result if 1e-24 < function.gamma < 1e24 else np.float64
    rows = as_dtype(X, working)
    columns = rows if Y is X else as_dtype(Y, working)
    return evaluate(function, rows, columns, Team(n_jobs)).astype(result, copy=False)
