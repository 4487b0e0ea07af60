"""From samples to support vector machines, in the least precision that is shown to serve."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.checks import as_dtype, check_flag, check_real
from fastcls.kernels.embedding import Embedding, Form
from fastcls.kernels.grid import find_grid
from fastcls.kernels.kernel_functions import (
    Gaussian,
    Linear,
    Lookup,
    Polynomial,
    Sigmoid,
    largest_value,
    overflow,
)
from fastcls.kernels.kernel_sums import KernelSums, pad_blocks
from fastcls.kernels.moments import Moments
from fastcls.kernels.samples import Samples
from fastcls.kernels.svm import smo
from fastcls.kernels.svm.calibration import fit_sigmoid
from fastcls.kernels.svm.primal import MOST_FEATURES, primal_start
from fastcls.kernels.svm.state import ALIGN, Duals, Solution
from fastcls.runtime.loop import Loop
from fastcls.runtime.memory import require_memory
from fastcls.runtime.tile import pack

_CHECKED_ROWS = 96
_N_FOLDS = 5


class Settings(NamedTuple):
    tol: float
    max_iter: int | None
    shrinking: bool
    cache_bytes: float


class Machines(NamedTuple):
    """One machine for each pair of classes i < j, positive for i; or one for each class.

    For pairs, a sample of class i has its coefficient against j in row j - 1, or in row j if j < i.
    """

    embedding: Embedding
    coefs: np.ndarray  # (outputs, samples)
    intercepts: np.ndarray
    n_iter: np.ndarray
    is_converged: np.ndarray


def check_settings(tol: Any, max_iter: int | None, shrinking: Any, cache_size: Any) -> Settings:
    cache_bytes = check_real("cache_size", cache_size, 0, strict=True) * 2**20
    tol, shrinking = check_real("tol", tol, 0, strict=True), check_flag("shrinking", shrinking)
    return Settings(tol, max_iter, shrinking, cache_bytes)


class Trainer:
    """The binary problems of one training set."""

    def __init__(
        self,
        rows: np.ndarray,
        samples: Samples,
        costs: np.ndarray,
        by_pairs: bool,
        settings: Settings,
        loop: Loop,
    ) -> None:
        self.rows, self.samples, self.settings, self.loop = rows, samples, settings, loop
        n_classes = len(samples.starts) - 1
        self.by_pairs, self.n_outputs = by_pairs, n_classes - by_pairs
        n_problems = n_classes * (n_classes - 1) // 2 if by_pairs else n_classes
        n_cells = self.n_outputs * (len(samples.picks) + ALIGN * n_classes)
        require_memory(32 * n_cells + 128 * n_problems, f"Training {n_problems:,} binary machines")
        blocks = samples.starts if by_pairs and n_classes > 2 else samples.starts[[0, -1]]
        self.starts, self.places, self.is_real = pad_blocks(blocks, ALIGN)
        self.labels, self.costs = samples.labels[self.places], costs[self.places] * self.is_real
        if len(blocks) > 2:
            i, j = np.triu_indices(n_classes, 1)
            self.problems = np.stack([i, i, j, j - 1, i], axis=1)
        else:
            i = np.arange(self.n_outputs)
            self.problems = np.stack([i, 0 * i, 0 * i - 1, i, i], axis=1)

    def _prepare(self, embedding: Embedding) -> bool:
        """Take up a form of the rows, if they suit it."""
        team, settings = self.loop.team, self.settings
        rows = embedding.apply(self.rows, team, self.samples.picks[self.places])
        if not embedding.suits(rows):
            return False
        self.embedding = embedding
        if embedding.dtype == np.float64 and not embedding.form.grid:
            self._largest = largest_value(embedding.kernel, rows)
            if not self._largest < 1e300:
                raise overflow(embedding.kernel, np.float64)
        self.duals = Duals(
            self.embedding.function,
            rows,
            pack(rows, team),
            self.labels,
            self.costs,
            self.starts,
            self.problems,
            settings.tol,
            30_000_000 + 1000 * len(rows) if settings.max_iter is None else settings.max_iter,
            settings.shrinking,
            1 + rows.strides[0] / embedding.dtype.itemsize / 12,
        )
        return True

    def _solve(self, costs: np.ndarray, start: np.ndarray | None) -> Solution:
        duals, n_features = self.duals._replace(costs=costs), self.rows.shape[1]
        coefs = np.zeros((self.n_outputs, len(costs))) if start is None else start.copy()
        for problem in self.problems if start is not None else ():
            self._place(problem, self._gather(problem, coefs), costs, coefs)
        run = partial(
            smo.solve,
            dtype=self.embedding.dtype,
            cache_bytes=self.settings.cache_bytes,
            loop=self.loop,
        )
        if not self._has_primal(self.embedding.kernel):
            return run(duals, coefs)
        # SMO gets as long as the primal solver would take; tall problems go there at once.
        n_rows = len(costs) * 2 // max(2, len(self.starts) - 1)
        patience = 0 if n_rows > 100 * n_features + 2000 else 100_000 + n_rows * n_features**2 // 50
        first = run(duals._replace(max_iter=min(patience, duals.max_iter)), coefs)
        slow = self.problems[first.violations >= duals.tol]
        if not len(slow) or patience >= duals.max_iter:
            return first
        for problem in slow:
            if self.loop.is_overdue:
                break
            picks, signs = self._gather(problem, np.arange(len(costs))), self._signs(problem)
            rows = duals.rows[picks]
            self._place(problem, primal_start(rows, signs * costs[picks], self.loop), costs, coefs)
            self._scatter(
                problem, rows @ (self._gather(problem, coefs) @ rows) - signs, first.gradients
            )
        second = run(
            duals._replace(max_iter=duals.max_iter - patience), coefs, gradients=first.gradients
        )
        return second._replace(n_iter=first.n_iter + second.n_iter)

    def _has_primal(self, function: Any) -> bool:
        return isinstance(function, Linear) and self.rows.shape[1] <= MOST_FEATURES

    def _parts(self, problem: np.ndarray) -> list[tuple[int, slice]]:
        """Where a problem's rows lie in an array of shape (outputs, rows)."""
        sides = zip(problem[1:3], problem[3:], strict=True)
        return [(out, slice(*self.starts[block : block + 2])) for block, out in sides if block >= 0]

    def _gather(self, problem: np.ndarray, array: np.ndarray) -> np.ndarray:
        """A problem's entries of an array over rows, or over outputs and rows."""
        return np.concatenate(
            [array[part if array.ndim == 2 else part[1]] for part in self._parts(problem)]
        )

    def _scatter(self, problem: np.ndarray, values: np.ndarray, array: np.ndarray) -> None:
        for part in self._parts(problem):
            array[part], values = np.split(values, [len(array[part])])

    def _signs(self, problem: np.ndarray) -> np.ndarray:
        return np.where(self._gather(problem, self.labels) == problem[0], 1, -1)

    def _place(
        self, problem: np.ndarray, start: np.ndarray, costs: np.ndarray, coefs: np.ndarray
    ) -> None:
        """Write a problem's `start` into `coefs`, within the bounds and summing to 0."""
        signs = self._signs(problem)
        sizes = np.clip(start * signs, 0, self._gather(problem, costs))
        excess = (sizes * signs).sum()
        # Take the excess from the smallest, to leave the rest at their bounds.
        heavy = np.flatnonzero(signs == np.sign(excess))
        heavy = heavy[np.argsort(sizes[heavy], kind="stable")]
        sizes[heavy] -= np.clip(
            abs(excess) - (sizes[heavy].cumsum() - sizes[heavy]), 0, sizes[heavy]
        )
        self._scatter(problem, sizes * signs, coefs)

    def _shortcut(self, function: Any, pooled: Moments) -> list[Form]:
        """Forms faster than float64 that may be accurate enough. The first that suits is tried."""
        mean, size = pooled.means[0], pooled.squares.sum() / pooled.counts[0]
        if isinstance(function, Lookup) or len(self.samples.picks) ** 2 * (len(mean) + 30) < 2e8:
            return []
        if self._has_primal(function) or not (
            1e-12 < size < 1e12 and 1e-24 < function.gamma < 1e24
        ):
            return []
        if isinstance(function, Polynomial):  # `size` becomes that of a typical kernel value
            size = min(1e3, function.gamma * (size + mean @ mean) + abs(function.coef0))
            size **= min(function.degree, 50)
        is_bounded = isinstance(function, Gaussian | Sigmoid)
        is_fine = (
            4e-6 * (1 if is_bounded else size) * min(self.costs.max(), 100) < self.settings.tol
        )
        forms = [Form("float32", True), Form("float32")] if is_fine else []
        if self.settings.tol > 1e-5 and (grid := find_grid(self.rows)):
            forms.insert(0, Form("float32" if is_fine and is_bounded else "float64", grid=grid))
        return forms

    def _gradient_error(self, solution: Solution) -> float:
        """The largest error in a sample of the gradients, against float64 kernel values."""
        team, picks = self.loop.team, self.samples.picks[self.places]
        rows = self.duals.rows
        sizes = rows[:, -2] if self.embedding.form.grid else np.einsum("ij,ij->i", rows, rows)
        sizes = sizes * self.is_real
        spread_out = np.linspace(0, len(picks) - 1, _CHECKED_ROWS * 3 // 4).astype(int)
        checked = np.append(
            np.argpartition(-sizes, _CHECKED_ROWS // 4)[: _CHECKED_ROWS // 4], spread_out
        )
        used = np.flatnonzero(solution.coefs.any(axis=0))
        exact = self.embedding.in_float64()
        starts = np.searchsorted(used, self.starts)
        kernel_sums = KernelSums(
            exact, self.rows, picks[used], starts, solution.coefs[:, used], team
        )
        sums = kernel_sums(as_dtype(self.rows[picks[checked]], self.rows.dtype), team)
        labels, outputs = self.labels[checked, None], np.arange(self.n_outputs)
        if len(self.starts) == 2:
            gradients = sums[:, 0] - np.where(labels == outputs, 1, -1)
        else:
            others, each = outputs + (outputs >= labels), np.arange(len(checked))[:, None]
            gradients = sums[each, labels, outputs] + sums[each, others, labels - (labels > others)]
            gradients -= np.where(labels < others, 1, -1)
        return np.abs(gradients - solution.gradients[:, checked].T).max()

    def train(self, function: Any, pooled: Moments, start: np.ndarray | None = None) -> Machines:
        """`start` has coefficients, laid out as in the result, that need not be feasible."""
        start, tol = None if start is None else start[:, self.places], self.settings.tol
        n_iter = np.zeros(len(self.problems), np.intp)
        exact = [Form("float64", True), Form("float64")]
        for forms in self._shortcut(function, pooled), exact:
            if not any(self._prepare(Embedding(function, pooled.means[0], form)) for form in forms):
                continue
            solution = self._solve(self.costs, start)
            n_iter += solution.n_iter
            if not (
                np.isfinite(solution.gradients).all() and np.isfinite(solution.intercepts).all()
            ):
                continue
            # The violation in float64 exceeds ours by at most twice the largest error. That may be
            # tol / 2, and the sample's largest is taken to be at least a third of it.
            is_converged = solution.violations < tol
            is_over = is_converged.all() or self._is_spent(n_iter)
            if forms is exact or (is_over and self._gradient_error(solution) <= tol / 6):
                coefs = solution.coefs[:, self.is_real]
                if forms is exact:  # huge kernel values can drown the margins in rounding
                    is_converged &= 1e-16 * self._largest * np.abs(coefs).max() < tol
                return Machines(self.embedding, coefs, solution.intercepts, n_iter, is_converged)
            start = solution.coefs
        raise overflow(function, np.float64)

    def _is_spent(self, n_iter: Any) -> bool:
        return self.loop.is_overdue or n_iter.max() >= self.duals.max_iter

    def calibrate(self, weights: np.ndarray, seed: int) -> np.ndarray:
        """After `train`: each machine's sigmoid, fitted to cross-validated decision values."""
        shuffled = np.random.default_rng(seed).permutation(len(self.samples.picks))
        folds = np.empty(len(shuffled), int)
        folds[shuffled[np.argsort(self.samples.labels[shuffled], kind="stable")]] = np.arange(
            len(folds)
        )
        folds, weights = folds[self.places] % _N_FOLDS, weights[self.places] * self.is_real
        values = [np.zeros(len(self._signs(problem))) for problem in self.problems]
        for fold in range(_N_FOLDS):
            # A held-out row has cost 0, so it stays out of the model but still gets its gradient.
            solution = self._solve(self.costs * (folds != fold), None)
            for problem, own, intercept in zip(
                self.problems, values, solution.intercepts, strict=True
            ):
                is_held = self._gather(problem, folds) == fold
                own[is_held] = (
                    self._gather(problem, solution.gradients) + self._signs(problem) + intercept
                )[is_held]
        sigmoids = []
        for problem, own in zip(self.problems, values, strict=True):
            is_used = (shares := self._gather(problem, weights)) > 0
            sigmoids.append(
                fit_sigmoid(own[is_used], self._signs(problem)[is_used] > 0, shares[is_used])
            )
        return np.array(sigmoids)
