"""Flexible and penalised discriminant analysis: optimal scoring on a basis.

Scores theta(g) and regressions eta(x) = h(x)'b minimise |theta - eta|^2 + alpha b' Omega b
(Hastie, Tibshirani and Buja, 1994 and 1995). The nearest weighted centroid in eta is then LDA's
rule on h(x) with the covariance (W + alpha Omega) / N, which is how it is computed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_rows
from fastcls.kernels.data.parameters import check_choice, check_integer, check_real
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.densities.bayes import BayesModel, bayes_domain, class_priors
from fastcls.kernels.discriminant import bases, mars, penalties
from fastcls.kernels.discriminant.bases import Basis, Landmarks, Products, Splines
from fastcls.kernels.discriminant.fisher import (
    Coordinates,
    class_scores,
    coordinates,
    count_components,
    linear_rule,
    projection,
    scored_coordinates,
)
from fastcls.kernels.discriminant.outliers import clipped, tame_columns
from fastcls.kernels.stats.census import PLENTY
from fastcls.kernels.stats.scatter import Scatter
from fastcls.kernels.stats.training_set import Data, TrainingSet, as_training_set
from fastcls.runtime import Array, Threads, blas_for, cached

_TOL = 1e-6
_BLOCK_CELLS = 2**19
_KNOT_ROWS, _MARS_ROWS = 20_000, 50_000
_MOST_AUTOMATIC_FEATURES = 40
Transform = Callable[[np.ndarray], ArrayLike]
# From rows, their responses and their weights to a function that predicts responses.
Regression = Callable[[np.ndarray, np.ndarray, np.ndarray], Transform]


class Expansion(NamedTuple):
    """h(x), from a basis of ours or a caller's function."""

    basis: Basis | Transform
    bounds: Array | None = None  # that the features are clipped to

    def __call__(self, rows: Array, threads: Threads) -> Array:
        if isinstance(self.basis, Products | Splines | Landmarks):
            return self.basis(clipped(rows, self.bounds), threads)
        return as_rows(self.basis(rows), "The basis's result")


@dataclass(frozen=True, eq=False)
class ScoringModel(BayesModel):
    expansion: Expansion | None  # None for the features themselves
    coordinates: Coordinates  # of the expanded rows
    basis_name: str | None = None  # None for a caller's function
    total_ratio: float = np.nan  # of all coordinates, those left out included
    alpha: float | None = None
    df: float | None = None

    @cached
    def _rules(self) -> tuple[LinearScores, LinearScores]:
        """From the basis to the coordinates, and to the log densities."""
        centre, scalings, _, centroids = self.coordinates
        return LinearScores(*projection(centre, scalings)), LinearScores(
            *linear_rule(centre, scalings, centroids)
        )

    def _apply(self, rule: LinearScores, rows: Array, threads: Threads) -> Array:
        if (expand := self.expansion) is None:
            return rule.scores(rows, threads)
        most = max(256, _BLOCK_CELLS // len(self.coordinates.centre))
        return threads.map_rows(lambda part, own: rule.scores(expand(part, own), own), rows, most)

    def log_densities_of(self, rows: Array, threads: Threads) -> Array:
        return self._apply(self._rules[1], rows, threads)

    def coordinates_of(self, rows: Array, threads: Threads) -> Array:
        return self._apply(self._rules[0], rows, threads)

    def transform(self, X: Matrix, *, n_jobs: int | None = None) -> Array:
        """The coordinates in which plain distances to the centroids decide."""
        return self._answer(self.coordinates_of, X, n_jobs)


class _Smoothing(NamedTuple):
    alpha: float | None
    df: float | None


def _smoothing(alpha: float | None, df: float | None) -> _Smoothing:
    if alpha is not None and df is not None:
        raise ValueError("Only one of alpha and df can be set.")
    return _Smoothing(
        alpha if alpha is None else check_real("alpha", alpha, 0),
        df if df is None else check_real("df", df, 0),
    )


def _degree(degree: int | None, default: int) -> int:
    return default if degree is None else check_integer("degree", degree, 1)


def _fixed_basis(
    name: str, data: TrainingSet, degree: int, n_knots: int, n_landmarks: int, gamma: float | str
) -> tuple[Expansion | None, Array]:
    """A basis that the labels do not shape, and its natural penalty."""
    if name == "linear":
        return None, np.ones(data.n_features)
    basis: Basis
    bounds, means, deviations = tame_columns(data)
    if name == "polynomial":
        basis = bases.polynomial(means, deviations, degree)
        penalty = np.ones(basis.knots.shape[1])
    elif name == "spline":
        levels = np.linspace(0, 1, check_integer("n_knots", n_knots, 2))
        rows, sample = data.sample(_KNOT_ROWS)
        basis, penalty = bases.splines(sample.quantiles(clipped(rows, bounds), levels), deviations)
    else:
        if isinstance(gamma, str) and gamma == "scale":
            gamma = 1 / max(1, int(np.count_nonzero(deviations)))
        rows = clipped(data.sample(check_integer("n_landmarks", n_landmarks, 1))[0], bounds)
        gamma = check_real("gamma", gamma, 0, strict=True)
        basis, penalty = bases.landmarks(rows, deviations, gamma, data.threads)
    return Expansion(basis, bounds), penalty


def _mars_basis(data: TrainingSet, max_terms: int, degree: int) -> Expansion:
    limits = check_integer("max_terms", max_terms, 2), degree
    bounds, (rows, sample) = tame_columns(data)[0], data.sample(_MARS_ROWS)
    rows = clipped(rows, bounds)
    responses = class_scores(np.bincount(sample.labels, sample.weights, data.n_classes))
    knots = sample.quantiles(rows, np.arange(mars.N_KNOTS) / mars.N_KNOTS)
    with data.loop() as loop:
        basis = mars.choose_terms(
            rows, responses[sample.labels].T, sample.weights, knots, limits, loop
        )
    return Expansion(basis, bounds)


def _regress(
    data: TrainingSet, scatter: Scatter, penalty: Array, smoothing: _Smoothing
) -> tuple[Coordinates, _Smoothing]:
    scatter, unit = scatter.in_rows(data.n_rows)
    sizes = data.census(PLENTY * (scatter.means.shape[1] + 1)).sizes(scatter.counts)
    with blas_for(len(scatter.spreads[0]), data.threads.allowed()):
        spectrum = penalties.spectrum(scatter, penalty, sizes.sum())
        if smoothing.alpha is not None:
            alpha = smoothing.alpha / unit
        else:
            alpha = (
                spectrum.best_alpha() if smoothing.df is None else spectrum.alpha_for(smoothing.df)
            )
        within = penalties.penalised(scatter, penalty, alpha)
        shares = scatter.counts / scatter.counts.sum()
        found = coordinates(within, scatter.means, shares, sizes, alpha == 0, _TOL)
    return found, _Smoothing(float(alpha * unit), spectrum.df(alpha))


def _model(
    data: TrainingSet,
    name: str | None,
    expansion: Expansion | None,
    fit: tuple[Coordinates, _Smoothing],
    priors: ArrayLike | None,
    n_components: int | None,
) -> ScoringModel:
    (found, smoothing), priors = fit, class_priors(priors, data.totals)
    return ScoringModel(
        domain=bayes_domain(data.n_features, data.totals, priors),
        priors=priors,
        expansion=expansion,
        coordinates=found.leading(count_components(n_components, len(found.ratios))),
        basis_name=name,
        total_ratio=found.ratios.sum(),
        alpha=smoothing.alpha,
        df=smoothing.df,
    )


def _automatic_basis(data: TrainingSet, degree: int | None) -> str:
    if degree is not None or data.n_features <= _MOST_AUTOMATIC_FEATURES:
        return "polynomial"
    return "kernel" if data.census(data.n_features + 1).counts.sum() > data.n_features else "linear"


def fit_fda(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    basis: str | Regression = "auto",
    degree: int | None = None,
    alpha: float | None = None,
    df: float | None = None,
    n_components: int | None = None,
    priors: ArrayLike | None = None,
    n_knots: int = 7,
    n_landmarks: int = 500,
    gamma: float | str = "scale",
    max_terms: int = 101,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ScoringModel:
    """As `FlexibleDiscriminantAnalysis`.

    `basis` may be a function (rows, responses, weights) that returns one which predicts responses.
    """
    data, smoothing = as_training_set(X, y, sample_weight, n_jobs, verbose), _smoothing(alpha, df)
    expansion: Expansion | None
    if callable(basis):
        if alpha or df is not None:
            raise ValueError("alpha and df do not apply to a regressor: set its own penalty.")
        rows, labels, weights = data.whole("A regressor as the basis")
        scores = class_scores(data.totals)
        expansion = Expansion(basis(rows, scores[labels], weights))
        counts, means, _ = data.scatter(True, expansion)
        found = scored_coordinates(scores, means, counts / counts.sum())
        return _model(data, None, expansion, (found, _Smoothing(None, None)), priors, n_components)
    check_choice("basis", basis, "auto", "linear", "polynomial", "spline", "kernel", "mars")
    name = _automatic_basis(data, degree) if basis == "auto" else basis
    if name == "mars":
        scatter = data.scatter(True, expansion := _mars_basis(data, max_terms, _degree(degree, 1)))
        penalty = penalties.standardised_ridge(scatter)
    else:
        expansion, penalty = _fixed_basis(
            name, data, _degree(degree, 2), n_knots, n_landmarks, gamma
        )
        if basis == "auto" and name == "polynomial" and degree is None:
            # Few rows cannot tell which of many products matter, and lean on the linear terms.
            excess = len(penalty) / data.census(len(penalty)).counts.sum()
            penalty[data.n_features :] *= np.clip(excess**2, 1, 10 * data.n_features)
        scatter = data.scatter(True, expansion)
    return _model(
        data, name, expansion, _regress(data, scatter, penalty, smoothing), priors, n_components
    )


def fit_pda(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    penalty: Matrix = "ridge",
    alpha: float | None = None,
    df: float | None = None,
    basis: str | Transform = "linear",
    image_shape: Sequence[int] | None = None,
    degree: int | None = None,
    n_components: int | None = None,
    priors: ArrayLike | None = None,
    n_knots: int = 7,
    n_landmarks: int = 500,
    gamma: float | str = "scale",
    n_jobs: int | None = None,
    verbose: bool = False,
) -> ScoringModel:
    """As `PenalizedDiscriminantAnalysis`. `basis` may be a function that expands rows."""
    data, smoothing = as_training_set(X, y, sample_weight, n_jobs, verbose), _smoothing(alpha, df)
    expansion: Expansion | None
    if callable(basis):
        name, expansion = None, Expansion(basis)
    else:
        check_choice("basis", name := basis, "linear", "polynomial", "spline", "kernel")
        expansion = _fixed_basis(basis, data, _degree(degree, 2), n_knots, n_landmarks, gamma)[0]
    scatter = data.scatter(True, expansion)
    omega = penalties.named_penalty(penalty, scatter.means.shape[1], image_shape)
    return _model(
        data, name, expansion, _regress(data, scatter, omega, smoothing), priors, n_components
    )
