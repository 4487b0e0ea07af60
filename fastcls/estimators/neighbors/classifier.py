"""k nearest neighbours."""

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.neighbors._base import KNeighborsMixin
from sklearn.utils import Tags

from fastcls.estimators.common.base import Estimator
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import Names, all_or_nothing, derived_from, reading
from fastcls.estimators.common.targets import ClassWeight
from fastcls.estimators.common.validation import check_queries, csr
from fastcls.estimators.neighbors.voters import NeighborVoters
from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.data.parameters import check_choice, check_integer
from fastcls.kernels.data.types import Matrix, Rows
from fastcls.kernels.neighbors.fit import own_copy
from fastcls.kernels.neighbors.graph import nearest_in_graph
from fastcls.kernels.neighbors.index import (
    MetricLike,
    NeighborIndex,
    check_distances,
    minkowski_power,
)
from fastcls.kernels.neighbors.shortlists import Neighbors
from fastcls.kernels.neighbors.voting import Weighting

_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def graph_of(found: Any, mode: str, n_columns: int) -> Any:
    check_choice("mode", mode, "connectivity", "distance")
    distances, indices = found
    values = distances.ravel() if mode == "distance" else np.ones(indices.size)
    starts = np.arange(0, indices.size + 1, indices.shape[1])
    return csr((values, indices.ravel(), starts), shape=(len(indices), n_columns))


class Searcher(Estimator, KNeighborsMixin):
    """Keeps rows, and searches them under one metric."""

    _rows_: Any
    algorithm: str
    leaf_size: int
    p: Any
    metric: MetricLike
    metric_params: dict[str, Any] | None
    effective_metric_params_: dict[str, Any]
    n_samples_fit_: int

    _fixed: ClassVar[Names] = "effective_metric_", "n_samples_fit_"

    def _takes_sparse(self) -> bool:
        return not callable(self.metric)

    def _set_metric(self) -> None:
        check_choice("algorithm", self.algorithm, "auto", "ball_tree", "kd_tree", "brute")
        check_integer("leaf_size", self.leaf_size, 1)
        if not isinstance(self.metric_params, dict | None):
            raise ValueError(f"metric_params must be a dict or None, got {self.metric_params!r}.")
        given = {
            name: value for name, value in (self.metric_params or {}).items() if value is not None
        }
        power = minkowski_power(self.metric, given.pop("p", self.p))
        if given:
            raise ValueError(f"metric_params {sorted(given)} are not supported: only 'p' is.")
        self.effective_metric_, self.effective_metric_params_ = self.metric, {}
        if self.metric in ("minkowski", "p"):
            self.effective_metric_ = _NAMED_POWERS.get(power, "minkowski")
            if power not in _NAMED_POWERS:
                self.effective_metric_params_ = {"p": power, "w": None}

    def _keep_rows(self, X: Rows, kept: np.ndarray | None) -> None:
        is_sparse = hasattr(X, "tocsr")
        if self.metric == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"Precomputed distances must be square, got shape {X.shape}.")
            if is_sparse:  # a stored zero is a distance
                self._rows_ = X.copy() if kept is None else X[kept]
                return
            check_distances(X)
        elif is_sparse:
            NeighborIndex(X[:1], self.effective_metric_, self.effective_metric_params_.get("p", 2))
        self._rows_ = own_copy(X, kept)

    def _find(self, queries: Rows | None, k: int) -> Neighbors:
        """With None, each kept row's neighbours among the others."""
        rows = self._rows_ if queries is None else queries
        if hasattr(rows, "tocsr") and self.effective_metric_ == "precomputed":
            return nearest_in_graph(rows, k, is_own=queries is None)
        rows = rows if hasattr(rows, "tocsr") else as_dtype(rows, rows.dtype)
        search = self._index.search_own_rows if queries is None else self._index.search
        return search(rows, k, self._threads())

    @reading
    def kneighbors_graph(
        self, X: Matrix | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as CSR of shape (n, n_samples_fit_): ones, or with "distance" distances."""
        return graph_of(self.kneighbors(X, n_neighbors), mode, self.n_samples_fit_)

    @derived_from(lambda self: [*self.effective_metric_params_.values()])
    def _index(self) -> NeighborIndex:
        rows = self._rows_  # a loaded file may be unaligned
        if hasattr(rows, "tocsr") and self.effective_metric_ == "precomputed":
            rows = np.zeros((rows.shape[0], 1))  # only their number matters
        rows = rows if hasattr(rows, "tocsr") else as_dtype(rows, rows.dtype)
        return NeighborIndex(
            rows, self.effective_metric_, self.effective_metric_params_.get("p", 2)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags


class ExactNeighbors(NeighborVoters, Searcher):
    """Voters found under one metric; a subclass says how many."""

    def _fit_rows(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self._set_metric()
        X = self._keep(X, y, sample_weight, multi_output=True, sparse=self._takes_sparse())
        self._keep_rows(X, self._kept_)

    def _search(self, X: Matrix, k: int) -> Neighbors:
        queries = None if X is None else check_queries(self, X, self._takes_sparse())
        if self._kept_ is not None:
            if queries is None:
                raise ValueError(
                    "X=None needs a fit without zero weights: those rows are not kept."
                )
            if self.effective_metric_ == "precomputed":
                queries = queries[:, self._kept_]
        return self._find(queries, k)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags


@with_parameters
class KNeighborsClassifier(ExactNeighbors):
    """The vote of the k nearest training rows, found exactly.

    The neighbours are those that direct subtraction in float64 gives, ties going to the lower row.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs a vote by 1 / distance, and exact matches share the whole vote.
        A callable maps the (n, n_neighbors) distances to weights.
    algorithm, leaf_size
        Accepted as in scikit-learn. The search method is chosen from the data's shape, and all
        methods give the same answer.
    p : float, default=2
        The power of the Minkowski metric.
    metric : str or @njit function of two rows, default="minkowski"
        Or "euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "precomputed".
    metric_params : dict, optional
        May hold "p".
    n_jobs : int, optional
        The number of threads; by default all cores.
    class_weight : dict or "balanced", optional
        Multiplies each class's votes.
    verbose : bool, default=False
        Show a progress bar while searching.

    Attributes
    ----------
    classes_ : ndarray, or a list of them for a 2-D y
    effective_metric_ : str
    effective_metric_params_ : dict
    n_features_in_, feature_names_in_, n_samples_fit_, outputs_2d_
        As in scikit-learn.
    """

    n_neighbors: int = 5
    _: KW_ONLY
    weights: Weighting = "uniform"
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float = 2
    metric: MetricLike = "minkowski"
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    class_weight: ClassWeight = None
    verbose: bool = False

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep a copy of the rows. A row of integer weight counts as that many repeats."""
        if self.n_neighbors is not None:
            check_integer("n_neighbors", self.n_neighbors, 1)
        self._fit_rows(X, y, sample_weight)
        return self

    def _n_voters(self) -> int:
        return check_integer("n_neighbors", self.n_neighbors, 1)
