"""From samples to support vector machines, in the least precision that is shown to serve."""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.checks import all_finite, as_dtype
from fastcls.kernels.data.parameters import check_flag, check_real
from fastcls.kernels.data.splits import stratified_folds
from fastcls.kernels.pairwise.embedding import Embedding
from fastcls.kernels.pairwise.gram import evaluate
from fastcls.kernels.pairwise.kernel_functions import TileRule, largest_value, lookup, overflow
from fastcls.kernels.pairwise.numbered import Called, Numbered
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.stats.samples import Samples
from fastcls.kernels.svm import smo
from fastcls.kernels.svm.calibration import fit_sigmoid
from fastcls.kernels.svm.precision import EXACT, is_accurate, shortcuts, value_errors
from fastcls.kernels.svm.primal import has_primal, primal_start
from fastcls.kernels.svm.problems import Problems
from fastcls.kernels.svm.state import Duals, Solution
from fastcls.runtime import Array, Loop, frozen
from fastcls.runtime.tile import pack

_N_FOLDS = 5
_STEPS, _STEPS_A_ROW = 30_000_000, 1000  # the default budget
# In reads of the cache: the cost of a value of a `Numbered` kernel, and the features that cost one.
_NUMBERED_COST, _VALUES_A_READ = 50.0, 12


class SMOOptions(NamedTuple):
    tol: float
    max_iter: int | None
    shrinking: bool
    cache_bytes: float


class Machines(NamedTuple):
    """One machine for each pair of classes i < j, positive for i; or one for each class.

    For pairs, a sample of class i has its coefficient against j in row j - 1, or in row j if j < i.
    """

    embedding: Embedding
    coefs: Array  # (outputs, samples)
    intercepts: Array
    n_iter: Array
    is_converged: Array


def smo_options(tol: float, max_iter: int | None, shrinking: bool, cache_size: float) -> SMOOptions:
    cache_bytes = check_real("cache_size", cache_size, 0, strict=True) * 2**20
    tol, shrinking = check_real("tol", tol, 0, strict=True), check_flag("shrinking", shrinking)
    return SMOOptions(tol, max_iter, shrinking, cache_bytes)


def _is_worth_a_table(embedding: Embedding, rows: Array, n_samples: int) -> bool:
    """On few rows, padding and working sets make SMO compute each kernel value several times."""
    if embedding.form.grid or has_primal(embedding.kernel, rows):
        return False
    return rows.shape[1] >= 100 and n_samples <= 1500


class Trainer:
    """Trains on rows[samples.picks], whose bounds are `costs`."""

    def __init__(
        self,
        rows: Array,
        samples: Samples,
        costs: Array,
        by_pairs: bool,
        options: SMOOptions,
        loop: Loop,
    ) -> None:
        self.rows, self.samples, self.options, self.loop = rows, samples, options, loop
        self.problems = Problems(samples, by_pairs)
        self.costs = self.problems.padded(costs)

    def _prepare(self, embedding: Embedding) -> bool:
        """Take up a form of the rows, if they suit it."""
        threads, options, problems = self.loop.threads, self.options, self.problems
        function, n_samples = embedding.function, len(self.samples.picks)
        is_tabled = _is_worth_a_table(embedding, self.rows, n_samples)
        rows = embedding.apply(
            self.rows, threads, self.samples.picks if is_tabled else problems.picks
        )
        if not embedding.suits(rows):
            return False
        self.embedding, self.embedded, self.dtype = embedding, rows, embedding.dtype
        if is_tabled:
            try:
                table = evaluate(function, rows, rows, threads, may_expand=False)
            except ValueError:  # it overflows in this form
                return False
            function, numbers = lookup(as_dtype(table, float))
            rows, self.dtype = frozen(numbers[problems.places]), numbers.dtype
        max_iter = options.max_iter
        row_values = rows.strides[0] / self.dtype.itemsize
        self.duals = Duals(
            function=function,
            rows=rows,
            panels=pack(rows, threads),
            labels=problems.labels,
            costs=self.costs,
            starts=problems.starts,
            problems=problems.table,
            tol=options.tol,
            max_iter=_STEPS + _STEPS_A_ROW * len(rows) if max_iter is None else max_iter,
            shrinking=options.shrinking,
            entry_cost=_NUMBERED_COST
            if isinstance(function, Numbered)
            else 1 + row_values / _VALUES_A_READ,
        )
        return True

    def _solve(self, costs: Array, start: Array | None) -> Solution:
        problems, duals = self.problems, self.duals._replace(costs=costs)
        coefs = np.zeros((problems.n_outputs, len(costs)))
        if start is not None:
            for problem in problems.table:
                own = problems.feasible(problem, problems.gather(problem, start), costs)
                problems.scatter(problem, own, coefs)

        def run(max_iter: int, gradients: Array | None = None) -> Solution:
            memory = self.dtype, self.options.cache_bytes
            return smo.solve(
                duals._replace(max_iter=max_iter), coefs, *memory, self.loop, gradients
            )

        # SMO gets as long as the primal solver would take; tall problems go there at once.
        n_rows = len(costs) * 2 // max(2, len(problems.starts) - 1)
        n_features = self.rows.shape[1]
        patience = 0 if n_rows > 100 * n_features + 2000 else 100_000 + n_rows * n_features**2 // 50
        if patience >= duals.max_iter or not has_primal(self.embedding.kernel, self.rows):
            return run(duals.max_iter)
        first = run(patience)
        if not len(slow := problems.table[first.violations >= duals.tol]):
            return first
        for problem in slow:
            if self.loop.is_overdue:
                break
            picks = problems.gather(problem, np.arange(len(costs)))
            signs = problems.signs(problem)
            rows = duals.rows[picks]
            own = problems.feasible(
                problem, primal_start(rows, signs * costs[picks], self.loop), costs
            )
            problems.scatter(problem, own, coefs)
            problems.scatter(problem, rows @ (own @ rows) - signs, first.gradients)
        second = run(duals.max_iter - patience, first.gradients)
        return second._replace(n_iter=first.n_iter + second.n_iter)

    def _has_served(self, solution: Solution, n_iter: Array) -> bool:
        """Whether a shortcut's solution stands."""
        tol, problems = self.options.tol, self.problems
        is_spent = self.loop.is_overdue or n_iter.max() >= self.duals.max_iter
        if not (is_spent or (solution.violations < tol).all()):
            return False
        errors = value_errors(self.embedding, self.embedded)
        errors = errors if len(errors) == len(self.costs) else problems.padded(errors)
        return is_accurate(
            self.embedding,
            self.rows,
            errors,
            problems,
            self.costs,
            solution,
            tol,
            self.loop.threads,
        )

    def train(self, function: TileRule, pooled: Moments, start: Array | None = None) -> Machines:
        """`start` has coefficients, laid out as in the result, that need not be feasible."""
        start, tol = None if start is None else self.problems.padded(start), self.options.tol
        n_iter = np.zeros(len(self.problems.table), np.intp)
        costs = self.costs[self.problems.is_real]
        for forms in shortcuts(function, self.rows, pooled, costs, tol), EXACT:
            if not any(self._prepare(Embedding(function, pooled.means[0], form)) for form in forms):
                continue
            largest = largest_value(function, self.embedded) if forms is EXACT else 0.0
            if not largest < 1e300:
                break
            solution = self._solve(self.costs, start)
            n_iter += solution.n_iter
            if isinstance(function, Called) and function.extras[0]:
                break
            if not (all_finite(solution.gradients) and all_finite(solution.intercepts)):
                continue
            if forms is EXACT or self._has_served(solution, n_iter):
                coefs = solution.coefs[:, self.problems.is_real]
                # Huge kernel values can drown the margins in rounding.
                is_converged = (solution.violations < tol) & (
                    1e-16 * largest * np.abs(coefs).max() < tol
                )
                return Machines(self.embedding, coefs, solution.intercepts, n_iter, is_converged)
            start = solution.coefs
        raise overflow(function, np.float64)

    def calibrate(self, weights: Array, seed: int) -> Array:
        """After `train`: each machine's sigmoid, fitted to cross-validated decision values."""
        # A row that stands for several copies has them dealt round the folds, as they would be.
        problems, copies = self.problems, np.maximum(1, np.floor(self.samples.weights))
        held: list[list[Array]] = [[] for _ in problems.table]
        for counts in stratified_folds(self.samples.labels, copies, _N_FOLDS, seed):
            # A held-out row has cost 0, so it stays out of the model but still gets its gradient.
            solution = self._solve(self.costs * (1 - problems.padded(counts / copies)), None)
            shares = problems.padded(weights * counts / copies)
            for parts, problem, intercept in zip(
                held, problems.table, solution.intercepts, strict=True
            ):
                signs, own = problems.signs(problem), problems.gather(problem, shares)
                values = problems.gather(problem, solution.gradients) + signs + intercept
                parts.append(np.stack([values, signs, own])[:, own > 0])
        tables = (np.hstack(parts) for parts in held)
        return np.array([fit_sigmoid(values, signs > 0, own) for values, signs, own in tables])
