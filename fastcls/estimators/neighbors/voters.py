"""What the classifiers that let neighbours vote have in common."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastcls.estimators.common.base import Classifier
from fastcls.estimators.common.state import Names, reading
from fastcls.estimators.common.targets import (
    ClassWeight,
    check_sample_weight,
    class_weight_array,
    encode_labels,
    require_classes,
)
from fastcls.estimators.common.validation import check_training
from fastcls.kernels.data.parameters import check_integer
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.data.weights import class_factors
from fastcls.kernels.neighbors.shortlists import Neighbors
from fastcls.kernels.neighbors.voting import (
    Labelling,
    Weighting,
    check_weighting,
    count_to_find,
    vote_weights,
)


class NeighborVoters(Classifier):
    """Keeps the rows of positive weight; a subclass finds the neighbours among them."""

    weights: Weighting
    class_weight: ClassWeight
    _rows_: np.ndarray

    _fixed: ClassVar[Names] = ("outputs_2d_",)
    _least_classes = 1

    def _n_voters(self) -> int:
        """The number of neighbours that vote."""
        raise NotImplementedError

    def _search(self, X: Matrix, k: int) -> Neighbors:
        """The k nearest kept rows to each row of unchecked input."""
        raise NotImplementedError

    def _keep(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        multi_output: bool = False,
        sparse: bool = False,
    ) -> np.ndarray:
        """Check the training set and store all but its rows, which are returned."""
        check_weighting(self.weights)
        self._threads()
        X, y = check_training(self, X, y, multi_output, sparse)
        weights = check_sample_weight(sample_weight, len(y))
        outputs = [encode_labels(column) for column in y.reshape(len(y), -1).T]
        require_classes(self, max(len(classes) for classes, _ in outputs))
        self.n_samples_fit_, self.outputs_2d_ = len(y), y.ndim == 2
        self.classes_ = [classes for classes, _ in outputs] if y.ndim == 2 else outputs[0][0]
        self._labels_ = [labels for _, labels in outputs]
        self._factors_: list[np.ndarray | None] = [None] * len(outputs)
        if self.class_weight is not None:
            self._factors_ = [
                class_factors(
                    class_weight_array(self.class_weight, classes), np.bincount(labels, weights)
                )
                for classes, labels in outputs
            ]
        self._weights_, self._kept_ = weights, None
        if weights is not None and not weights.all():
            self._kept_ = np.flatnonzero(weights)
            self._weights_ = weights[self._kept_]
            self._labels_ = [labels[self._kept_] for labels in self._labels_]
        return X

    def _classes(self) -> list[np.ndarray]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _voters(self, X: Matrix) -> tuple[np.ndarray, np.ndarray | None]:
        k = self._n_voters()
        found = self._search(X, count_to_find(k, self._rows_.shape[0], self._weights_))
        return found.indices, vote_weights(found, k, self.weights, self._weights_)

    def _outputs(self) -> list[Labelling]:
        return list(map(Labelling, self._labels_, map(len, self._classes()), self._factors_))

    @reading
    def kneighbors(
        self, X: Matrix | None = None, n_neighbors: int | None = None, return_distance: bool = True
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
    def predict_proba(self, X: Matrix) -> Any:
        """Each class's share of the vote: shape (n, n_classes), or a list of these per output."""
        voters = self._voters(X)
        shares = [output.shares(*voters) for output in self._outputs()]
        return shares if self.outputs_2d_ else shares[0]

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        """The class with the most votes; of tied classes, the first in `classes_`."""
        voters = self._voters(X)
        pairs = zip(self._classes(), self._outputs(), strict=True)
        labels = [classes[output.winners(*voters)] for classes, output in pairs]
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]
