"""What linear classifiers share: prediction from `coef_` and `intercept_`."""

from typing import Any, Self

import numpy as np

from fastcls.estimators.base import Classifier, rule_out
from fastcls.estimators.validation import check_queries, csr
from fastcls.kernels.linear.scores import LinearScores


class LinearClassifier(Classifier):
    """`coef_` has a row for each class, or one for two classes that is positive for the second."""

    coef_: Any
    intercept_: Any
    _is_absent_: np.ndarray  # the classes that had no weight in training

    def _linear(self) -> LinearScores:
        """Packed once, and again if the caller has replaced or edited the weights."""
        coef = self.coef_.toarray() if hasattr(self.coef_, "toarray") else self.coef_
        known = self._derived_.get("linear")
        if not (
            known and np.array_equal(known[0], coef) and np.array_equal(known[1], self.intercept_)
        ):
            known = np.array(coef), np.array(self.intercept_), LinearScores(coef, self.intercept_)
            self._derived_["linear"] = known
        return known[2]

    def decision_function(self, X: Any) -> np.ndarray:
        """x.w + b: shape (n, n_classes), or (n,) for two classes."""
        rows = check_queries(self, X, sparse=True)
        scores = self._linear().scores(rows, self._team())
        return scores[:, 0] if scores.shape[1] == 1 else rule_out(scores, self._is_absent_)

    def predict(self, X: Any) -> np.ndarray:
        rows = check_queries(self, X, sparse=True)
        if len(self.classes_) > 2 and self._is_absent_.any():
            return self.classes_[self.decision_function(X).argmax(axis=1)]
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
