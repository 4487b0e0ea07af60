"""Flexible discriminant analysis."""

from collections.abc import Mapping
from dataclasses import KW_ONLY

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from fastcls.estimators.common.members import fit_weighted
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.discriminant.optimal_scoring import OptimalScoring
from fastcls.kernels import ScoringModel, fit_fda
from fastcls.kernels.discriminant.scoring import Transform
from fastcls.kernels.stats.training_set import TrainingSet


@with_parameters
class FlexibleDiscriminantAnalysis(OptimalScoring):
    """Discriminant analysis by optimal scoring, with a flexible regression.

    Parameters
    ----------
    basis : {"auto", "linear", "polynomial", "spline", "kernel", "mars"} or regressor
        The default, "auto", is "polynomial" for up to 40 features or if `degree` is set; otherwise
        "kernel", or "linear" if there are no more rows than features. Its own polynomial
        penalises the products more while there are fewer rows than terms.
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
        Of that kernel, on the standardised features; "scale" is 1 over their number.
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

    basis: str | BaseEstimator = "auto"
    _: KW_ONLY
    degree: int | None = None
    alpha: float | None = None
    df: float | None = None
    n_components: int | None = None
    priors: ArrayLike | Mapping | None = None
    n_knots: int = 7
    n_landmarks: int = 500
    gamma: float | str = "scale"
    max_terms: int = 101
    n_jobs: int | None = None
    verbose: bool = False

    def _foreign(self, rows: np.ndarray) -> np.ndarray:
        return np.column_stack([regressor.predict(rows) for regressor in self.estimators_])

    def _regress(self, rows: np.ndarray, responses: np.ndarray, weights: np.ndarray) -> Transform:
        is_joint = responses.shape[1] > 1 and get_tags(self.basis).target_tags.multi_output
        targets = [responses] if is_joint else responses.T
        self.estimators_ = [fit_weighted(clone(self.basis), rows, own, weights) for own in targets]
        return self._foreign

    def _solve(self, data: TrainingSet) -> ScoringModel:
        basis = self._regress if hasattr(self.basis, "predict") else str(self.basis)
        return self._backend(fit_fda, data, basis=basis)
