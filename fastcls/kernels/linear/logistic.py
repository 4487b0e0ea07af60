"""Logistic regression.

    minimise the sum of weight_i (-log P(y_i | x_i)) + l2 |W|^2 / 2 + l1 |W|_1

by L-BFGS on centred columns. The preconditioner is each class's own block of the Hessian, estimated
from a sample of the rows, so the columns' scales and correlations do not matter. Data too wide for
that gets the blocks' diagonals. Two classes have one column of weights, for the second.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastcls.kernels.lbfgs import LBFGS, inner
from fastcls.kernels.linear.design import design
from fastcls.kernels.linear.logistic_loss import LogLoss
from fastcls.kernels.linear.products import combine, scatter
from fastcls.kernels.linear.scores import LinearScores
from fastcls.kernels.moments import class_moments
from fastcls.kernels.softmax import softmax
from fastcls.runtime.loop import Loop, closeness
from fastcls.runtime.memory import frozen, require_memory
from fastcls.runtime.threads import Team

_MOST_BLOCK_CELLS = 2**24
_ROUGH_GOAL = 1e-6  # the relative gain at which float32 hands over
_MOST_STEPS = 32  # in an iteration; the first iterations have 1, 2, 4, ...


class Settings(NamedTuple):
    l1: float
    l2: float
    has_intercept: bool
    tol: float
    max_iter: int


def _column_moments(rows: Any, weights: np.ndarray, team: Team) -> tuple[np.ndarray, np.ndarray]:
    """Weighted means and variances."""
    if isinstance(rows, np.ndarray):
        picks = np.flatnonzero(weights)
        moments = class_moments(rows, picks, weights[picks], np.array([0, len(picks)]), team)
        return moments.means[0], moments.squares[0] / moments.counts[0]
    shares = (weights / weights.sum())[None]
    mean, square = (
        combine(design(rows), shares, team, squared)[0, : rows.shape[1]]
        for squared in (False, True)
    )
    return mean, np.maximum(square - mean * mean, 1e-12 * square)


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """Of a positive definite matrix with a unit diagonal; I, should rounding spoil it."""
    if len(matrix) < 100:  # LAPACK's Cholesky routines would wake threads that spin against ours
        return np.linalg.inv(matrix)
    factor, failure = lapack.dpotrf(matrix.T, lower=True)
    if failure:
        return np.eye(len(matrix))
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    return lower + np.tril(lower, -1).T


class _Problem:
    """The objective over flat (features + 1, outputs) weights, and its preconditioner."""

    def __init__(
        self,
        rows: Any,
        labels: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        settings: Settings,
        team: Team,
    ) -> None:
        self.rows, self.weights, self.settings, self.team = rows, weights, settings, team
        self.shape = rows.shape[1] + 1, n_classes if n_classes > 2 else 1
        require_memory(
            400 * self.shape[0] * self.shape[1],
            f"Fitting {self.shape[0] * self.shape[1]:,} weights",
        )
        mean, variances = _column_moments(rows, weights, team)
        if not np.isfinite(variances).all():
            raise ValueError("The data's squares overflow float64: scale the features.")
        self.centre = mean * settings.has_intercept
        self.spreads = np.append(variances + (mean - self.centre) ** 2, settings.has_intercept)
        self.is_penalised = (np.arange(self.shape[0]) < rows.shape[1])[:, None] * np.ones(
            self.shape[1]
        )
        sizes = np.r_[self.spreads[self.spreads > 0], weights.max()]
        is_tame = sizes.min() > 1e-12 and sizes.max() < 1e12
        dtypes: list[Any] = [np.float64]
        if (
            isinstance(rows, np.ndarray)
            and rows.dtype == np.float32
            and rows.size > 2**22
            and is_tame
        ):
            self.centre = self.centre.astype(np.float32).astype(float)
            dtypes.insert(0, np.float32)  # twice as fast, and good for all but the last digits
        losses = [
            LogLoss(rows, labels, weights, n_classes, self.centre, team, dtype) for dtype in dtypes
        ]
        self.loss, self.exact_loss = losses[0], losses[-1]
        size, n_outputs = self.shape
        self.n_sampled = max(2000, 4 * size)
        self.block_nanoseconds = (
            n_outputs * size**2 * (min(self.n_sampled, len(weights)) / 40 + size / 10)
        )
        self.has_blocks = (
            n_outputs * size**2 <= _MOST_BLOCK_CELLS
            and self.block_nanoseconds < 100 * self.loss.nanoseconds + 2e7
        )

    def _all_classes(self, table: np.ndarray) -> np.ndarray:
        return table if table.shape[1] > 1 else np.c_[np.zeros(len(table)), table]

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = self.loss(self._all_classes(x.reshape(self.shape)))
        shrunk = x * self.is_penalised.ravel()
        gradient = (gradient[:, -self.shape[1] :] * (self.spreads > 0)[:, None]).ravel()
        return loss + self.settings.l2 * inner(
            shrunk, shrunk
        ) / 2, gradient + self.settings.l2 * shrunk

    def _curvatures(self, table: np.ndarray) -> tuple[Any, np.ndarray]:
        """Evenly spaced rows, and their share of each output's curvature."""
        step = max(1, len(self.weights) // (10 * self.n_sampled)) | 1
        rows, table = self.rows[::step], self._all_classes(table)
        rows = frozen(np.ascontiguousarray(rows)) if isinstance(rows, np.ndarray) else rows
        intercepts = table[-1] - np.einsum("j,jc->c", self.centre, table[:-1])
        shares = softmax(LinearScores(table[:-1].T, intercepts).scores(rows, self.team), self.team)[
            :, -self.shape[1] :
        ]
        return rows, np.ascontiguousarray((shares * (1 - shares) + 1e-12).T) * (
            step * self.weights[::step]
        )

    def _block(self, rows: Any, curvatures: np.ndarray) -> np.ndarray:
        """One output's Hessian, from rows drawn at even steps through their curvature."""
        picks = np.flatnonzero(curvatures)
        if len(picks) > self.n_sampled:
            totals = curvatures.cumsum()
            drawn = np.searchsorted(
                totals, (np.arange(self.n_sampled) + 0.5) * (totals[-1] / self.n_sampled)
            )
            curvatures = np.bincount(drawn) * (totals[-1] / self.n_sampled)
            picks = np.flatnonzero(curvatures)
        sample = (
            rows[picks] if isinstance(rows, np.ndarray) else rows[picks].toarray()
        ) - self.centre
        if not len(picks):
            return np.zeros((self.shape[0],) * 2)
        return scatter(
            design(sample, float(self.settings.has_intercept)), curvatures[None, picks], self.team
        )[0]

    def preconditioner(self, x: np.ndarray) -> Any:
        table, (size, n_outputs) = x.reshape(self.shape), self.shape
        rows, curvatures = self._curvatures(table)
        usual = np.outer(self.spreads, curvatures.sum(axis=1) + 1e-12 * self.weights.sum())
        ridge = self.settings.l2 * self.is_penalised
        # All classes may shift together without changing the loss: stay off that flat direction.
        is_level = n_outputs > 1 and not self.settings.l1

        def level(vectors: np.ndarray) -> np.ndarray:
            return vectors - vectors.mean(axis=1, keepdims=True) if is_level else vectors

        if not self.has_blocks:
            inverse = np.divide(1, usual + ridge, out=np.zeros(self.shape), where=usual > 0)
            return lambda vector: level(level(vector.reshape(self.shape)) * inverse).ravel()
        inverses, is_sampled = np.empty((n_outputs, size, size)), len(self.weights) > self.n_sampled
        for c in range(n_outputs):
            if c and not table[:-1].any() and not self.settings.l1:  # the blocks differ by a factor
                inverses[c] = inverses[0] * np.clip(
                    curvatures[0].sum() / curvatures[c].sum(), 1e-3, 1e3
                )
                continue
            block = self._block(rows, curvatures[c])
            # A sample may miss a rare feature, and collinear ones make the block singular.
            is_missed = is_sampled & (block.diagonal() < 1e-2 * usual[:, c])
            diagonal = (
                block.diagonal() * (1 + 1e-10)
                + ridge[:, c]
                + usual[:, c] * np.where(is_missed, 1e-2, 1e-10)
            )
            if self.settings.l1:  # weights at 0 mostly stay there, so they cannot help the others
                is_free = (table[:, c] != 0) | (self.is_penalised[:, c] == 0)
                block *= np.outer(is_free, is_free)
            scales = np.divide(1, np.sqrt(diagonal), out=np.zeros(size), where=usual[:, c] > 0)
            block *= np.outer(scales, scales)
            np.fill_diagonal(block, 1)
            inverses[c] = _inverse(block) * np.outer(scales, scales)
        return lambda vector: level(
            np.einsum("cij,cj->ic", inverses, level(vector.reshape(self.shape)).T.copy())
        ).ravel()

    def least_penalised(self, x: np.ndarray) -> np.ndarray:
        """The weights shifted together, feature by feature, to where the penalty is least."""
        table, (l1, l2, *_), n = x.reshape(self.shape).copy(), self.settings, self.shape[1]
        ordered, ranks = np.sort(table[:-1], axis=1), np.arange(n + 1)
        if l2:  # between two neighbouring weights the best shift has a closed form
            shifts = ordered.mean(axis=1, keepdims=True) + l1 * (n - 2 * ranks) / (l2 * n)
            shift = np.median(np.c_[ordered, shifts], axis=1)
        else:
            shift = np.clip(0, ordered[:, (n - 1) // 2], ordered[:, n // 2])
        table[:-1] -= shift[:, None]
        return table.ravel()


def train(
    rows: Any,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    start: np.ndarray | None,
    settings: Settings,
    loop: Loop,
) -> tuple[np.ndarray, int, bool]:
    """The (features + 1, outputs) weights, intercepts last; the iterations; convergence."""
    problem = _Problem(rows, labels, weights, n_classes, settings, loop.team)
    table = np.zeros(problem.shape)
    if start is not None:
        table[:] = start
        table[-1] = (table[-1] + problem.centre @ table[:-1]) * settings.has_intercept
        table[:-1] *= problem.spreads[:-1, None] > 0
        table -= table.mean(axis=1, keepdims=True) * (n_classes > 2 and not settings.l1)
    elif settings.has_intercept:
        logs = np.log(np.bincount(labels, weights, n_classes))
        table[-1] = logs - logs.mean() if n_classes > 2 else logs[1] - logs[0]
    solver = LBFGS(
        problem, table.ravel(), settings.l1 * problem.is_penalised.ravel() if settings.l1 else None
    )
    # Separable data has no finite optimum: stop once no row's error can exceed tol.
    enough = settings.tol * weights[weights > 0].min() * (not (settings.l1 or settings.l2))
    n_iter, is_converged, refreshed_at, goal = 0, False, -np.inf, max(settings.tol**2, 1e-15)
    while n_iter < settings.max_iter and not (is_converged or loop.is_overdue):
        # A new preconditioner is due once the passes since the last have cost as much as it does.
        spent = (solver.n_calls - refreshed_at) * (problem.loss.nanoseconds + 1e5)
        if is_fresh := spent >= problem.block_nanoseconds * problem.has_blocks:
            if settings.l1 and n_classes > 2:
                solver.restart(problem.least_penalised(solver.x))
            solver.precondition, refreshed_at = problem.preconditioner(solver.x), solver.n_calls
            solver.forget()
        for step in range(min(_MOST_STEPS, 2**n_iter)):
            has_moved = solver.step()
            if problem.loss is not problem.exact_loss and (
                not has_moved or solver.gain <= _ROUGH_GOAL * solver.value
            ):
                problem.loss = problem.exact_loss
                solver.reevaluate()
                continue
            if solver.gain <= goal * solver.value or solver.value <= enough or not has_moved:
                # A stale model of the curvature can promise too little, so a fresh one must agree.
                is_converged = (is_fresh and step == 0) or solver.value <= enough
                is_converged |= (
                    not settings.l1 and solver.gain <= goal * solver.value and refreshed_at > 4
                )
                refreshed_at = refreshed_at if is_converged else -np.inf
                break
            if loop.is_overdue:
                break
        n_iter += 1
        loop.report(closeness(solver.gain / max(solver.value, 1e-300), 1, goal))
    table = solver.x.reshape(problem.shape).copy()
    table[-1] -= np.einsum("j,jc->c", problem.centre, table[:-1])
    table[-1] -= table[-1].mean() * (n_classes > 2)
    return table, n_iter, is_converged
