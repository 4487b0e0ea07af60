"""Flexible and penalised discriminant analysis: optimal scoring on a basis.

Scores theta(g) and regressions eta(x) = h(x)'b minimise |theta - eta|^2 + alpha b' Omega b
(Hastie, Tibshirani and Buja, 1994 and 1995). The nearest weighted centroid in eta is then LDA's
rule on h(x) with the covariance (W + alpha Omega) / N, which is how it is computed.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import get_tags

from fastcls.estimators.base import all_or_nothing, derived
from fastcls.estimators.bayes import BayesClassifier
from fastcls.estimators.discriminants import count_components
from fastcls.estimators.members import fit_weighted
from fastcls.estimators.validation import check_queries, check_targets, check_training
from fastcls.kernels.checks import as_rows, check_choice, check_integer, check_real
from fastcls.kernels.discriminant import bases, mars, penalties
from fastcls.kernels.discriminant.fisher import (
    Coordinates,
    class_scores,
    coordinates,
    linear_rule,
    projection,
    scored_coordinates,
)
from fastcls.kernels.kernel_functions import scale_gamma
from fastcls.kernels.linear.scores import LinearScores
from fastcls.kernels.samples import Samples, by_class, even_sample, ordered
from fastcls.kernels.scatter import Scatter, class_scatter
from fastcls.runtime.blas import blas_for
from fastcls.runtime.loop import Loop
from fastcls.runtime.threads import Team

_TOL = 1e-6
_BLOCK_CELLS = 2**19
_KNOT_ROWS, _MARS_ROWS = 20_000, 50_000
_MOST_AUTOMATIC_FEATURES = 40


def _quantiles(rows: np.ndarray, samples: Samples, levels: np.ndarray) -> np.ndarray:
    """(features, levels)."""
    columns = np.ascontiguousarray(rows[samples.picks].T, float)
    if not np.ptp(samples.weights):
        return np.sort(columns)[
            :, np.maximum(0, np.ceil(levels * len(samples.picks) - 1e-9).astype(int) - 1)
        ]
    return np.quantile(
        columns, levels, axis=1, weights=samples.weights, method="inverted_cdf"
    ).T.copy()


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

    def _degree(self, default: int) -> int:
        return default if self.degree is None else check_integer("degree", self.degree, 1)

    def _fix_basis(
        self, name: str, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, team: Team
    ) -> np.ndarray:
        """Set a basis that the labels do not shape, and return its natural penalty."""
        basis: Any = None
        penalty, n_classes = np.ones(rows.shape[1]), len(self.classes_)
        if name != "linear":
            pooled = by_class(labels, weights, n_classes).moments(rows, team).pooled()
            deviations = np.sqrt(pooled.squares[0] / pooled.counts[0])
        if name == "polynomial":
            basis = bases.polynomial(pooled.means[0], deviations, self._degree(2))
            penalty = np.ones(basis.knots.shape[1])
        elif name == "spline":
            sample = even_sample(ordered(rows, labels, weights, n_classes, team), _KNOT_ROWS)
            levels = np.linspace(0, 1, check_integer("n_knots", self.n_knots, 2))
            basis, penalty = bases.splines(_quantiles(rows, sample, levels), deviations)
        elif name == "kernel":
            count = check_integer("n_landmarks", self.n_landmarks, 1)
            picks = even_sample(ordered(rows, labels, weights, n_classes, team), count).picks
            gamma = (
                scale_gamma(pooled)
                if self.gamma == "scale"
                else check_real("gamma", self.gamma, 0, True)
            )
            basis, penalty = bases.landmarks(rows[picks], gamma, team)
        self._basis_ = basis and (type(basis).__name__, tuple(basis))
        return penalty

    def _foreign(self, rows: np.ndarray) -> Any:
        """The expansion, if `basis` is an estimator."""
        raise NotImplementedError

    @derived
    def _expand(self) -> Callable[[np.ndarray, Team], np.ndarray] | None:
        if "estimators_" in vars(self):
            return lambda rows, _: as_rows(self._foreign(rows), "The basis's result")
        return self._basis_ and bases.BASES[self._basis_[0]](*self._basis_[1])

    def _measure(self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Scatter:
        return class_scatter(
            rows, labels, weights, len(self.classes_), True, self._team(), self._expand
        )

    def _check_settings(self) -> None:
        for name, value in ("alpha", self.alpha), ("df", self.df):
            if value is not None:
                check_real(name, value, 0)
        if self.alpha is not None and self.df is not None:
            raise ValueError("Only one of alpha and df can be set.")

    def _learn(self, scatter: Scatter, penalty: np.ndarray) -> None:
        total = scatter.counts.sum()
        with blas_for(len(scatter.spreads[0]), self._team().size):
            spectrum = penalties.spectrum(scatter, penalty)
            if self.alpha is not None:
                self.alpha_ = float(self.alpha)
            else:
                self.alpha_ = (
                    spectrum.best_alpha() if self.df is None else spectrum.alpha_for(self.df)
                )
            self.df_, within = (
                spectrum.df(self.alpha_),
                penalties.penalised(scatter, penalty, self.alpha_),
            )
            freedom = total - np.count_nonzero(scatter.counts)
            self._adopt(
                coordinates(within, scatter.means, scatter.counts / total, freedom, _TOL),
                scatter.counts,
            )

    def _adopt(self, found: Coordinates, counts: np.ndarray) -> None:
        self._set_priors(counts)
        whole, found = (
            found.ratios.sum(),
            found.leading(count_components(self.n_components, len(found.ratios))),
        )
        self.xbar_, self.scalings_, ratios, self.centroids_ = found
        self.eigenvalues_, self.explained_variance_ratio_ = (
            ratios / (1 + ratios),
            ratios / (whole or 1),
        )
        self.scores_ = self.centroids_ / np.sqrt(np.where(ratios > 0, ratios, 1))

    @property
    def _n_features_out(self) -> int:
        return self.scalings_.shape[1]

    @derived
    def _rules(self) -> tuple[LinearScores, LinearScores]:
        """From the basis to the coordinates, and to the log densities."""
        axes = self.xbar_, self.scalings_
        return LinearScores(*projection(*axes)), LinearScores(*linear_rule(*axes, self.centroids_))

    def _apply(self, rule: LinearScores, rows: np.ndarray, team: Team) -> np.ndarray:
        expand, size = self._expand, len(self.xbar_)
        if expand is None:
            return rule.scores(rows, team)
        return team.map_rows(
            lambda part, team: rule.scores(expand(part, team), team),
            rows,
            size,
            max(256, _BLOCK_CELLS // size),
        )

    def _log_densities(self, rows: np.ndarray, team: Team) -> np.ndarray:
        return self._apply(self._rules[1], rows, team)

    def transform(self, X: Any) -> np.ndarray:
        """eta(x) times the roots of its weights, so that plain distances to `centroids_` decide."""
        rows = check_queries(self, X)
        return self._apply(self._rules[0], rows, self._team())


class FlexibleDiscriminantAnalysis(OptimalScoring):
    """Discriminant analysis by optimal scoring, with a flexible regression.

    Parameters
    ----------
    basis : {"auto", "linear", "polynomial", "spline", "kernel", "mars"} or regressor
        The default, "auto", is "polynomial" for up to 40 features or if `degree` is set, and
        otherwise "kernel".
    degree : int, optional
        Of the polynomial (2), or the most factors in a MARS term (1).
    alpha : float, optional
        The weight of the penalty, against the sum of squared residuals. By default it minimises
        the generalised cross-validation score.
    df : float, optional
        Sets `alpha` by the degrees of freedom, the intercept aside.
    n_components : int, optional
        The number of coordinates, for `transform` and for classifying; by default all.
    priors : sequence or dict, optional
        By default the classes' shares of the weight.
    n_knots : int, default=7
        Of each feature's spline, at its quantiles.
    n_landmarks : int, default=500
        About the most rows that the Gaussian kernel is centred on.
    gamma : float or "scale", default="scale"
        Of that kernel, as in `SVC`.
    max_terms : int, default=101
        Of MARS's forward pass, the constant among them.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    alpha_, df_ : float
        Not for a regressor.
    scores_, centroids_ : ndarray of shape (n_classes, n_components)
        The optimal scores, and the class means in the coordinates of `transform`.
    eigenvalues_, explained_variance_ratio_ : ndarray of shape (n_components,)
        1 - r^2 for each coordinate, and its share of the variance between the classes.
    xbar_, scalings_ : ndarray
        `transform` gives (h(x) - xbar_) scalings_.
    estimators_ : list
        The fitted regressors, if `basis` is one.
    priors_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        basis: Any = "auto",
        *,
        degree: int | None = None,
        alpha: float | None = None,
        df: float | None = None,
        n_components: int | None = None,
        priors: Any = None,
        n_knots: int = 7,
        n_landmarks: int = 500,
        gamma: Any = "scale",
        max_terms: int = 101,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.basis = basis
        self.degree = degree
        self.alpha = alpha
        self.df = df
        self.n_components = n_components
        self.priors = priors
        self.n_knots = n_knots
        self.n_landmarks = n_landmarks
        self.gamma = gamma
        self.max_terms = max_terms
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _basis_name(self) -> str:
        check_choice(
            "basis", self.basis, "auto", "linear", "polynomial", "spline", "kernel", "mars"
        )
        is_small = self.degree is not None or self.n_features_in_ <= _MOST_AUTOMATIC_FEATURES
        return self.basis if self.basis != "auto" else "polynomial" if is_small else "kernel"

    def _grow_basis(self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        limits = check_integer("max_terms", self.max_terms, 2), self._degree(1)
        with Loop(self._team()) as loop:
            sample = even_sample(
                ordered(rows, labels, weights, len(self.classes_), loop.team), _MARS_ROWS
            )
            scores = class_scores(np.bincount(sample.labels, sample.weights, len(self.classes_)))
            knots = _quantiles(rows, sample, np.arange(mars.N_KNOTS) / mars.N_KNOTS)
            basis = mars.choose_terms(
                rows[sample.picks], scores[sample.labels].T, sample.weights, knots, limits, loop
            )
        self._basis_ = type(basis).__name__, tuple(basis)

    def _foreign(self, rows: np.ndarray) -> Any:
        return np.column_stack([regressor.predict(rows) for regressor in self.estimators_])

    def _regress(self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        if self.alpha or self.df is not None:
            raise ValueError("alpha and df do not apply to a regressor: set its own penalty.")
        scores = class_scores(np.bincount(labels, weights, len(self.classes_)))
        is_joint = scores.shape[1] > 1 and get_tags(self.basis).target_tags.multi_output
        self.estimators_ = [
            fit_weighted(clone(self.basis), rows, targets, weights)
            for targets in ([scores[labels]] if is_joint else scores[labels].T)
        ]
        counts, means, _ = self._measure(rows, labels, weights)
        self._adopt(scored_coordinates(scores, means, counts / counts.sum()), counts)

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        self._check_settings()
        rows, y = check_training(self, X, y)
        labels, weights, _ = check_targets(self, y, sample_weight)
        if hasattr(self.basis, "predict"):
            self._regress(rows, labels, weights)
        elif (name := self._basis_name()) == "mars":
            self._grow_basis(rows, labels, weights)
            scatter = self._measure(rows, labels, weights)
            self._learn(scatter, penalties.standardised_ridge(scatter))
        else:
            penalty = self._fix_basis(name, rows, labels, weights, self._team())
            self._learn(self._measure(rows, labels, weights), penalty)
        return self


class PenalizedDiscriminantAnalysis(OptimalScoring):
    """Discriminant analysis with a quadratic penalty b' Omega b on the coefficients.

    Parameters
    ----------
    penalty : {"ridge", "second_difference", "laplacian"} or array, default="ridge"
        Omega: I; roughness along ordered features; roughness over an image; or any symmetric
        positive semi-definite matrix, dense or sparse.
    alpha : float, optional
        The weight of the penalty, against the sum of squared residuals: R's lambda. By default it
        minimises the generalised cross-validation score.
    df : float, optional
        Sets `alpha` by the degrees of freedom, the intercept aside.
    basis : {"linear", "polynomial", "spline", "kernel"} or transformer, default="linear"
        The expansion h(x) whose coefficients are penalised.
    image_shape : tuple of int, optional
        For "laplacian"; by default a square.
    degree, n_components, priors, n_knots, n_landmarks, gamma, n_jobs, verbose
        As in `FlexibleDiscriminantAnalysis`.

    Attributes
    ----------
    estimators_ : list
        Holds the fitted transformer, if `basis` is one.
    alpha_, df_, scores_, centroids_, eigenvalues_, explained_variance_ratio_, xbar_, scalings_
        As in `FlexibleDiscriminantAnalysis`.
    priors_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        penalty: Any = "ridge",
        *,
        alpha: float | None = None,
        df: float | None = None,
        basis: Any = "linear",
        image_shape: tuple[int, ...] | None = None,
        degree: int | None = None,
        n_components: int | None = None,
        priors: Any = None,
        n_knots: int = 7,
        n_landmarks: int = 500,
        gamma: Any = "scale",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.df = df
        self.basis = basis
        self.image_shape = image_shape
        self.degree = degree
        self.n_components = n_components
        self.priors = priors
        self.n_knots = n_knots
        self.n_landmarks = n_landmarks
        self.gamma = gamma
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _foreign(self, rows: np.ndarray) -> Any:
        expanded = self.estimators_[0].transform(rows)
        return expanded.toarray() if hasattr(expanded, "toarray") else expanded

    def _omega(self, size: int) -> np.ndarray:
        if not isinstance(self.penalty, str):
            return penalties.checked(self.penalty, size)
        check_choice("penalty", self.penalty, "ridge", "second_difference", "laplacian")
        if self.penalty != "laplacian":
            return np.ones(size) if self.penalty == "ridge" else penalties.second_difference(size)
        shape = (round(size**0.5),) * 2 if self.image_shape is None else self.image_shape
        shape = tuple(check_integer("image_shape", side, 1) for side in np.ravel(shape))
        if np.prod(shape) != size:
            raise ValueError(
                f"An image of shape {shape} does not have {size} pixels: set image_shape."
            )
        return penalties.laplacian(shape)

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        self._check_settings()
        is_linear = isinstance(self.basis, str) and self.basis == "linear"
        rows, y = check_training(self, X, y, unread=is_linear)
        labels, weights, _ = check_targets(self, y, sample_weight)
        if hasattr(self.basis, "transform"):
            self.estimators_ = [fit_weighted(clone(self.basis), rows, y, weights, may_ignore=True)]
        else:
            check_choice("basis", self.basis, "linear", "polynomial", "spline", "kernel")
            self._fix_basis(self.basis, rows, labels, weights, self._team())
        scatter = self._measure(rows, labels, weights)
        self._learn(scatter, self._omega(scatter.means.shape[1]))
        return self
