"""What a tree and a forest share: their kinds of input, and several outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.class_weight import compute_sample_weight

from fastcls.estimators.common.base import ProbabilityClassifier
from fastcls.estimators.common.state import reading
from fastcls.estimators.common.targets import (
    ClassWeight,
    Targets,
    check_targets,
    encode_labels,
    row_weights,
)
from fastcls.estimators.trees.categories import Categorised
from fastcls.kernels.data.types import Matrix, Rows
from fastcls.kernels.trees.bins import MISSING

_PROBED_ROWS = 64
_FINEST_SPREAD = 1e-3  # of a feature's size: float32 then parts the spread into 10,000 steps


def too_fine_for_float32(rows: Rows) -> np.ndarray:
    """The features whose rows scikit-learn's trees, which round to float32, would mix up."""
    if rows.dtype == np.float32:
        return np.empty(0, np.intp)
    sample: Any = rows[:: -(-rows.shape[0] // _PROBED_ROWS)]
    if isinstance(rows, np.ndarray):
        features = np.arange(rows.shape[1])
    else:
        features, places = np.unique(sample.indices, return_inverse=True)
        shape = sample.shape[0], len(features)
        sample = type(sample)((sample.data, places, sample.indptr), shape).toarray()
    sample = np.sort(sample, axis=0)
    low, high = sample[len(sample) // 8], sample[-1 - len(sample) // 8]
    with np.errstate(over="ignore"):
        size, is_rounded = np.abs(high) + np.abs(low), sample.astype(np.float32) != sample
        is_fine = (high - low < _FINEST_SPREAD * size) | (size > 1e38) | (size < 1e-34)
    return features[is_fine & (size > 0) & (is_rounded & (sample == sample)).any(axis=0)]


class TreeClassifier(Categorised, ProbabilityClassifier):
    """The backend has the classes of all outputs in one line, one output after another."""

    monotonic_cst: ArrayLike | Mapping | None

    _takes_nan = True
    _least_classes = 1

    def _takes_sparse(self) -> bool:
        return True

    def _check_training(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, class_weight: ClassWeight
    ) -> tuple[Rows, Targets]:
        rows, labels = self._training_rows(X, y, MISSING, multi_output=True, sparse=True)
        self._fine_features_ = too_fine_for_float32(rows)
        if labels.ndim == 1:
            return rows, check_targets(self, labels, sample_weight, class_weight)
        self.classes_, columns = map(list, zip(*map(encode_labels, labels.T), strict=True))
        weights, counts = row_weights(sample_weight, len(labels)), self._class_counts()
        if class_weight is not None:
            weights = row_weights(
                weights * compute_sample_weight(class_weight, labels), len(labels)
            )
        places = np.stack(columns, axis=1) + np.cumsum([0, *counts[:-1]])
        totals = np.bincount(places.ravel(), weights.repeat(len(counts)), sum(counts))
        self._is_absent_ = totals == 0
        return rows, Targets(places, weights, totals, np.ones(len(totals)))

    def _constraints(self) -> dict[str, Any]:
        return {"monotonic_cst": self._signs(self.monotonic_cst), "n_categories": self._sizes()}

    def _class_counts(self) -> list[int]:
        return list(map(len, self.classes_ if type(self.classes_) is list else [self.classes_]))

    @property
    def n_classes_(self) -> Any:
        counts = self._class_counts()
        return np.array(counts) if type(self.classes_) is list else counts[0]

    @property
    def is_categorical_(self) -> np.ndarray | None:
        sizes = self._sizes() if self.n_features_in_ else None
        return None if sizes is None else sizes > 0

    def _by_output(self, shares: np.ndarray) -> Any:
        if type(self.classes_) is not list:
            return shares
        return [own.copy() for own in np.hsplit(shares, np.cumsum(self._class_counts())[:-1])]

    def _label(self, decisions: Any) -> np.ndarray:
        if type(self.classes_) is not list:
            return super()._label(decisions)
        pairs = zip(self.classes_, decisions, strict=True)
        return np.stack([classes[own.argmax(axis=1)] for classes, own in pairs], axis=1)

    @reading
    def predict_log_proba(self, X: Matrix) -> Any:
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return list(map(np.log, shares)) if type(shares) is list else np.log(shares)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags
