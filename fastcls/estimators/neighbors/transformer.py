"""Rows as their distances to the nearest training rows."""

from dataclasses import KW_ONLY
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, reading
from fastcls.estimators.common.validation import check_queries, check_rows
from fastcls.estimators.neighbors.classifier import Searcher, graph_of
from fastcls.kernels.data.parameters import check_choice, check_integer
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.neighbors.index import MetricLike


@with_parameters
class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Searcher):
    """The sparse graph of exact nearest neighbours, for estimators with ``metric="precomputed"``.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        "distance" finds one neighbour more, as each training row is its own nearest.
    n_neighbors : int, default=5
    algorithm, leaf_size, metric, p, metric_params, n_jobs, verbose
        As in `KNeighborsClassifier`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    _: KW_ONLY
    mode: str = "distance"
    n_neighbors: int = 5
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: MetricLike = "minkowski"
    p: float = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    verbose: bool = False

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike | None = None) -> Self:
        """Keep a copy of the rows."""
        check_choice("mode", self.mode, "distance", "connectivity")
        check_integer("n_neighbors", self.n_neighbors, 1)
        self._set_metric()
        self._keep_rows(rows := check_rows(self, X, sparse=self._takes_sparse()), None)
        self.n_samples_fit_ = rows.shape[0]
        return self

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    @reading
    def kneighbors(
        self, X: Matrix | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """As `KNeighborsClassifier.kneighbors`."""
        k = check_integer(
            "n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors, 1
        )
        found = self._find(None if X is None else check_queries(self, X, self._takes_sparse()), k)
        return tuple(found) if return_distance else found.indices

    @reading
    def transform(self, X: Matrix) -> Any:
        """CSR of shape (n, n_samples_fit_). Each row lists its neighbours, the nearest first."""
        queries = check_queries(self, X, self._takes_sparse())
        found = self._find(queries, self.n_neighbors + (self.mode == "distance"))
        return graph_of(found, self.mode, self.n_samples_fit_)
