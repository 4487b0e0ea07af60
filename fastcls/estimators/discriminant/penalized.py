"""Penalised discriminant analysis."""

from collections.abc import Mapping
from dataclasses import KW_ONLY

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from fastcls.estimators.common.members import fit_weighted
from fastcls.estimators.common.parameters import warn_if_set, with_parameters
from fastcls.estimators.discriminant.optimal_scoring import OptimalScoring
from fastcls.kernels import ScoringModel, fit_pda
from fastcls.kernels.data.sparse_rows import dense
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.stats.training_set import TrainingSet


@with_parameters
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

    penalty: Matrix = "ridge"
    _: KW_ONLY
    alpha: float | None = None
    df: float | None = None
    basis: str | BaseEstimator = "linear"
    image_shape: tuple[int, ...] | None = None
    degree: int | None = None
    n_components: int | None = None
    priors: ArrayLike | Mapping | None = None
    n_knots: int = 7
    n_landmarks: int = 500
    gamma: float | str = "scale"
    n_jobs: int | None = None
    verbose: bool = False

    def _foreign(self, rows: np.ndarray) -> np.ndarray:
        return dense(self.estimators_[0].transform(rows))

    def _solve(self, data: TrainingSet) -> ScoringModel:
        if not (isinstance(self.penalty, str) and self.penalty == "laplacian"):
            warn_if_set(self, ["image_shape"], "a penalty other than 'laplacian'")
        if not hasattr(self.basis, "transform"):
            return self._backend(fit_pda, data, basis=str(self.basis))
        whole = data.whole("A transformer as the basis")
        self.estimators_ = [fit_weighted(clone(self.basis), *whole, may_ignore=True)]
        return self._backend(fit_pda, data, basis=self._foreign)
