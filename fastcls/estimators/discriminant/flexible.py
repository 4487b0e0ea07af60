"""Flexible discriminant analysis."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from fastcls.estimators.common.members import fit_weighted
from fastcls.estimators.discriminant.optimal_scoring import OptimalScoring
from fastcls.kernels.data.checks import check_choice, check_integer
from fastcls.kernels.discriminant import mars, penalties
from fastcls.kernels.discriminant.fisher import class_scores, scored_coordinates
from fastcls.kernels.discriminant.outliers import clipped, tame_columns
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime.parallel.loop import Loop

_MARS_ROWS = 50_000
_MOST_AUTOMATIC_FEATURES = 40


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

    def _basis_name(self, data: TrainingSet) -> str:
        check_choice(
            "basis", self.basis, "auto", "linear", "polynomial", "spline", "kernel", "mars"
        )
        if self.basis != "auto":
            return self.basis
        if self.degree is not None or self.n_features_in_ <= _MOST_AUTOMATIC_FEATURES:
            return "polynomial"
        n_rows = data.census(self.n_features_in_ + 1).counts.sum()
        return "kernel" if n_rows > self.n_features_in_ else "linear"

    def _grow_basis(self, data: TrainingSet) -> None:
        limits = check_integer("max_terms", self.max_terms, 2), self._degree(1)
        self._bounds_, (rows, sample) = tame_columns(data)[0], data.sample(_MARS_ROWS)
        rows = clipped(rows, self._bounds_)
        scores = class_scores(np.bincount(sample.labels, sample.weights, data.n_classes))
        knots = sample.quantiles(rows, np.arange(mars.N_KNOTS) / mars.N_KNOTS)
        with Loop(self._threads()) as loop:
            basis = mars.choose_terms(
                rows, scores[sample.labels].T, sample.weights, knots, limits, loop
            )
        self._basis_ = type(basis).__name__, tuple(basis)

    def _foreign(self, rows: np.ndarray) -> Any:
        return np.column_stack([regressor.predict(rows) for regressor in self.estimators_])

    def _regress(self, data: TrainingSet) -> None:
        rows, labels, weights, *_ = data.whole("A regressor as the basis")
        if self.alpha or self.df is not None:
            raise ValueError("alpha and df do not apply to a regressor: set its own penalty.")
        scores = class_scores(np.bincount(labels, weights, len(self.classes_)))
        is_joint = scores.shape[1] > 1 and get_tags(self.basis).target_tags.multi_output
        self.estimators_ = [
            fit_weighted(clone(self.basis), rows, targets, weights)
            for targets in ([scores[labels]] if is_joint else scores[labels].T)
        ]
        counts, means, _ = data.scatter(True, self._expand)
        self._adopt(scored_coordinates(scores, means, counts / counts.sum()), counts)

    def _fit_to(self, data: TrainingSet) -> None:
        self._check_settings()
        name = None if hasattr(self.basis, "predict") else self._basis_name(data)
        self._warn_of_unused(name)
        if name is None:
            self._regress(data)
        elif name == "mars":
            self._grow_basis(data)
            scatter = data.scatter(True, self._expand)
            self._learn(scatter, penalties.standardised_ridge(scatter), data)
        else:
            penalty = self._fix_basis(name, data)
            if self.basis == "auto" and name == "polynomial" and self.degree is None:
                # Few rows cannot tell which of many products matter, and lean on the linear terms.
                excess = len(penalty) / data.census(len(penalty)).counts.sum()
                penalty[self.n_features_in_ :] *= np.clip(excess**2, 1, 10 * self.n_features_in_)
            self._learn(data.scatter(True, self._expand), penalty, data)
