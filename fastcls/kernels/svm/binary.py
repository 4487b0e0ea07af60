"""The solver for one two-class problem, on plain arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_rows
from fastcls.kernels.data.parameters import check_integer
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.pairwise.kernel_functions import Linear, TileRule, kernel_function, lookup
from fastcls.kernels.stats.samples import by_class
from fastcls.kernels.svm.training import Trainer, smo_options
from fastcls.runtime import Array, Loop, Threads


class SVMSolution(NamedTuple):
    """The decision value of x is the sum of coef_i K(x_i, x), plus the intercept."""

    coef: Array  # y alpha, for every row
    intercept: float
    n_iter: int
    converged: bool


def solve_svm(
    X: Matrix,
    y: ArrayLike,
    C: ArrayLike = 1.0,
    kernel: str = "rbf",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    *,
    tol: float = 1e-3,
    max_iter: int | None = None,
    shrinking: bool = True,
    cache_size: float = 200,
    start: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> SVMSolution:
    """Solve the dual of the soft-margin support vector machine by SMO.

    Parameters
    ----------
    X : array-like of shape (n, d)
        With ``kernel="precomputed"``, the (n, n) kernel matrix.
    y : array-like of -1 and +1, shape (n,)
    C : float or array-like of shape (n,)
        Each row's bound; 0 leaves the row out.
    kernel, gamma, degree, coef0
        As in `gram_matrix`.
    tol, max_iter, shrinking, cache_size, n_jobs
        As in `SVC`.
    start : array-like of shape (n,), optional
        Coefficients to start from. They need not be feasible.
    """
    rows, signs, threads = as_rows(X, "X"), np.asarray(y), Threads(n_jobs)
    if signs.shape != (len(rows),) or not np.isin(signs, [-1, 1]).all():
        raise ValueError(f"y must hold -1 or +1 for each of the {len(rows)} rows.")
    costs = _per_row(C, "C", len(rows))
    if not costs.any() or costs.min() < 0:
        raise ValueError("C must not be negative, nor zero for every row.")
    function: TileRule
    if kernel != "precomputed":
        function = kernel_function(
            kernel, 1 / rows.shape[1] if gamma is None else gamma, degree, coef0
        )
    elif rows.shape[0] == rows.shape[1]:
        function, rows = lookup(rows)
    else:
        raise ValueError(f"A precomputed kernel matrix must be square, got shape {rows.shape}.")
    budget = None if max_iter is None else check_integer("max_iter", max_iter, 0)
    options = smo_options(tol, budget, shrinking, cache_size)
    samples = by_class(1 * (signs < 0), costs, 2)
    first = None if start is None else _per_row(start, "start", len(rows))[None, samples.picks]
    trainer = Trainer(rows, samples, samples.weights, True, options, Loop(threads))
    machines = trainer.train(function, samples.moments(rows, threads).pooled(), first)
    coef, intercept = np.zeros(len(rows)), machines.intercepts[0]
    coef[samples.picks] = machines.coefs[0]
    if isinstance(function, Linear):  # it was solved on centred rows
        centre, used = machines.embedding.centre, coef != 0
        intercept -= coef[used] @ (rows[used] - centre) @ centre
    return SVMSolution(
        coef, float(intercept), int(machines.n_iter[0]), bool(machines.is_converged[0])
    )


def _per_row(values: ArrayLike, name: str, n_rows: int) -> Array:
    array = np.asarray(values, float)
    if array.shape not in ((), (n_rows,)) or not np.isfinite(array).all():
        raise ValueError(f"{name} must be a finite number, or one for each of the {n_rows} rows.")
    return np.full(n_rows, array)
