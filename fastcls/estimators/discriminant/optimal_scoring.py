"""What flexible and penalised discriminant analysis share."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastcls.estimators.common.bayes import BayesClassifier
from fastcls.estimators.common.parameters import warn_if_set
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import training_set
from fastcls.estimators.common.validation import check_queries
from fastcls.kernels import ScoringModel
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.discriminant.bases import BASES
from fastcls.kernels.discriminant.fisher import Coordinates
from fastcls.kernels.discriminant.scoring import Expansion
from fastcls.kernels.stats.training_set import TrainingSet

_USERS = {
    "degree": ("polynomial", "mars"),
    "n_knots": ("spline",),
    "n_landmarks": ("kernel",),
    "gamma": ("kernel",),
    "max_terms": ("mars",),
}


class OptimalScoring(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BayesClassifier):
    basis: str | BaseEstimator
    estimators_: list[BaseEstimator]
    _basis_: tuple[str, tuple] | None
    _bounds_: np.ndarray | None  # that the basis clips the features to

    _editable = "xbar_", "scalings_", "centroids_"

    def _solve(self, data: TrainingSet) -> ScoringModel:
        raise NotImplementedError

    def _foreign(self, rows: np.ndarray) -> np.ndarray:
        """The expansion, if `basis` is an estimator."""
        raise NotImplementedError

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        is_linear = isinstance(self.basis, str) and self.basis == "linear"
        model = self._solve(training_set(self, X, y, sample_weight, unread=is_linear))
        name = model.basis_name
        unused = [parameter for parameter, users in _USERS.items() if name not in users]
        warn_if_set(self, unused, f"the {name} basis" if name else "an estimator as the basis")
        if name:
            basis, self._bounds_ = model.expansion or (None, None)
            self._basis_ = (
                (type(basis).__name__, tuple(basis)) if isinstance(basis, tuple) else None
            )
        if model.alpha is not None:
            self.alpha_, self.df_ = model.alpha, model.df
        self.xbar_, self.scalings_, ratios, self.centroids_ = model.coordinates
        self.eigenvalues_ = ratios / (1 + ratios)
        self.explained_variance_ratio_ = ratios / (model.total_ratio or 1)
        self.scores_ = self.centroids_ / np.sqrt(np.where(ratios > 0, ratios, 1))
        return self

    @property
    def _n_features_out(self) -> int:
        return self.scalings_.shape[1]

    @derived
    def _model(self) -> ScoringModel:
        expansion = None
        if "estimators_" in vars(self):
            expansion = Expansion(self._foreign)
        elif self._basis_:
            expansion = Expansion(BASES[self._basis_[0]](*self._basis_[1]), self._bounds_)
        found = Coordinates(self.xbar_, self.scalings_, np.empty(0), self.centroids_)
        return ScoringModel(self._domain, self.priors_, expansion, found)

    @reading
    def transform(self, X: Matrix) -> np.ndarray:
        """eta(x) times the roots of its weights, so that plain distances to `centroids_` decide."""
        rows = check_queries(self, X)
        return self._model.coordinates_of(rows, self._threads())
