"""A Gaussian process for two classes, on plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.data.parameters import as_random_state, check_choice, check_integer, draw_seed
from fastcls.kernels.data.types import Seed
from fastcls.kernels.gaussian_process.covariance import CovarianceFunction, SquaredExponential
from fastcls.kernels.gaussian_process.laplace import (
    Exact,
    Induced,
    Mode,
    Posterior,
    exact_shrinker,
    find_mode,
    mean_probabilities,
    sensitivities,
)
from fastcls.kernels.prototypes.kmeans import KMeansOptions, kmeans
from fastcls.kernels.stats.model import ProbabilityModel
from fastcls.kernels.stats.samples import by_class, even_sample, ordered
from fastcls.kernels.stats.training_set import Data, as_training_set
from fastcls.runtime import Array, Loop, Outcome, Threads, blas_for, cached, frozen, require_memory

_TUNING_ROWS = 2000  # on which the inducing-point mode chooses the hyperparameters
_ROWS_A_POINT, _KMEANS = 30, KMeansOptions(n_init=1, max_iter=10, tol=1e-4)
_BLOCK_CELLS = 2**21
_MOST_STEPS = 500  # of the search for hyperparameters


class Evidence(NamedTuple):
    """The rows whose marginal likelihood chooses the hyperparameters."""

    rows: Array
    labels: Array
    weights: Array
    max_iter: int

    def at(
        self, kernel: CovarianceFunction, with_gradient: bool, start: Mode | None, threads: Threads
    ) -> tuple[Mode, Array]:
        """The exact mode, and the gradient of its log marginal likelihood in theta."""
        matrix, gradient = kernel.matrix(frozen(self.rows), threads)
        mode = find_mode(prior := Exact(matrix), self.labels, self.weights, self.max_iter, start)
        return mode, gradient(sensitivities(prior, mode)) if with_gradient else np.empty(0)


@dataclass(frozen=True, eq=False)
class GaussianProcessModel(ProbabilityModel):
    """The score is the mean of the log-odds."""

    kernel: CovarianceFunction
    points: Array  # the rows of positive weight, or the inducing points
    coefs: Array
    shrinker: Array | None  # with inducing points: see `Posterior`
    mode: Mode
    tuning_rows: Array  # among those of positive weight
    outcome: Outcome

    @cached
    def _posterior(self) -> Posterior:
        def shrinker() -> Array:
            if self.shrinker is not None:
                return self.shrinker
            return exact_shrinker(self.mode.factor, self.mode.sqrt_curvatures, Threads().allowed())

        return Posterior(self.coefs, shrinker)

    def scores_of(self, rows: Array, threads: Threads, with_variance: bool = False) -> Array:
        """The means, and perhaps a column of variances."""
        points, posterior = frozen(self.points), self._posterior

        def predict(part: Array, threads: Threads) -> Array:
            values = self.kernel.between(part, points, threads)
            means = posterior.means(values, threads)
            if not with_variance:
                return means
            return np.c_[
                means,
                np.maximum(0, self.kernel.diagonal(part) - posterior.explained(values, threads)),
            ]

        return threads.map_rows(
            predict, as_dtype(rows, float), max(64, _BLOCK_CELLS // len(points))
        )

    def probabilities_of(self, rows: Array, threads: Threads) -> Array:
        if self.domain.is_absent.any():
            return np.tile(1.0 * ~self.domain.is_absent, (len(rows), 1))
        return mean_probabilities(*self.scores_of(rows, threads, with_variance=True).T)


class _OutOfTime(Exception):
    pass


def _tune(
    kernel: CovarianceFunction,
    evidence: Evidence,
    optimizer: str | Callable,
    starts: list[Array],
    loop: Loop,
) -> tuple[Array, bool, Mode | None]:
    """The best theta; whether time allowed the whole search; and the last mode."""
    seen: list[tuple[Array, float]] = []
    mode, optima, is_done = None, [], True

    def objective(theta: Array, eval_gradient: bool = True) -> float | tuple[float, Array]:
        nonlocal mode
        if seen and loop.is_overdue:
            raise _OutOfTime
        mode, gradient = evidence.at(kernel.with_theta(theta), eval_gradient, mode, loop.threads)
        seen.append((np.array(theta), -mode.evidence))
        loop.report(len(seen) / (len(seen) + 10))
        return (-mode.evidence, -gradient) if eval_gradient else -mode.evidence

    try:
        for start in starts:
            if callable(optimizer):
                optima.append(optimizer(objective, start, bounds=kernel.bounds))
                continue
            settings = {"jac": True, "bounds": kernel.bounds, "options": {"maxiter": _MOST_STEPS}}
            found = scipy.optimize.minimize(objective, start, method="L-BFGS-B", **settings)
            optima.append((found.x, found.fun))
            is_done &= found.status != 1
    except _OutOfTime:
        optima, is_done = seen, False
    return min(optima, key=lambda pair: pair[1])[0], is_done, mode


def fit_gaussian_process(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    kernel: CovarianceFunction | None = None,
    optimizer: str | Callable | None = "fmin_l_bfgs_b",
    n_restarts_optimizer: int = 0,
    max_iter_predict: int = 100,
    n_inducing: int | None = None,
    random_state: Seed = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> GaussianProcessModel:
    """As `GaussianProcessClassifier` for two classes; by default with `SquaredExponential()`."""
    if not callable(optimizer):
        check_choice("optimizer", optimizer, "fmin_l_bfgs_b", None)
    n_restarts = check_integer("n_restarts_optimizer", n_restarts_optimizer, 0)
    max_iter = check_integer("max_iter_predict", max_iter_predict, 1)
    data = as_training_set(X, y, sample_weight, n_jobs, verbose)
    if data.n_classes > 2:
        raise ValueError("A Gaussian process separates two classes: y must hold only 0 and 1.")
    used = np.flatnonzero(data.whole("A Gaussian process")[2])
    if not isinstance(kernel := kernel or SquaredExponential(), CovarianceFunction):
        raise TypeError(f"kernel must be like SquaredExponential, got {kernel!r}.")
    rows, labels, weights = (part[used] for part in data.part[:3])
    points = rows = frozen(rows.astype(float, copy=False))
    tuning, is_done, start, shrinker = np.arange(len(used)), True, None, None
    with data.loop(max_time) as loop:
        threads = loop.threads
        if n_inducing is not None:
            count = check_integer("n_inducing", n_inducing, 1)
            some = even_sample(ordered(rows, labels, weights, 2, threads), _ROWS_A_POINT * count)
            random = np.random.default_rng(draw_seed(random_state))
            points = kmeans(
                frozen(rows[some.picks]), some.weights, count, _KMEANS, random, loop
            ).centres
            tuning = np.sort(even_sample(by_class(labels, weights, 2), _TUNING_ROWS).picks)
        evidence = Evidence(rows[tuning], labels[tuning], weights[tuning], max_iter)
        is_tuned = optimizer is not None and len(kernel.theta) > 0
        purpose = f"Without n_inducing, a Gaussian process on {len(tuning):,} rows"
        require_memory(8 * len(tuning) ** 2 * (7 if is_tuned else 3), purpose)
        with blas_for(len(rows), threads.allowed()):
            if optimizer is not None and is_tuned:
                if n_restarts and not np.isfinite(kernel.bounds).all():
                    raise ValueError(
                        "n_restarts_optimizer needs finite bounds on every hyperparameter."
                    )
                draw = as_random_state(random_state).uniform
                starts = [kernel.theta, *(draw(*kernel.bounds.T) for _ in range(n_restarts))]
                theta, is_done, start = _tune(kernel, evidence, optimizer, starts, loop)
                kernel = kernel.with_theta(theta)
            if n_inducing is None:
                mode = evidence.at(kernel, False, start, threads)[0]
                coefs = mode.coefs
            else:
                require_memory(
                    9 * len(rows) * len(points),
                    f"A Gaussian process with n_inducing={len(points):,}",
                )
                own, cross = (
                    kernel.between(side, frozen(points), threads) for side in (frozen(points), rows)
                )
                prior = Induced(own, cross, kernel.diagonal(rows))
                mode = find_mode(prior, labels, weights, max_iter, None)
                coefs, shrinker = prior.summary(mode)
    outcome = loop.outcome(mode.n_iter, is_done and mode.is_converged)
    return GaussianProcessModel(
        data.domain(), kernel, points, coefs, shrinker, mode, tuning, outcome
    )
