"""What linear classifiers share: prediction from `coef_` and `intercept_`."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastcls.estimators.common.base import Classifier
from fastcls.estimators.common.state import derived_from, reading
from fastcls.estimators.common.validation import check_queries, csr
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.dense.scores import LinearScores, SparseWeights
from fastcls.kernels.stats.training_set import TrainingSet

_PROBED_ROWS, _MOST_ROUNDING = 64, 1e-4


class LinearClassifier(Classifier):
    """`coef_` has a row for each class, or one for two classes that is positive for the second.

    The kernels read it where it lies, so an edit takes effect, and costs a prediction nothing.
    """

    coef_: Any
    intercept_: Any

    _checks_width = True

    def _arrange(self) -> None:
        if isinstance(coef := vars(self).get("coef_"), np.ndarray):
            self.coef_ = np.asfortranarray(coef)  # a feature's weights lie together

    def _by_hand(self) -> dict[str, Any]:
        if not {"coef_", "intercept_"} <= vars(self).keys():
            return super()._by_hand()
        coef = self.coef_ if hasattr(self.coef_, "tocsr") else np.atleast_2d(self.coef_)
        classes = np.asarray(vars(self).get("classes_", np.arange(max(2, coef.shape[0]))))
        state = {"coef_": coef, "classes_": classes, "n_features_in_": coef.shape[1]}
        return state | {"_is_absent_": np.zeros(len(classes), bool)}

    @derived_from(lambda self: [self.coef_.data, self.coef_.indices, self.coef_.indptr])
    def _sparse_weights(self) -> SparseWeights:
        return SparseWeights(self.coef_)

    def _linear(self) -> LinearScores:
        coef, n_classes = self.coef_, len(self._is_absent_)
        if np.shape(coef)[:-1] not in ((n_classes,), (1 if n_classes == 2 else n_classes,)):
            raise ValueError(f"coef_ of shape {np.shape(coef)} does not fit {n_classes} classes.")
        if hasattr(coef, "tocsr"):
            return self._sparse_weights.scores(self.intercept_)
        return LinearScores(coef, self.intercept_)

    @reading
    def decision_function(self, X: Matrix) -> np.ndarray:
        """x.w + b: shape (n, n_classes), or (n,) for two classes."""
        rows = check_queries(self, X, sparse=True, check_values=False)
        scores = self._linear().scores(rows, self._threads())
        if scores.shape[1] == 1 and self._is_absent_.any():
            scores = np.c_[-scores, scores]
        return self._decisions(scores)

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        if self._is_absent_.any():
            return self._label(self.decision_function(X))
        rows = check_queries(self, X, sparse=True, check_values=False)
        return self.classes_[self._linear().winners(rows, self._threads())]

    def _match_precision(self, data: TrainingSet) -> None:
        """float32 rows get float32 weights, as in scikit-learn, unless that would move a score."""
        if data.is_in_memory and (rows := data.part.rows).dtype == np.float32:
            rounded, sample = (
                self.coef_.astype(np.float32),
                rows[:: rows.shape[0] // _PROBED_ROWS + 1],
            )
            errors = sample @ (self.coef_ - rounded).T
            if np.ptp(errors, axis=0).max() < _MOST_ROUNDING:
                self.coef_, self.intercept_ = rounded, self.intercept_ + errors.mean(axis=0)

    def sparsify(self) -> Self:
        """Store `coef_` as CSR."""
        check_is_fitted(self)
        self.coef_ = csr(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array."""
        check_is_fitted(self)
        self.coef_ = self.coef_.toarray("F") if hasattr(self.coef_, "toarray") else self.coef_
        return self

    def _takes_sparse(self) -> bool:
        return True
