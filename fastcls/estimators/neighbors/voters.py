"""What the classifiers that let neighbours vote have in common."""

import math
from typing import Any, ClassVar

import numpy as np

from fastcls.estimators.common.base import Classifier
from fastcls.estimators.common.state import Names, reading
from fastcls.estimators.common.targets import (
    check_sample_weight,
    class_factors,
    encode_labels,
    require_two_classes,
)
from fastcls.estimators.common.validation import check_training
from fastcls.kernels.data.checks import as_dtype, check_choice, check_integer
from fastcls.kernels.data.sparse_rows import canonical
from fastcls.kernels.neighbors.shortlists import Neighbors
from fastcls.kernels.neighbors.voting import inverse_distances, tally, vote_shares

_TALLY_CELLS = 2**22


class NeighborVoters(Classifier):
    """Keeps the rows of positive weight; a subclass finds the neighbours among them."""

    weights: Any
    class_weight: Any
    _rows_: np.ndarray

    _fixed: ClassVar[Names] = ("outputs_2d_",)

    def _n_voters(self) -> int:
        """The number of neighbours that vote."""
        raise NotImplementedError

    def _search(self, X: Any, k: int) -> Neighbors:
        """The k nearest kept rows to each row of unchecked input."""
        raise NotImplementedError

    def _keep(
        self, X: Any, y: Any, sample_weight: Any, multi_output: bool = False, sparse: bool = False
    ) -> np.ndarray:
        """Check the training set and store all but its rows, which are returned."""
        if not callable(self.weights):
            check_choice("weights", self.weights, "uniform", "distance", None)
        self._threads()
        X, y = check_training(self, X, y, multi_output, sparse)
        weights = check_sample_weight(sample_weight, len(y))
        outputs = [encode_labels(column) for column in y.reshape(len(y), -1).T]
        require_two_classes(self, max(len(classes) for classes, _ in outputs))
        self.n_samples_fit_, self.outputs_2d_ = len(y), y.ndim == 2
        self.classes_ = [classes for classes, _ in outputs] if y.ndim == 2 else outputs[0][0]
        self._labels_ = [labels for _, labels in outputs]
        self._factors_ = [class_factors(self.class_weight, *output, weights) for output in outputs]
        self._weights_, self._kept_ = weights, None
        if weights is not None and not weights.all():
            self._kept_ = np.flatnonzero(weights)
            self._weights_ = weights[self._kept_]
            self._labels_ = [labels[self._kept_] for labels in self._labels_]
        return X

    def _own_rows(self, X: np.ndarray) -> np.ndarray:
        """A copy of the kept rows, which later changes to X cannot reach."""
        is_all = self._kept_ is None
        if hasattr(X, "tocsr"):
            return canonical(X if is_all else X[self._kept_])
        return as_dtype(X if is_all else X[self._kept_], X.dtype, copy=is_all)

    def _capacity(self, rows: Any = slice(None)) -> int:
        """How many seats these kept rows can fill."""
        if self._weights_ is None:
            return len(self._labels_[0][rows])
        return math.ceil(np.maximum(self._weights_[rows], 1).sum())

    def _voters(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        k = seats = self._n_voters()
        if self._rows_.shape[0] < seats <= self._capacity():
            k = self._rows_.shape[0]
        found = self._search(X, k)
        return found.indices, self._vote_weights(found, seats)

    def _vote_weights(self, found: Neighbors, seats: int) -> np.ndarray | None:
        weights = None
        if callable(self.weights):
            weights = np.asarray(self.weights(found.distances), np.float64)
            if weights.shape != found.distances.shape or not (weights >= 0).all():
                raise ValueError("weights must return one non-negative number for each distance.")
            is_infinite = np.isinf(weights)  # as from 1 / 0: these share the whole vote
            weights = np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, weights)
        elif self.weights == "distance":
            weights = inverse_distances(found.distances)
        if self._weights_ is not None:
            shares = vote_shares(self._weights_[found.indices], seats)
            weights = shares if weights is None else shares * weights
        if callable(self.weights) and not np.any(weights, axis=1).all():
            raise ValueError("weights gave zero weights to all neighbours of some row.")
        return weights

    def _outputs(self) -> list[np.ndarray]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _shares(self, output: int, indices: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Each class's share of the votes on one output."""
        votes = tally(self._labels_[output][indices], weights, len(self._outputs()[output]))
        if (factors := self._factors_[output]) is not None:
            # Where only classes of weight 0 were voted for, the class weights alone decide.
            votes = np.where((votes * factors).any(axis=1, keepdims=True), votes, 1) * factors
        if weights is None and factors is None:
            return votes / indices.shape[1]
        return votes / votes.sum(axis=1, keepdims=True)

    def _winners(self, output: int, indices: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """The position of each query's class, in batches, as there may be very many classes."""
        size = max(1, _TALLY_CELLS // len(self._outputs()[output]))
        if len(indices) <= size:
            return self._shares(output, indices, weights).argmax(axis=1)
        batches = (slice(start, start + size) for start in range(0, len(indices), size))
        return np.concatenate(
            [
                self._winners(output, indices[b], weights if weights is None else weights[b])
                for b in batches
            ]
        )

    @reading
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Distances to the nearest training rows and their indices, each of shape (n, n_neighbors).

        The nearest comes first, and of equally near rows the lower. With `X=None`, which DANN
        does not take, the queries are the training rows, each leaving itself out.
        """
        k = (
            self._n_voters()
            if n_neighbors is None
            else check_integer("n_neighbors", n_neighbors, 1)
        )
        distances, indices = self._search(X, k)
        indices = indices if self._kept_ is None else self._kept_[indices]
        return (distances, indices) if return_distance else indices

    @reading
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote: shape (n, n_classes), or a list of these per output."""
        voters = self._voters(X)
        shares = [self._shares(output, *voters) for output in range(len(self._labels_))]
        return shares if self.outputs_2d_ else shares[0]

    @reading
    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes; of tied classes, the first in `classes_`."""
        voters = self._voters(X)
        labels = [classes[self._winners(n, *voters)] for n, classes in enumerate(self._outputs())]
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]
