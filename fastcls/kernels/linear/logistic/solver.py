"""Logistic regression.

    minimise the sum of weight_i (-log P(y_i | x_i)) + l2 |W|^2 / 2 + l1 |W|_1

by L-BFGS on centred columns. The preconditioner is each class's own block of the Hessian, estimated
from a sample of the rows, so the columns' scales and correlations do not matter. Data too wide for
that gets a diagonal and a few common factors. Under L1, each new preconditioner comes with a
proximal Newton step, which decides what weights are in use. Two classes have one column of weights.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.data.design import design
from fastcls.kernels.data.products import combine
from fastcls.kernels.data.types import Rows
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.linear.lasso import solve_lasso
from fastcls.kernels.linear.logistic.curvature import (
    Inverse,
    block_inverse,
    common_factors,
    damp,
    factor_inverse,
    sampled_blocks,
    typical_spreads,
)
from fastcls.kernels.linear.logistic.few_classes import are_few
from fastcls.kernels.linear.logistic.loss import Loss, NetworkLoss, Passes, log_loss
from fastcls.kernels.linear.rotation import collinear_columns, rotation_of
from fastcls.kernels.solvers.lbfgs import LBFGS, inner
from fastcls.kernels.stats.moments import class_moments
from fastcls.kernels.stats.softmax import softmax
from fastcls.kernels.stats.training_set import Part
from fastcls.runtime import (
    Array,
    Loop,
    Threads,
    blas_for,
    cached,
    closeness,
    frozen,
    require_memory,
)

_MOST_BLOCK_CELLS = 2**24
_ROUGH_GOAL = 1e-6  # the relative gain at which float32 hands over
_MOST_STEPS = 32  # in an iteration; the first iterations have 1, 2, 4, ...


class LogisticOptions(NamedTuple):
    l1: float
    l2: float
    has_intercept: bool
    tol: float
    max_iter: int


def _column_moments(rows: Rows, weights: Array, threads: Threads) -> tuple[Array, Array]:
    """Weighted means and variances."""
    if isinstance(rows, np.ndarray):
        picks = np.flatnonzero(weights)
        moments = class_moments(rows, picks, weights[picks], np.array([0, len(picks)]), threads)
        return moments.means[0], moments.squares[0] / moments.counts[0]
    shares = (weights / weights.sum())[None]
    mean, square = (
        combine(design(rows), shares, threads, squared)[0, : rows.shape[1]]
        for squared in (False, True)
    )
    return mean, np.maximum(square - mean * mean, 1e-12 * square)


class _Problem:
    """The objective over flat (features + 1, outputs) weights, and its preconditioner."""

    def __init__(
        self, part: Part, options: LogisticOptions, threads: Threads, whole: Passes | None
    ) -> None:
        rows, _, weights, n_classes, _ = part
        self.rows, self.weights, self.options, self.threads = rows, weights, options, threads
        self.shape = rows.shape[1] + 1, n_classes if n_classes > 2 else 1
        require_memory(
            400 * self.shape[0] * self.shape[1],
            f"Fitting {self.shape[0] * self.shape[1]:,} weights",
        )
        mean, variances = (
            whole.column_moments() if whole else _column_moments(rows, weights, threads)
        )
        if not np.isfinite(variances).all():
            raise ValueError("The data's squares overflow float64: scale the features.")
        self.centre = mean * options.has_intercept
        self.spreads = np.append(variances + (mean - self.centre) ** 2, options.has_intercept)
        self.typical = np.append(typical_spreads(rows, self.spreads[:-1]), self.spreads[-1])
        self.is_penalised = (np.arange(self.shape[0]) < rows.shape[1])[:, None] * np.ones(
            self.shape[1]
        )
        sizes = np.r_[self.spreads[self.spreads > 0], weights.max()]
        is_tame = sizes.min() > 1e-12 and sizes.max() < 1e12
        is_single = isinstance(rows, np.ndarray) and rows.dtype == np.float32 and not whole
        starts_rough = (
            is_single and is_tame and rows.size > 2**22 and not are_few(n_classes, rows.shape[1])
        )
        if starts_rough:  # float32 is twice as fast, and good for all but the last digits
            self.centre = self.centre.astype(np.float32).astype(float)
        arguments = part, self.centre, threads
        self.exact_loss: Loss = whole.loss(self.centre) if whole else log_loss(*arguments)
        self.loss = NetworkLoss(*arguments, np.float32) if starts_rough else self.exact_loss
        size, n_outputs = self.shape
        self.n_sampled = max(2000, 4 * size)
        self.has_blocks = n_outputs * size**2 <= _MOST_BLOCK_CELLS
        self.has_blocks &= self._block_cost(size) < 100 * self.loss.cost + 1e8
        self.refresh_cost, self.factors, self.rest = (0.0, np.empty((0, size - 1)), self.spreads)
        if isinstance(rows, np.ndarray) and not (self.has_blocks or options.l1):
            self.factors, rest = common_factors(rows, self.centre, self.spreads[:-1])
            self.rest = np.append(rest, self.spreads[-1])

    def _block_cost(self, size: int) -> float:
        return self.shape[1] * size**2 * (min(self.n_sampled, len(self.weights)) / 40 + size / 10)

    def _all_classes(self, table: Array) -> Array:
        return table if table.shape[1] > 1 else table * [0.0, 1.0]

    def __call__(self, x: Array) -> tuple[float, Array]:
        loss, gradient = self.loss(self._all_classes(x.reshape(self.shape)))
        shrunk = x * self.is_penalised.ravel()
        gradient = (gradient[:, -self.shape[1] :] * (self.spreads > 0)[:, None]).ravel()
        return loss + self.options.l2 * inner(
            shrunk, shrunk
        ) / 2, gradient + self.options.l2 * shrunk

    @cached
    def _sample(self) -> tuple[Any, Array]:
        """Evenly spaced rows, and the weight that each stands for."""
        step = max(1, len(self.weights) // (10 * self.n_sampled)) | 1
        rows = self.rows[::step]
        rows = frozen(np.ascontiguousarray(rows)) if isinstance(rows, np.ndarray) else rows
        return rows, step * self.weights[::step]

    def _curvatures(self, table: Array) -> Array:
        """(outputs, sampled rows)."""
        (rows, weights), table = self._sample, self._all_classes(table)
        intercepts = table[-1] - np.einsum("j,jc->c", self.centre, table[:-1])
        scores = LinearScores(table[:-1].T, intercepts).scores(rows, self.threads)
        shares = np.ascontiguousarray(softmax(scores, self.threads).T[-self.shape[1] :])
        return (shares * (1 - shares) + 1e-30) * weights

    def _free_columns(self, weights: Array, gradient: Array) -> Array | None:
        """A block's columns, if it is affordable: under L1, those in use and the keenest others."""
        if not self.options.l1:
            return np.flatnonzero(self.spreads[:-1]) if self.has_blocks else None
        excess = (np.abs(gradient) - self.options.l1) / np.sqrt(self.rest[:-1] + 1e-300)
        used = np.flatnonzero(weights)
        idle = np.flatnonzero((weights == 0) & (self.spreads[:-1] > 0))
        columns = np.union1d(used, idle[np.argsort(-excess[idle])[: 64 + len(used) // 2]])
        is_cheap = self._block_cost(len(columns)) < 60 * self.loss.cost + 6e7
        return columns if is_cheap else None

    def _inverse(
        self, curvatures: Array, weights: Array, gradients: Array
    ) -> tuple[Inverse, Array | None]:
        """Some outputs' preconditioner; under L1 that of one, and its proximal Newton step."""
        (l1, l2, has_intercept, *_), totals = self.options, curvatures.sum(axis=1) + 1e-100
        (own, gradient), step = (weights[0], gradients[0]), None
        columns = self._free_columns(own[:-1], gradient[:-1])
        if columns is None:
            usual = self.rest * totals[0]
            diagonal = np.divide(
                1, usual + l2 * self.is_penalised[:, 0], out=0 * usual, where=usual > 0
            )
            return factor_inverse(self.factors * np.sqrt(totals[0]), diagonal), None
        self.refresh_cost += self._block_cost(len(columns)) * len(totals) / self.shape[1]
        centre = self.centre if has_intercept else None
        blocks = sampled_blocks(
            self._sample[0], columns, curvatures, centre, self.n_sampled, self.threads
        )
        damp(blocks, l2, self.typical[columns] * totals[:, None])
        if l1:
            shift, step = blocks.shifts[0], np.zeros(len(own))
            slopes = gradient[columns] - shift * gradient[-1]
            goal = solve_lasso(blocks.matrices[0] / l1, slopes / l1, own[columns])
            step[columns] = goal - own[columns]
            step[-1] = (-gradient[-1] / totals[0] - shift @ step[columns]) * has_intercept
            columns, blocks = columns[goal != 0], blocks.on(np.flatnonzero(goal))
        return block_inverse(blocks, columns, has_intercept), step

    def robust_gain(self, slope: Array) -> float:
        """What the columns with wild values would promise, but for those values' curvature."""
        is_wild = self.typical < self.spreads
        bends = self.typical[is_wild, None] * self.weights.sum() + self.options.l2
        return float((slope.reshape(self.shape)[is_wild] ** 2 / bends).sum())

    def curvature(self, x: Array, gradient: Array) -> tuple[Inverse, Array | None]:
        """A preconditioner; under L1, a proximal Newton step too, if the blocks are small."""
        table, slopes = x.reshape(self.shape), gradient.reshape(self.shape)
        curvatures, self.refresh_cost = self._curvatures(table), 0.0
        totals = curvatures.sum(axis=1) + 1e-100
        ratios = np.ones(1)
        parts = [slice(None)]
        if not (self.options.l1 or table[:-1].any()):  # the Hessians differ only by a factor
            curvatures = curvatures.mean(axis=0, keepdims=True)
            ratios = np.clip(totals.mean() / totals, 1e-3, 1e3)[:, None]
        elif self.options.l1 or not (self.has_blocks and isinstance(self.rows, np.ndarray)):
            parts = [slice(output, output + 1) for output in range(len(totals))]
        found = [self._inverse(curvatures[part], table.T[part], slopes.T[part]) for part in parts]
        inverses, steps = zip(*found, strict=True)
        # All classes may shift together without changing the loss: stay off that flat direction.
        is_level = self.shape[1] > 1 and not self.options.l1

        def level(vectors: Array) -> Array:
            return vectors - vectors.sum(axis=0) / len(vectors) if is_level else vectors

        def apply(vector: Array) -> Array:
            vectors = level(vector.reshape(self.shape).T.copy())
            for inverse, part in zip(inverses, parts, strict=True):
                vectors[part] = inverse(vectors[part])
            return level(vectors * ratios).T.ravel()

        has_steps = all(step is not None for step in steps)
        return apply, np.array(steps).T.ravel() if has_steps else None

    def least_penalised(self, x: Array) -> Array:
        """The weights shifted together, feature by feature, to where the penalty is least."""
        table, (l1, l2, *_), n = x.reshape(self.shape).copy(), self.options, self.shape[1]
        ordered, ranks = np.sort(table[:-1], axis=1), np.arange(n + 1)
        if l2:  # between two neighbouring weights the best shift has a closed form
            shifts = ordered.mean(axis=1, keepdims=True) + l1 * (n - 2 * ranks) / (l2 * n)
            shift = np.median(np.c_[ordered, shifts], axis=1)
        else:
            shift = np.clip(0, ordered[:, (n - 1) // 2], ordered[:, n // 2])
        table[:-1] -= shift[:, None]
        return table.ravel()


def _row_space_start(part: Part, options: LogisticOptions, loop: Loop) -> Array:
    """Without L1 the optimum is a combination of the rows: solve for that, in few dimensions."""
    centre = part.rows.mean(axis=0, dtype=float) * options.has_intercept
    gaps = part.rows - centre
    values, vectors = np.linalg.eigh(gaps @ gaps.T)
    is_kept = values > 1e-12 * values[-1]
    roots, vectors = np.sqrt(values[is_kept]), vectors[:, is_kept]
    reduced = frozen(np.ascontiguousarray(vectors * roots))
    tight = options._replace(tol=options.tol / 10)
    table = _minimise(part._replace(rows=reduced), None, tight, loop, None)[0]
    coef = gaps.T @ (vectors / roots @ table[:-1])
    return np.vstack([coef, table[-1] - centre @ coef])


@blas_for(0, 1)
def train(
    part: Part,
    start: Array | None,
    options: LogisticOptions,
    loop: Loop,
    whole: Passes | None = None,
) -> tuple[Array, int, bool]:
    """The (features + 1, outputs) weights, intercepts last; the iterations; convergence.

    With `whole`, the loss is that one's, and the rows are a sample of it for the preconditioner.
    """
    rows, _, weights, n_classes, _ = part
    has_hessian = (
        isinstance(rows, np.ndarray) and n_classes * rows.shape[1] ** 2 < _MOST_BLOCK_CELLS
    )
    costs = weights / (options.l2 or 1e-6 * weights.mean())
    columns = np.empty(0)
    if not (options.l1 or whole):
        columns = collinear_columns(rows, costs, has_hessian, options.has_intercept, loop.threads)
    if not len(columns):
        return _minimise(part, start, options, loop, whole)
    rotation = rotation_of(rows, columns, is_centred=options.has_intercept)
    if start is not None:
        intercept = start[-1] + rotation.centre @ start[rotation.columns]
        start = np.vstack([rotation.forward(start[:-1].T).T, intercept])
    table, n_iter, is_converged = _minimise(
        part._replace(rows=rotation.matrix), start, options, loop, None
    )
    table[:-1] = rotation.backward(table[:-1].T).T
    table[-1] -= rotation.centre @ table[rotation.columns]
    return table, n_iter, is_converged


def _minimise(
    part: Part, start: Array | None, options: LogisticOptions, loop: Loop, whole: Passes | None
) -> tuple[Array, int, bool]:
    rows, labels, weights, n_classes, _ = part
    problem = _Problem(part, options, loop.threads, whole)
    table = np.zeros(problem.shape)
    l1 = options.l1 * problem.is_penalised.ravel() if options.l1 else None
    if options.has_intercept:
        logs = np.log(np.bincount(labels, weights, n_classes))
        table[-1] = logs - logs.mean() if n_classes > 2 else logs[1] - logs[0]
    solver = LBFGS(problem, table.ravel(), l1)
    is_wide = isinstance(rows, np.ndarray) and 5 * len(rows) < rows.shape[1] < 2**24 / len(rows)
    is_wide &= len(weights) < 500 and weights.all() and 1e-100 < problem.spreads[:-1].max() < 1e100
    if (
        is_wide
        and options.l2
        and options.max_iter > 20
        and not (options.l1 or whole or start is not None)
    ):
        start = _row_space_start(part, options, loop)
    if start is not None:
        table = start * (problem.spreads[:, None] > 0)
        table[-1] += problem.centre @ start[:-1]
        if n_classes > 2 and not options.l1:
            table -= table.mean(axis=1, keepdims=True)
        solver = min(solver, LBFGS(problem, table.ravel(), l1), key=lambda each: each.value)
    # Separable data has no finite optimum: stop once no row's error can exceed tol.
    enough = 0.0 if options.l1 or options.l2 else options.tol * weights[weights > 0].min()
    rounding = 2e-16 * weights.sum()  # of the loss: under a faint penalty, it is all that is left
    enough = max(enough, 10 * rounding)
    n_iter, is_converged, refreshed_at, goal = 0, False, -np.inf, max(options.tol**2, 1e-15)
    for n_iter in loop.rounds(options.max_iter):
        # A new preconditioner is due once the passes since the last have cost as much as it does.
        spent = (solver.n_calls - refreshed_at) * (problem.loss.cost + 1e5)
        if is_fresh := spent >= problem.refresh_cost:
            if options.l1 and n_classes > 2:
                solver.restart(problem.least_penalised(solver.x))
            solver.precondition, leap = problem.curvature(solver.x, solver.gradient)
            refreshed_at = solver.n_calls
            solver.forget()
        for step in range(min(_MOST_STEPS, 2 ** (n_iter - 1))):
            has_moved = (
                solver.leap(leap) if is_fresh and step == 0 and leap is not None else solver.step()
            )
            if problem.loss is not problem.exact_loss and (
                not has_moved or solver.gain <= _ROUGH_GOAL * solver.value
            ):
                problem.loss = problem.exact_loss
                solver.reevaluate()
                continue
            is_calm = (
                solver.gain <= goal * solver.value + rounding
                and problem.robust_gain(solver.slope) <= 1e-4 * solver.value + rounding
            )
            if is_calm or solver.value <= enough or not has_moved:
                # A stale model of the curvature can promise too little, so a fresh one must agree.
                is_checked = is_fresh and (step == 0 or (n_iter > 3 and not options.l1))
                is_near = solver.gain <= _ROUGH_GOAL * solver.value + 100 * rounding or is_calm
                is_converged = (is_checked and is_near) or solver.value <= enough
                refreshed_at = -np.inf
                break
            if loop.is_overdue:
                break
        refreshed_at = refreshed_at if leap is None else -np.inf  # only a leap admits new weights
        loop.report(closeness(solver.gain / max(solver.value, 1e-300), 1, goal))
        if is_converged:
            break
    table = solver.x.reshape(problem.shape).copy()
    table[-1] -= np.einsum("j,jc->c", problem.centre, table[:-1])
    if n_classes > 2:
        table[-1] -= table[-1].mean()
    return table, n_iter, is_converged
