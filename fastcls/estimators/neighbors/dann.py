"""Discriminant adaptive nearest neighbours."""

from dataclasses import KW_ONLY
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import ClassWeight
from fastcls.estimators.common.validation import check_queries
from fastcls.estimators.neighbors.voters import NeighborVoters
from fastcls.kernels import fit_dann
from fastcls.kernels.dann.index import AdaptiveIndex, MetricOptions
from fastcls.kernels.data.parameters import check_integer
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.neighbors.shortlists import Neighbors
from fastcls.kernels.neighbors.voting import Weighting
from fastcls.kernels.stats.training_set import TrainingSet


@with_parameters
class DANNClassifier(NeighborVoters):
    """Nearest neighbours in a metric that adapts to the class boundary near each query.

    For a query x0, W and B are the within- and between-class covariances of its
    `neighborhood_size` Euclidean nearest rows, and S = W^-1 B W^-1 + epsilon W^-1. The
    `n_neighbors` rows of the whole training set that are nearest in (x - x0)' S (x - x0) vote.
    The method is from Hastie and Tibshirani (1996).

    Parameters
    ----------
    n_neighbors : int, default=5
    neighborhood_size : int, default=50
        Capped at the number of training rows.
    epsilon : float, default=1.0
        Smaller values stretch the neighbourhood further along the boundary.
    shrinkage : "auto" or float, default="auto"
        W gets shrinkage * trace(W) / n_features added to its diagonal; 0 is the textbook rule.
        "auto" chooses among five values, from 0 to all but Euclidean, by leave-one-out.
    neighborhood_weights : {"uniform", "tricube"}, default="uniform"
        The weights of the rows in W and B; "tricube" is (1 - (distance / the largest)^3)^3.
    covariance : {"full", "diagonal"}, default="full"
        The form of W.
    weights, class_weight, n_jobs, verbose
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    classes_ : ndarray
    neighborhood_size_ : int
    shrinkage_ : float
    n_features_in_, feature_names_in_, n_samples_fit_
        As in scikit-learn.
    """

    n_neighbors: int = 5
    neighborhood_size: int = 50
    epsilon: float = 1.0
    shrinkage: float | str = "auto"
    _: KW_ONLY
    neighborhood_weights: str = "uniform"
    covariance: str = "full"
    weights: Weighting = "uniform"
    class_weight: ClassWeight = None
    n_jobs: int | None = None
    verbose: bool = False

    _fixed = "neighborhood_size_", "shrinkage_"

    _least_classes = 2

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep a copy of the rows. A row of integer weight counts as that many repeats."""
        rows = self._keep(X, y, sample_weight)
        labels = np.zeros(len(rows), np.intp)
        weights = np.zeros(len(rows))
        kept = slice(None) if self._kept_ is None else self._kept_
        labels[kept] = self._labels_[0]
        weights[kept] = 1 if self._weights_ is None else self._weights_
        model = self._backend(
            fit_dann, TrainingSet(rows, labels, weights, len(self.classes_), self._threads())
        )
        self._rows_, options = model.rows, model.options
        self.neighborhood_size_, self._epsilon_, self.shrinkage_ = options[:3]
        self._is_tricube_, self._is_diagonal_ = options.is_tricube, options.is_diagonal
        return self

    @derived
    def _index(self) -> AdaptiveIndex:
        options = MetricOptions(
            neighborhood_size=self.neighborhood_size_,
            epsilon=self._epsilon_,
            shrinkage=self.shrinkage_,
            is_tricube=self._is_tricube_,
            is_diagonal=self._is_diagonal_,
        )
        return AdaptiveIndex(self._rows_, self._labels_[0], self._weights_, options)

    def _n_voters(self) -> int:
        return check_integer("n_neighbors", self.n_neighbors, 1)

    def _search(self, X: Matrix, k: int) -> Neighbors:
        if X is None:
            raise ValueError("DANNClassifier needs query rows: X=None is not supported.")
        queries = check_queries(self, X)
        return self._index.search(queries, k, self._threads())

    @reading
    def local_metric(self, X: Matrix) -> np.ndarray:
        """The matrix S at each row of X, shape (n, n_features, n_features)."""
        queries = check_queries(self, X)
        return self._index.metrics(queries, self._threads())
