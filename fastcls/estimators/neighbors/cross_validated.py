"""k nearest neighbours with k chosen by cross-validation."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import LeaveOneOut, check_cv

from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing
from fastcls.estimators.common.targets import ClassWeight
from fastcls.estimators.neighbors.classifier import ExactNeighbors
from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.data.parameters import check_integer
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.neighbors.index import NeighborIndex
from fastcls.kernels.neighbors.shortlists import Neighbors
from fastcls.kernels.neighbors.voting import Weighting, accuracies, capacity


@with_parameters
class KNeighborsClassifierCV(ExactNeighbors):
    """`KNeighborsClassifier` with the k of the best cross-validated accuracy.

    One search for the largest candidate scores them all.

    Parameters
    ----------
    n_neighbors : int or sequence of int, default=30
        The candidates; an integer stands for 1 up to it. Candidates that a training fold is too
        small for are dropped.
    cv : int, splitter or iterable of splits, optional
        By default leave-one-out, from a single search. An integer is a number of stratified folds.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs, class_weight, verbose
        As in `KNeighborsClassifier`. Held-out rows count by their sample and class weights.

    Attributes
    ----------
    n_neighbors_ : int
        The best candidate; of equals, the smallest.
    best_score_ : float
    cv_results_ : dict of arrays
        "param_n_neighbors", "params", "mean_test_score", "std_test_score", "rank_test_score" and,
        except for leave-one-out, "split0_test_score" and so on, as in `GridSearchCV`.
    """

    n_neighbors: int | Sequence[int] = 30
    _: KW_ONLY
    cv: Any = None
    weights: Weighting = "uniform"
    algorithm: str = "auto"
    leaf_size: int = 30
    p: float = 2
    metric: str = "minkowski"
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    class_weight: ClassWeight = None
    verbose: bool = False

    def _takes_sparse(self) -> bool:
        return False

    _least_classes = 2

    @all_or_nothing
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score every candidate and keep the rows. `groups` goes to the splitter."""
        self._fit_rows(X, y, sample_weight)
        results: dict[str, Any] = {}
        if self.cv is None or isinstance(self.cv, LeaveOneOut):
            if groups is not None:
                raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold().")
            everyone = np.arange(len(self._rows_))
            candidates = self._candidates(len(everyone) - 1)
            found = self._index.search_own_rows(
                self._held_out(None, None), candidates[-1], self._threads()
            )
            means = self._accuracies(found, everyone, candidates)
            spreads = np.sqrt(np.maximum(means * (1 - means), 0))
        else:
            splits = list(self._splits(X, y, groups))
            if not splits:
                raise ValueError("cv gave no split with held-out rows of positive weight.")
            weights = np.ones(len(self._rows_)) if self._weights_ is None else self._weights_
            candidates = self._candidates(
                min(capacity(len(own), weights[own]) for own, _ in splits)
            )
            scores = np.array([self._score_split(*split, candidates) for split in splits])
            results = {f"split{n}_test_score": score for n, score in enumerate(scores)}
            means, spreads = scores.mean(axis=0), scores.std(axis=0)
        ranks = 1 + np.searchsorted(np.sort(-means), -means - 1e-12)  # equal but for rounding
        self.cv_results_ = results | {
            "param_n_neighbors": np.array(candidates),
            "params": [{"n_neighbors": k} for k in candidates],
            "mean_test_score": means,
            "std_test_score": spreads,
            "rank_test_score": ranks,
        }
        self.n_neighbors_ = candidates[ranks.argmin()]
        self.best_score_ = float(means[ranks.argmin()])
        return self

    def _n_voters(self) -> int:
        return self.n_neighbors_

    def _candidates(self, most: int) -> list[int]:
        if isinstance(self.n_neighbors, Integral) or not np.iterable(self.n_neighbors):
            wanted = list(
                range(1, min(check_integer("n_neighbors", self.n_neighbors, 1), most + 1) + 1)
            )
        else:
            wanted = sorted({check_integer("n_neighbors", k, 1) for k in self.n_neighbors})
        if not wanted or wanted[0] > most:
            raise ValueError(
                f"n_neighbors={self.n_neighbors!r} has no candidate for {most} training rows."
            )
        return [k for k in wanted if k <= most]

    def _splits(
        self, X: Matrix, y: ArrayLike, groups: ArrayLike | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The splitter's rows as positions among the kept rows."""
        positions = np.arange(self.n_samples_fit_)
        if self._kept_ is not None:
            positions = np.full(self.n_samples_fit_, -1)
            positions[self._kept_] = np.arange(len(self._kept_))
        for split in check_cv(self.cv, y, classifier=True).split(X, y, groups):
            train, test = (part[part >= 0] for part in (positions[rows] for rows in split))
            if len(test):
                yield train, test

    def _held_out(self, test: np.ndarray | None, train: np.ndarray | None) -> np.ndarray:
        """The `test` rows as queries against the `train` rows; None stands for all kept rows."""
        queries = self._rows_ if test is None else self._rows_[test]
        if self.effective_metric_ == "precomputed":
            for columns in self._kept_, train:
                queries = queries if columns is None else queries[:, columns]
        return as_dtype(queries, queries.dtype)

    def _score_split(
        self, train: np.ndarray, test: np.ndarray, candidates: list[int]
    ) -> np.ndarray:
        index = NeighborIndex(self._rows_[train], self._index.metric, self._index.norm.p)
        k = min(candidates[-1], len(train))
        distances, indices = index.search(self._held_out(test, train), k, self._threads())
        return self._accuracies(Neighbors(distances, train[indices]), test, candidates)

    def _accuracies(self, found: Neighbors, test: np.ndarray, candidates: list[int]) -> np.ndarray:
        return accuracies(
            self._outputs(), found, test, candidates, self.weights, self._weights_, self._threads()
        )
