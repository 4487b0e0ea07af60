"""The vote of the k nearest rows, on plain arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_dense_or_sparse, as_dtype
from fastcls.kernels.data.parameters import check_integer
from fastcls.kernels.data.sparse_rows import canonical
from fastcls.kernels.data.types import Matrix, Rows
from fastcls.kernels.neighbors.index import MetricLike, NeighborIndex
from fastcls.kernels.neighbors.shortlists import Neighbors
from fastcls.kernels.neighbors.voting import (
    Labelling,
    Weighting,
    check_weighting,
    count_to_find,
    vote_weights,
)
from fastcls.kernels.stats.model import ProbabilityModel
from fastcls.kernels.stats.training_set import Data, TrainingSet, as_training_set
from fastcls.runtime import Array, Threads, cached


@dataclass(frozen=True, eq=False)
class VotingModel(ProbabilityModel):
    """The rows of positive weight. The scores are the classes' shares of the vote."""

    rows: Rows
    labels: Array
    row_weights: Array | None
    k: int
    weighting: Weighting

    def search(self, rows: Rows, k: int, threads: Threads) -> Neighbors:
        raise NotImplementedError

    def scores_of(self, rows: Rows, threads: Threads) -> Array:
        found = self.search(
            rows, count_to_find(self.k, len(self.labels), self.row_weights), threads
        )
        weights = vote_weights(found, self.k, self.weighting, self.row_weights)
        return Labelling(self.labels, len(self.domain.is_absent), None).shares(
            found.indices, weights
        )

    def probabilities_of(self, rows: Rows, threads: Threads) -> Array:
        return self.scores_of(rows, threads)


def voting_fields(data: TrainingSet, n_neighbors: int, weighting: Weighting) -> tuple:
    """Those of a `VotingModel`, with a copy of the rows."""
    check_weighting(weighting)
    rows, labels, weights = data.whole("A neighbour search")
    kept, k = np.flatnonzero(weights), check_integer("n_neighbors", n_neighbors, 1)
    row_weights = None if (weights == 1).all() else weights[kept]
    return data.domain(), own_copy(rows, kept), labels[kept], row_weights, k, weighting


def own_copy(rows: Rows, kept: Array | None) -> Rows:
    """Of the kept rows, or of all, which later changes to `rows` cannot reach."""
    if not isinstance(rows, np.ndarray):
        return canonical(rows if kept is None else rows[kept])
    return as_dtype(rows if kept is None else rows[kept], rows.dtype, copy=kept is None)


@dataclass(frozen=True, eq=False)
class NeighborModel(VotingModel):
    metric: MetricLike
    p: float

    @cached
    def index(self) -> NeighborIndex:
        return NeighborIndex(self.rows, self.metric, self.p)

    def checked(self, X: Matrix, threads: Threads) -> Rows:
        return as_dense_or_sparse(X, self.domain.n_features, threads)

    def search(self, rows: Rows, k: int, threads: Threads) -> Neighbors:
        return self.index.search(rows, k, threads)


def fit_neighbors(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    n_neighbors: int = 5,
    weights: Weighting = "uniform",
    metric: MetricLike = "euclidean",
    p: float = 2,
    n_jobs: int | None = None,
) -> NeighborModel:
    """As `KNeighborsClassifier`; X may be sparse, but not precomputed distances."""
    if metric == "precomputed":
        raise ValueError("fit_neighbors needs rows: for distances, use nearest_neighbors.")
    data = as_training_set(X, y, sample_weight, n_jobs, takes="sparse")
    NeighborIndex(data.part.rows[:1], metric, p)  # an unusable metric fails now
    return NeighborModel(*voting_fields(data, n_neighbors, weights), metric, p)  # type: ignore[call-arg]
