"""What linear classifiers share: prediction from `coef_` and `intercept_`."""

from typing import Any, Self

import numpy as np

from fastcls.estimators.base import Classifier
from fastcls.estimators.validation import check_queries, csr
from fastcls.kernels.linear.scores import LinearScores


class LinearClassifier(Classifier):
    """`coef_` has a row for each class, or one for two classes that is positive for the second."""

    coef_: Any
    intercept_: Any

    def _linear(self) -> LinearScores:
        coef = self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_
        return self._packed_from(
            [coef, self.intercept_], lambda: LinearScores(coef, self.intercept_)
        )

    def decision_function(self, X: Any) -> np.ndarray:
        """x.w + b: shape (n, n_classes), or (n,) for two classes."""
        rows = check_queries(self, X, sparse=True, check_values=False)
        scores = self._linear().scores(rows, self._team())
        if scores.shape[1] == 1 and self._is_absent_.any():
            scores = np.c_[-scores, scores]
        return self._decisions(scores)

    def predict(self, X: Any) -> np.ndarray:
        rows = check_queries(self, X, sparse=True, check_values=False)
        if self._is_absent_.any():
            return self._label(self.decision_function(X))
        return self.classes_[self._linear().winners(rows, self._team())]

    def sparsify(self) -> Self:
        """Store `coef_` as CSR."""
        self._require_fit()
        self.coef_ = csr(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array."""
        self._require_fit()
        self.coef_ = self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
