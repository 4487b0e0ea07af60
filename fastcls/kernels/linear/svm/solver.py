"""The linear support vector classifier.

    minimise penalty(w) + sum of C_i loss(1 - y_i x_i.w)

for the penalty |w|^2 / 2 or |w|_1 and the hinge loss or its square. Newton's method with an exact
line search ends in a few steps whatever the features' units (Keerthi and DeCoste, JMLR 6, 2005).
The hinge is reached through a sequence of smooth losses: see `margins`. Data too wide for a Hessian
goes to `dual_descent` first, and Newton's method takes over only if that is slow.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.data.design import design, padded_width
from fastcls.kernels.data.products import combine, project
from fastcls.kernels.data.types import Rows, SparseMatrix
from fastcls.kernels.linear.rotation import collinear_columns, rotation_of
from fastcls.kernels.linear.svm.directions import (
    MOST_FACTORED,
    Columns,
    Hessians,
    can_factor,
    conjugate_direction,
    factored_direction,
    lasso_direction,
)
from fastcls.kernels.linear.svm.dual_descent import descend
from fastcls.kernels.linear.svm.margins import Margins, Totals, line_search, move
from fastcls.runtime import Array, Loop, blas_for, require_memory

_MOST_CELLS = 2**23  # of rows x problems that are solved side by side
_MOST_STIFFNESS = 1e6


class LinearSVMOptions(NamedTuple):
    is_l1: bool
    is_hinge: bool
    bias: float  # the constant feature; 0 for no intercept
    tol: float
    max_iter: int
    seed: int


class Fit(NamedTuple):
    weights: Array  # (problems, padded width)
    n_iter: Array
    is_converged: Array


def newton(
    matrix: Rows,
    costs: Array,
    alphas: Array,
    fit: Fit,
    options: LinearSVMOptions,
    loop: Loop,
    columns: Columns | None = None,
) -> None:
    """Continue the unconverged problems of `fit` in place, and for the hinge their `alphas`.

    With `columns`, L1 takes its steps from them rather than from a whole Hessian.
    """
    rows, threads, is_l1 = design(matrix, options.bias), loop.threads, options.is_l1
    live = np.flatnonzero(~fit.is_converged)
    if not len(live):
        return
    weights, changes = fit.weights[live], np.zeros((len(live), rows.n_rows))
    scores = project(rows, weights, threads) if weights.any() else changes.copy()
    stiffness = np.full(len(live), 0.5 if options.is_hinge else 2.0)
    margins = Margins(
        costs=costs[live],
        scores=scores,
        bases=alphas[live],
        stiffness=stiffness,
        signed_alphas=changes.copy(),
        curvatures=changes.copy(),
    )
    totals = move(margins, changes, 0 * stiffness, threads)
    hessians = Hessians(rows, threads) if can_factor(rows) and columns is None else None
    for _ in loop.inner().rounds(options.max_iter - fit.n_iter[live].max()):
        gradients = -combine(rows, margins.signed_alphas, threads)
        matrices: Any = hessians and hessians.at(margins.curvatures)
        most_gain = np.zeros(len(live))  # where the step's own gain could be an underestimate
        if is_l1:
            each = [None] * len(live) if matrices is None else matrices
            problems = zip(margins.curvatures, each, gradients, weights, strict=True)
            directions = np.array(
                [lasso_direction(columns, rows, *problem, threads) for problem in problems]
            )
            penalty = np.abs(weights).sum(axis=1)
            gain = penalty - (np.abs(weights + directions) + gradients * directions).sum(axis=1)
        else:
            if matrices is None:
                directions, most_gain = conjugate_direction(
                    rows, margins.curvatures, gradients + weights, threads
                )
            else:
                directions = factored_direction(matrices, gradients + weights)
            penalty = (weights * weights).sum(axis=1) / 2
            gain = -((gradients + weights) * directions).sum(axis=1)
        if not np.isfinite(gain).all():
            raise ValueError("The data's squares overflow float64: scale the features.")
        objective, changes = penalty + totals.loss, project(rows, directions, threads)
        steps = line_search(margins, changes, weights, directions, is_l1, threads)
        weights += steps[:, None] * directions
        totals = move(margins, changes, steps, threads)
        is_done = gain <= options.tol**2 * objective + 1e-15 * objective
        if options.is_hinge:
            is_settled = is_done | (gain <= 1e-3 * totals.slackness)
            is_done = is_settled & (totals.slackness <= options.tol / 10 * objective)
            margins.bases[is_settled] = alphas[live[is_settled]] = np.abs(
                margins.signed_alphas[is_settled]
            )
            margins.stiffness[is_settled] = np.minimum(
                3 * margins.stiffness[is_settled], _MOST_STIFFNESS
            )
            if is_settled.any():
                totals = move(margins, changes, 0 * steps, threads)
        is_done &= most_gain <= options.tol * objective
        fit.weights[live], fit.is_converged[live] = weights, is_done
        fit.n_iter[live] += 1
        if is_done.all():
            break
        if is_done.any():
            live, weights = live[~is_done], weights[~is_done]
            margins = Margins(*(part[~is_done] for part in margins))
            totals = Totals(*(part[~is_done] for part in totals))
            if hessians:
                hessians.keep(~is_done)


def _used_columns(matrix: SparseMatrix) -> Array:
    return np.flatnonzero(np.bincount(matrix.indices))


def _newton_in_row_space(
    matrix: Rows, costs: Array, alphas: Array, fit: Fit, options: LinearSVMOptions, loop: Loop
) -> None:
    """L2 weights are combinations of the rows, so few rows have a small Hessian at any width."""
    places = np.arange(matrix.shape[1] + 1)
    if not isinstance(matrix, np.ndarray):
        places = np.append(_used_columns(matrix), matrix.shape[1])
        matrix = matrix[:, places[:-1]].toarray()
    columns = np.vstack([matrix.T, np.full(len(matrix), options.bias)], dtype=float)
    order = np.argsort(-np.abs(columns).max(axis=1))  # so that small features keep their digits
    basis, upper, pivots = scipy.linalg.qr(columns[order], mode="economic", pivoting=True)
    rows, size = as_dtype(upper.T[np.argsort(pivots)], float), len(upper)
    inner = np.zeros((len(costs), padded_width(design(rows))))
    is_open = ~fit.is_converged
    inner[:, :size] = fit.weights[:, places[order]] @ basis
    newton(rows, costs, alphas, fit._replace(weights=inner), options._replace(bias=0.0), loop)
    fit.weights[np.ix_(is_open, places[order])] = inner[is_open, :size] @ basis.T


def _newton_along_path(
    matrix: Rows,
    costs: Array,
    alphas: Array,
    fit: Fit,
    options: LinearSVMOptions,
    loop: Loop,
    large: Array,
) -> None:
    """For L1, through rising costs: a weak penalty would at first let in too many features."""
    slopes = combine(design(matrix, options.bias), costs, loop.threads)
    share = 30 / np.clip(np.abs(slopes).max(), 1, 1e30)
    columns = Columns(matrix.T if isinstance(matrix, np.ndarray) else matrix.T.tocsr(), large)
    while share < 0.3:
        stage = fit._replace(is_converged=fit.is_converged.copy())
        newton(matrix, share * costs, alphas, stage, options._replace(tol=0.03), loop, columns)
        share *= 4
    newton(matrix, costs, alphas, fit, options, loop, columns)


def train(
    matrix: Rows,
    labels: Array,
    positives: Array,
    costs: Callable[[int], Array],
    options: LinearSVMOptions,
    loop: Loop,
) -> Fit:
    """One problem for each positive label. `costs(label)` gives the rows' C in that problem."""
    if not (isinstance(matrix, np.ndarray) or matrix.has_canonical_format):
        matrix = matrix.copy()
        matrix.sum_duplicates()
    rows = design(matrix, options.bias)
    with blas_for(0, 1):
        has_hessian, has_intercept = can_factor(rows), options.bias > 0
        large = collinear_columns(
            matrix, costs(positives[0]), has_hessian, has_intercept, loop.threads
        )
    if options.is_l1 or not len(large):
        return _train(matrix, labels, positives, costs, options, loop, large)
    rotation = rotation_of(matrix, large, options.bias)
    fit = _train(rotation.matrix, labels, positives, costs, options._replace(bias=0.0), loop, large)
    weights, size = np.zeros((len(positives), padded_width(rows))), rotation.matrix.shape[1]
    weights[:, :size] = rotation.backward(fit.weights[:, :size])
    return fit._replace(weights=weights)


def _train(
    matrix: Rows,
    labels: Array,
    positives: Array,
    costs: Callable[[int], Array],
    options: LinearSVMOptions,
    loop: Loop,
    large: Array,
) -> Fit:
    """`large` are the collinear columns. If there are any, coordinate descent would crawl."""
    rows = design(matrix, options.bias)
    shape = len(positives), padded_width(rows)
    require_memory(
        24 * shape[0] * shape[1], f"{shape[0]:,} weight vectors of {shape[1]:,} features"
    )
    whole = Fit(np.zeros(shape), np.zeros(shape[0], int), np.zeros(shape[0], bool))
    cells = rows.n_rows + (shape[1] ** 2 if can_factor(rows) else shape[1])
    is_short = not can_factor(rows) and rows.n_rows < MOST_FACTORED
    if is_short and not isinstance(matrix, np.ndarray):
        is_short = rows.n_rows * len(_used_columns(matrix)) <= _MOST_CELLS + 4 * matrix.nnz
    size = max(1, _MOST_CELLS // (cells + rows.n_rows**2 if is_short else cells))
    for first in range(0, len(positives), size):
        fit = Fit(*(part[first : first + size] for part in whole))
        signed = np.array(
            [np.where(labels == c, 1, -1) * costs(c) for c in positives[first : first + size]]
        )
        alphas = np.zeros((len(signed), rows.n_rows if options.is_hinge else 0))
        if not (options.is_l1 or can_factor(rows) or len(large)):
            most = options.max_iter // 2
            descent = descend(rows, signed, options.is_hinge, options.tol, most, options.seed, loop)
            fit.weights[:], fit.n_iter[:] = descent.weights, descent.progress["epochs"]
            fit.is_converged[:] = descent.progress["is_converged"]
            alphas = descent.alphas[:, : alphas.shape[1]]
        solve: Callable[..., None] = newton
        if options.is_l1 and (len(large) or not can_factor(rows)):
            solve = partial(_newton_along_path, large=large)
        elif is_short and not fit.is_converged.all():
            solve = _newton_in_row_space
        with (
            blas_for(rows.n_features if can_factor(rows) else 0, loop.threads.allowed()),
            np.errstate(over="ignore", invalid="ignore"),
        ):
            solve(matrix, signed, alphas, fit, options, loop)
        loop.report((first + size) / len(positives))
    return whole
