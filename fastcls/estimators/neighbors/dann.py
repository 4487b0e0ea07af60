"""Discriminant adaptive nearest neighbours."""

from typing import Any, Self

import numpy as np

from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.validation import check_queries
from fastcls.estimators.neighbors.voters import NeighborVoters
from fastcls.kernels.dann.index import AdaptiveIndex, MetricOptions
from fastcls.kernels.dann.shrinkage import choose_shrinkage
from fastcls.kernels.data.checks import as_dtype, check_choice, check_integer, check_real
from fastcls.kernels.neighbors.shortlists import Neighbors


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

    _fixed = "neighborhood_size_", "shrinkage_"

    def __init__(
        self,
        n_neighbors: int = 5,
        neighborhood_size: int = 50,
        epsilon: float = 1.0,
        shrinkage: float | str = "auto",
        *,
        neighborhood_weights: str = "uniform",
        covariance: str = "full",
        weights: Any = "uniform",
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.neighborhood_size = neighborhood_size
        self.epsilon = epsilon
        self.shrinkage = shrinkage
        self.neighborhood_weights = neighborhood_weights
        self.covariance = covariance
        self.weights = weights
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows. A row of integer weight counts as that many repeats."""
        self._n_voters()
        size = check_integer("neighborhood_size", self.neighborhood_size, 1)
        check_choice("neighborhood_weights", self.neighborhood_weights, "uniform", "tricube")
        check_choice("covariance", self.covariance, "full", "diagonal")
        self._epsilon_ = check_real("epsilon", self.epsilon, 0)
        self._is_tricube_ = self.neighborhood_weights == "tricube"
        self._is_diagonal_ = self.covariance == "diagonal"
        self._rows_ = self._own_rows(self._keep(X, y, sample_weight))
        self.neighborhood_size_ = min(size, self._capacity())
        if isinstance(self.shrinkage, str):
            check_choice("shrinkage", self.shrinkage, "auto")
            self.shrinkage_ = choose_shrinkage(
                self._rows_,
                self._labels_[0],
                self._weights_,
                self._n_voters(),
                self._options(0.0),
                self._threads().quiet(),
            )
        else:
            self.shrinkage_ = check_real("shrinkage", self.shrinkage, 0)
        return self

    @derived
    def _index(self) -> AdaptiveIndex:
        return AdaptiveIndex(
            as_dtype(self._rows_, self._rows_.dtype),
            as_dtype(self._labels_[0], np.intp),
            self._weights_,
            self._options(self.shrinkage_),
        )

    def _options(self, shrinkage: float) -> MetricOptions:
        return MetricOptions(
            self.neighborhood_size_,
            self._epsilon_,
            shrinkage,
            self._is_tricube_,
            self._is_diagonal_,
        )

    def _n_voters(self) -> int:
        return check_integer("n_neighbors", self.n_neighbors, 1)

    def _search(self, X: Any, k: int) -> Neighbors:
        if X is None:
            raise ValueError("DANNClassifier needs query rows: X=None is not supported.")
        queries = check_queries(self, X)
        return self._index.search(queries, k, self._threads())

    @reading
    def local_metric(self, X: Any) -> np.ndarray:
        """The matrix S at each row of X, shape (n, n_features, n_features)."""
        queries = check_queries(self, X)
        return self._index.metrics(queries, self._threads())
