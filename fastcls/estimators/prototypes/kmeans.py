"""Nearest-prototype classifiers, and prototypes from k-means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcls.estimators.common.base import Classifier, Iterative
from fastcls.estimators.common.parameters import in_class_order, with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import training_set
from fastcls.estimators.common.validation import check_queries
from fastcls.kernels import PrototypeModel, fit_kmeans
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime import NOT_RUN, Result


class PrototypeClassifier(Classifier, Iterative):
    """A row takes the class of its nearest prototype; ties go to the first class."""

    n_prototypes: int | Sequence[int] | Mapping
    prototypes_: np.ndarray
    _labels_: np.ndarray  # ascending

    _editable = ("prototypes_",)

    @property
    def prototype_labels_(self) -> np.ndarray:
        return self.classes_[self._labels_]

    def _backend(self, fit: Callable[..., Result], data: TrainingSet, **given: object) -> Result:
        counts = in_class_order("n_prototypes", self.n_prototypes, self.classes_)
        return super()._backend(fit, data, n_prototypes=counts, **given)

    @derived
    def _model(self) -> PrototypeModel:
        return PrototypeModel(self._domain, self.prototypes_, self._labels_, NOT_RUN)

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        rows = check_queries(self, X)
        return self.classes_[self._model.winners_of(rows, self._threads())]

    @reading
    def decision_function(self, X: Matrix) -> np.ndarray:
        """Minus each class's least squared distance; for two classes, half the difference."""
        rows = check_queries(self, X)
        return self._decisions(self._model.scores_of(rows, self._threads()))


@with_parameters
class KMeansPrototypeClassifier(PrototypeClassifier):
    """k-means centres in each class; a row takes the class of the nearest.

    Parameters
    ----------
    n_prototypes : int, sequence or dict, default=5
        For every class, or for each. A class with fewer distinct rows gets fewer.
    n_init : int, default=1
        Starts of k-means++ in each class; the one with the least squared error is kept.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centres' squared moves sum to this share of the features' mean variance.
    random_state : int or RandomState, optional
    max_time : float, optional
        Seconds after which the fit stops.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n, n_features)
    prototype_labels_ : ndarray of shape (n,)
    n_iter_ : int
        The most that any class took.
    converged_ : bool
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    n_prototypes: int | Sequence[int] | Mapping = 5
    _: KW_ONLY
    n_init: int = 1
    max_iter: int = 300
    tol: float = 1e-4
    random_state: Seed = None
    max_time: float | None = None
    n_jobs: int | None = None
    verbose: bool = False

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """A row of integer weight counts as that many repeats."""
        model = self._backend(fit_kmeans, training_set(self, X, y, sample_weight))
        self.prototypes_, self._labels_ = model.prototypes, model.labels
        self.n_iter_ = model.outcome.n_iter
        self._conclude(model.outcome, "Raise {budget} or tol.")
        return self
