"""DANN on plain arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.dann.index import AdaptiveIndex, MetricOptions
from fastcls.kernels.dann.shrinkage import choose_shrinkage
from fastcls.kernels.data.checks import as_indices, as_rows, check_out
from fastcls.kernels.data.parameters import check_choice, check_integer, check_real
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.neighbors.fit import VotingModel, voting_fields
from fastcls.kernels.neighbors.shortlists import Neighbors
from fastcls.kernels.neighbors.voting import Weighting, capacity
from fastcls.kernels.stats.training_set import Data, as_training_set
from fastcls.runtime import Array, Threads, cached


@dataclass(frozen=True, eq=False)
class DANNModel(VotingModel):
    options: MetricOptions

    @cached
    def index(self) -> AdaptiveIndex:
        return AdaptiveIndex(self.rows, self.labels, self.row_weights, self.options)

    def search(self, rows: Array, k: int, threads: Threads) -> Neighbors:
        return self.index.search(rows, k, threads)


def fit_dann(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_neighbors: int = 5,
    neighborhood_size: int = 50,
    epsilon: float = 1.0,
    shrinkage: float | str = "auto",
    neighborhood_weights: str = "uniform",
    covariance: str = "full",
    weights: Weighting = "uniform",
    n_jobs: int | None = None,
) -> DANNModel:
    """As `DANNClassifier`."""
    check_choice("neighborhood_weights", neighborhood_weights, "uniform", "tricube")
    check_choice("covariance", covariance, "full", "diagonal")
    size = check_integer("neighborhood_size", neighborhood_size, 1)
    data = as_training_set(X, y, sample_weight, n_jobs)
    _, rows, labels, row_weights, k, _ = shared = voting_fields(data, n_neighbors, weights)
    options = MetricOptions(
        neighborhood_size=min(size, capacity(len(rows), row_weights)),
        epsilon=check_real("epsilon", epsilon, 0),
        shrinkage=0.0,
        is_tricube=neighborhood_weights == "tricube",
        is_diagonal=covariance == "diagonal",
    )
    if isinstance(shrinkage, str):
        check_choice("shrinkage", shrinkage, "auto")
        shrinkage = choose_shrinkage(rows, labels, row_weights, k, options, data.threads.quiet())
    return DANNModel(*shared, options._replace(shrinkage=check_real("shrinkage", shrinkage, 0)))  # type: ignore[call-arg]


def dann_metric(
    X: Matrix,
    y: ArrayLike,
    queries: Matrix,
    neighborhood_size: int = 50,
    epsilon: float = 1.0,
    shrinkage: float | None = None,
    *,
    out: Array | None = None,
    n_jobs: int | None = None,
) -> Array:
    """DANN's matrix at each query, shape (m, d, d), as `DANNClassifier.local_metric` gives it.

    `y` holds class numbers from 0, and no `shrinkage` means the best for five voters.
    """
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    labels = np.unique(as_indices(y, "y", 2**31, len(rows)), return_inverse=True)[1]
    queries = as_rows(queries, "queries", rows.shape[1])
    size = min(len(rows), check_integer("neighborhood_size", neighborhood_size, 1))
    options = MetricOptions(size, check_real("epsilon", epsilon, 0), shrinkage=0.0)
    if shrinkage is None:
        shrinkage = choose_shrinkage(rows, labels, None, 5, options, Threads(n_jobs))
    options = options._replace(shrinkage=check_real("shrinkage", shrinkage, 0))
    index = AdaptiveIndex(rows, labels, None, options)
    out = check_out(out, (*queries.shape, rows.shape[1]), float, rows, queries)
    return index.metrics(queries, Threads(n_jobs), out)
