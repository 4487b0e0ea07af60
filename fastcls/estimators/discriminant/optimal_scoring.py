"""What flexible and penalised discriminant analysis share: optimal scoring on a basis.

Scores theta(g) and regressions eta(x) = h(x)'b minimise |theta - eta|^2 + alpha b' Omega b
(Hastie, Tibshirani and Buja, 1994 and 1995). The nearest weighted centroid in eta is then LDA's
rule on h(x) with the covariance (W + alpha Omega) / N, which is how it is computed.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastcls.estimators.common.bayes import BayesClassifier
from fastcls.estimators.common.parameters import warn_if_set
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import training_set
from fastcls.estimators.common.validation import check_queries, check_training
from fastcls.estimators.discriminant.gaussian import count_components
from fastcls.kernels.data.checks import as_rows, check_integer, check_real
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.discriminant import bases, penalties
from fastcls.kernels.discriminant.fisher import Coordinates, coordinates, linear_rule, projection
from fastcls.kernels.discriminant.outliers import clipped, tame_columns
from fastcls.kernels.stats.census import PLENTY
from fastcls.kernels.stats.scatter import Scatter
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime.parallel.blas import blas_for
from fastcls.runtime.parallel.threads import Threads

_TOL = 1e-6
_BLOCK_CELLS = 2**19
_KNOT_ROWS = 20_000
_USERS = {
    "degree": ("polynomial", "mars"),
    "n_knots": ("spline",),
    "n_landmarks": ("kernel",),
    "gamma": ("kernel",),
    "max_terms": ("mars",),
}


class OptimalScoring(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BayesClassifier):
    basis: Any
    degree: int | None
    alpha: float | None
    df: float | None
    n_components: int | None
    n_knots: int
    n_landmarks: int
    gamma: Any
    _basis_: tuple[str, tuple[Any, ...]] | None
    _bounds_: np.ndarray | None  # that the basis clips the features to

    _editable = "xbar_", "scalings_", "centroids_"

    def _degree(self, default: int) -> int:
        return default if self.degree is None else check_integer("degree", self.degree, 1)

    def _warn_of_unused(self, basis: str | None) -> None:
        """For the basis that is used; None for an estimator."""
        unused = [name for name, users in _USERS.items() if basis not in users]
        warn_if_set(
            self, unused, "an estimator as the basis" if basis is None else f"the {basis} basis"
        )

    def _fix_basis(self, name: str, data: TrainingSet) -> np.ndarray:
        """Set a basis that the labels do not shape, and return its natural penalty."""
        if name == "linear":
            self._basis_ = self._bounds_ = None
            return np.ones(self.n_features_in_)
        basis: Any
        self._bounds_, means, deviations = tame_columns(data)
        if name == "polynomial":
            basis = bases.polynomial(means, deviations, self._degree(2))
            penalty = np.ones(basis.knots.shape[1])
        elif name == "spline":
            levels = np.linspace(0, 1, check_integer("n_knots", self.n_knots, 2))
            rows, sample = data.sample(_KNOT_ROWS)
            basis, penalty = bases.splines(
                sample.quantiles(clipped(rows, self._bounds_), levels), deviations
            )
        else:
            is_scaled = isinstance(self.gamma, str) and self.gamma == "scale"
            gamma = (
                1 / max(1, int(np.count_nonzero(deviations)))
                if is_scaled
                else check_real("gamma", self.gamma, 0, True)
            )
            rows, _ = data.sample(check_integer("n_landmarks", self.n_landmarks, 1))
            basis, penalty = bases.landmarks(
                clipped(rows, self._bounds_), deviations, gamma, data.threads
            )
        self._basis_ = type(basis).__name__, tuple(basis)
        return penalty

    def _foreign(self, rows: np.ndarray) -> Any:
        """The expansion, if `basis` is an estimator."""
        raise NotImplementedError

    @derived
    def _expand(self) -> Callable[[np.ndarray, Threads], np.ndarray] | None:
        if "estimators_" in vars(self):
            return lambda rows, _: as_rows(self._foreign(rows), "The basis's result")
        basis, bounds = (
            self._basis_ and bases.BASES[self._basis_[0]](*self._basis_[1]),
            self._bounds_,
        )
        return basis and (lambda rows, threads: basis(clipped(rows, bounds), threads))

    def _fit_to(self, data: TrainingSet) -> None:
        raise NotImplementedError

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        is_linear = isinstance(self.basis, str) and self.basis == "linear"
        self._fit_to(
            training_set(self, *check_training(self, X, y, unread=is_linear), sample_weight)
        )
        return self

    def _check_settings(self) -> None:
        self._degree(1)
        for name, value in ("alpha", self.alpha), ("df", self.df):
            if value is not None:
                check_real(name, value, 0)
        if self.alpha is not None and self.df is not None:
            raise ValueError("Only one of alpha and df can be set.")

    def _learn(self, scatter: Scatter, penalty: np.ndarray, data: TrainingSet) -> None:
        scatter, unit = scatter.in_rows(data.n_rows)
        total = scatter.counts.sum()
        sizes = data.census(PLENTY * (scatter.means.shape[1] + 1)).sizes(scatter.counts)
        with blas_for(len(scatter.spreads[0]), self._threads().allowed()):
            spectrum = penalties.spectrum(scatter, penalty, sizes.sum())
            if self.alpha is not None:
                alpha = self.alpha / unit
            else:
                alpha = spectrum.best_alpha() if self.df is None else spectrum.alpha_for(self.df)
            self.alpha_, self.df_ = float(alpha * unit), spectrum.df(alpha)
            within = penalties.penalised(scatter, penalty, alpha)
            found = coordinates(
                within, scatter.means, scatter.counts / total, sizes, alpha == 0, _TOL
            )
        self._adopt(found, scatter.counts)

    def _adopt(self, found: Coordinates, counts: np.ndarray) -> None:
        self._set_priors(counts)
        whole = found.ratios.sum()
        found = found.leading(count_components(self.n_components, len(found.ratios)))
        self.xbar_, self.scalings_, ratios, self.centroids_ = found
        self.eigenvalues_ = ratios / (1 + ratios)
        self.explained_variance_ratio_ = ratios / (whole or 1)
        self.scores_ = self.centroids_ / np.sqrt(np.where(ratios > 0, ratios, 1))

    @property
    def _n_features_out(self) -> int:
        return self.scalings_.shape[1]

    @derived
    def _rules(self) -> tuple[LinearScores, LinearScores]:
        """From the basis to the coordinates, and to the log densities."""
        axes = self.xbar_, self.scalings_
        return LinearScores(*projection(*axes)), LinearScores(*linear_rule(*axes, self.centroids_))

    def _apply(self, rule: LinearScores, rows: np.ndarray, threads: Threads) -> np.ndarray:
        expand, size = self._expand, len(self.xbar_)
        if expand is None:
            return rule.scores(rows, threads)
        return threads.map_rows(
            lambda part, threads: rule.scores(expand(part, threads), threads),
            rows,
            size,
            max(256, _BLOCK_CELLS // size),
        )

    def _log_densities(self, rows: np.ndarray, threads: Threads) -> np.ndarray:
        return self._apply(self._rules[1], rows, threads)

    @reading
    def transform(self, X: Any) -> np.ndarray:
        """eta(x) times the roots of its weights, so that plain distances to `centroids_` decide."""
        rows = check_queries(self, X)
        return self._apply(self._rules[0], rows, self._threads())
