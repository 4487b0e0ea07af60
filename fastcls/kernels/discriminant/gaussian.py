"""Linear and quadratic discriminant analysis on plain arrays."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_dtype, as_floats
from fastcls.kernels.data.parameters import (
    check_choice,
    check_flag,
    check_real,
    check_share,
    check_start,
)
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.dense.scores import LinearScores
from fastcls.kernels.densities.bayes import BayesModel, bayes_domain, class_priors, present_shares
from fastcls.kernels.densities.gaussians import Gaussians, mixture_logs
from fastcls.kernels.discriminant.fisher import Coordinates, coordinates, linear_rule, projection
from fastcls.kernels.discriminant.quadratic import class_gaussians
from fastcls.kernels.linear.model import LinearModel
from fastcls.kernels.stats.census import PLENTY, Census
from fastcls.kernels.stats.covariance import (
    Covariance,
    WithSquares,
    average,
    class_covariances,
    ledoit_wolf,
    plain,
    without_squares,
)
from fastcls.kernels.stats.model import Domain, Model, ProbabilityModel
from fastcls.kernels.stats.scatter import Scatter
from fastcls.kernels.stats.training_set import Data, TrainingSet, as_training_set
from fastcls.runtime import Array, Outcome, Threads, blas_for, cached

_BATCH_CELLS = 2**22


class Summary(NamedTuple):
    """All that a Gaussian discriminant needs of the rows so far."""

    scatter: Scatter
    census: Census
    origin: Array | None  # of the squares that Ledoit-Wolf shrinkage adds to the moments
    n_rows: int


def _so_far(start: Summary | None) -> Model | None:
    check_start(start, Summary)
    if start is None:
        return None
    n_features = start.scatter.means.shape[1] if start.origin is None else len(start.origin)
    return Model(Domain(n_features, start.scatter.counts == 0))


class _Estimate(NamedTuple):
    scatter: Scatter  # with light rows counting as one each
    covariances: list[Covariance] | None  # each class's, unless they are those of the scatter
    sizes: Array  # each class's distinct rows


def _summarise(
    data: TrainingSet,
    shrinkage: float | str | None,
    is_pooled: bool,
    rows_a_feature: int,
    start: Summary | None,
) -> Summary:
    if isinstance(shrinkage, str):
        check_choice("shrinkage", shrinkage, "auto")
    elif shrinkage is not None:
        check_share("shrinkage", shrinkage)
    origin = start.origin if start else data.typical_row() if shrinkage == "auto" else None
    scatter = data.scatter(is_pooled, None if origin is None else WithSquares(origin))
    if start is None:
        return Summary(
            scatter, data.census(rows_a_feature * (data.n_features + 1)), origin, data.n_rows
        )
    if (origin is None) == (shrinkage == "auto") or len(start.scatter.spreads) != len(
        scatter.spreads
    ):
        raise ValueError("shrinkage or priors changed since the last batch: call fit.")
    census = start.census.merged(data.census(start.census.most))
    return Summary(start.scatter.merged(scatter), census, origin, start.n_rows + data.n_rows)


def _estimate(summary: Summary, given: ArrayLike | None) -> _Estimate:
    scatter, covariances = summary.scatter.in_rows(summary.n_rows)[0], None
    if summary.origin is not None:
        covariances, scatter = ledoit_wolf(scatter, summary.origin), without_squares(scatter)
    elif given is not None:
        shape = *scatter.means.shape, scatter.means.shape[1]
        covariances = list(map(plain, as_floats(given, "covariances", *shape)))
    return _Estimate(scatter, covariances, summary.census.sizes(scatter.counts))


def _shrunk(own: Covariance, shrinkage: float | str | None) -> Covariance:
    if not shrinkage or isinstance(shrinkage, str):
        return own
    return own.shrunk(shrinkage, own.diagonal.mean())


def _blas_for(summary: Summary, threads: Threads) -> AbstractContextManager:
    return blas_for(max(map(len, summary.scatter.spreads)), threads.allowed())


@dataclass(frozen=True, eq=False)
class LDAModel(LinearModel, ProbabilityModel):
    priors: Array
    means: Array
    coordinates: Coordinates
    covariance: Covariance | None  # within the classes, if it was asked for
    summary: Summary

    def transform(self, X: Matrix, *, n_jobs: int | None = None) -> Array:
        """The discriminant coordinates, in which the covariance within the classes is I."""
        rule = LinearScores(*projection(self.coordinates.centre, self.coordinates.scalings))
        return self._answer(rule.scores, X, n_jobs)


def fit_lda(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    priors: ArrayLike | None = None,
    shrinkage: float | str | None = None,
    covariances: ArrayLike | None = None,
    pools_by_priors: bool = False,
    store_covariance: bool = False,
    tol: float = 1e-4,
    start: Summary | None = None,
    n_classes: int | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> LDAModel:
    """As `LinearDiscriminantAnalysis`. With a model's `summary` as `start`, it adds these rows.

    `covariances` replaces each class's own. They are pooled by the classes' sizes or priors.
    """
    tol, by_priors = check_real("tol", tol, 0), check_flag("pools_by_priors", pools_by_priors)
    is_shown = check_flag("store_covariance", store_covariance) or by_priors
    data = as_training_set(
        X, y, sample_weight, n_jobs, verbose, start=_so_far(start), n_classes=n_classes
    )
    is_pooled = shrinkage != "auto" and (priors is None or not is_shown)
    summary = _summarise(data, shrinkage, is_pooled, 2, start)
    with _blas_for(summary, data.threads):
        scatter, own, sizes = _estimate(summary, covariances)
        weighs_alike = by_priors or priors is None
        priors = class_priors(priors, scatter.counts)
        shares = present_shares(priors, scatter.counts)

        def pooled(weights: Array) -> Covariance:
            if own is None and len(scatter.spreads) == 1:
                return _shrunk(plain(scatter.within), shrinkage)
            return _shrunk(average(own or class_covariances(scatter), weights), shrinkage)

        within = pooled(shares if by_priors else scatter.counts / scatter.counts.sum())
        shown = (within if weighs_alike else pooled(shares)) if is_shown else None
        is_raw = not shrinkage and covariances is None
        found = coordinates(within, scatter.means, shares, sizes, is_raw, tol)
    coef, intercept = linear_rule(found.centre, found.scalings, found.centroids)
    intercept += np.log(np.where(shares > 0, priors, 1))
    return LDAModel(
        domain=bayes_domain(data.n_features, scatter.counts, priors),
        coef=coef if len(coef) > 2 else np.diff(coef, axis=0),
        intercept=intercept if len(coef) > 2 else np.diff(intercept),
        outcome=Outcome(n_iter=0, converged=True, timed_out=False),
        priors=priors,
        means=scatter.means,
        coordinates=found,
        covariance=shown,
        summary=summary,
    )


@dataclass(frozen=True, eq=False)
class QDAModel(BayesModel):
    means: Array
    covariances: list[Covariance]  # before any floor
    basis: Array  # whose coordinates the Gaussians take; with no rows, the features'
    gaussians: Gaussians
    summary: Summary

    @cached
    def _packed(self) -> tuple[LinearScores | None, Gaussians, Array]:
        basis = LinearScores(self.basis, np.zeros(len(self.basis))) if len(self.basis) else None
        return basis, self.gaussians.frozen(), np.arange(len(self.priors) + 1)

    def log_densities_of(self, rows: Array, threads: Threads) -> Array:
        basis, model, starts = self._packed
        if basis is None:
            return mixture_logs(model, starts, rows, threads)

        def score(part: Array, threads: Threads) -> Array:
            return mixture_logs(
                model, starts, as_dtype(basis.scores(part, threads), float), threads
            )

        return threads.map_rows(score, rows, _BATCH_CELLS // len(self.basis))


def fit_qda(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    priors: ArrayLike | None = None,
    shrinkage: float | str | None = None,
    reg_param: float = 0.0,
    covariances: ArrayLike | None = None,
    tol: float = 1e-4,
    start: Summary | None = None,
    n_classes: int | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> QDAModel:
    """As `QuadraticDiscriminantAnalysis`; `covariances` and `start` are as in `fit_lda`."""
    tol, share = check_real("tol", tol, 0), check_share("reg_param", reg_param)
    data = as_training_set(
        X, y, sample_weight, n_jobs, verbose, start=_so_far(start), n_classes=n_classes
    )
    summary = _summarise(data, shrinkage, False, PLENTY, start)
    with _blas_for(summary, data.threads):
        scatter, given, sizes = _estimate(summary, covariances)
        priors, present = class_priors(priors, scatter.counts), np.flatnonzero(scatter.counts)
        each = [_shrunk(own, shrinkage) for own in given or class_covariances(scatter)]
        each = [own.shrunk(share, 1.0) for own in each] if share else each
        moments = scatter.means[present], scatter.counts[present], sizes[present]
        is_raw = not (shrinkage or share) and covariances is None
        basis, found = class_gaussians([each[c] for c in present], *moments, is_raw, tol)
    # scikit-learn's scores leave out the term that all Gaussians share.
    found = found._replace(offsets=found.offsets + found.means.shape[1] * np.log(2 * np.pi) / 2)
    # A class without rows borrows a Gaussian, which its prior then rules out.
    places = np.minimum(np.searchsorted(present, range(len(each))), len(present) - 1)
    return QDAModel(
        domain=bayes_domain(data.n_features, scatter.counts, priors),
        priors=priors,
        means=scatter.means,
        covariances=each,
        basis=basis,
        gaussians=Gaussians(*(part[places] for part in found)),
        summary=summary,
    )
