"""What the classifiers that follow Bayes' rule share."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastcls.estimators.common.base import Classifier
from fastcls.estimators.common.parameters import in_class_order
from fastcls.estimators.common.state import Names, reading
from fastcls.estimators.common.validation import check_queries
from fastcls.kernels.data.parameters import per_class
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.densities.bayes import BayesModel, class_priors
from fastcls.kernels.stats.softmax import softmax
from fastcls.kernels.stats.training_set import TrainingSet


class BayesClassifier(Classifier):
    """A subclass derives its `_model`."""

    priors: ArrayLike | Mapping | None
    _model: BayesModel

    _editable: ClassVar[Names] = ("priors_",)

    def _given_priors(self) -> ArrayLike | None:
        priors = in_class_order("priors", self.priors, self.classes_)
        if priors is not None:
            class_priors(priors, np.ones(len(self.classes_)))  # an error comes before a warning
            if abs(np.sum(per_class("priors", priors, len(self.classes_)), dtype=float) - 1) > 1e-5:
                warnings.warn("The priors do not sum to 1. Renormalizing.", stacklevel=6)
        return priors

    def _backend(self, fit: Callable[..., Any], data: TrainingSet, **given: object) -> Any:
        model = super()._backend(fit, data, priors=self._given_priors(), **given)
        self.priors_, self._is_absent_ = model.priors, model.domain.is_absent
        return model

    def _logits(self, X: Matrix) -> np.ndarray:
        rows = check_queries(self, X)
        return self._model.scores_of(rows, self._threads())

    @reading
    def decision_function(self, X: Matrix) -> np.ndarray:
        """The log posteriors up to a constant for each row; for two classes, their difference."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        return self._label(self._logits(X))

    @reading
    def predict_proba(self, X: Matrix) -> np.ndarray:
        return softmax(self._logits(X), self._threads())

    @reading
    def predict_log_proba(self, X: Matrix) -> np.ndarray:
        return softmax(self._logits(X), self._threads(), take_log=True)


class DensityClassifier(BayesClassifier):
    """One whose `_model` is a `DensityModel`."""

    @reading
    def predict_joint_log_proba(self, X: Matrix) -> np.ndarray:
        """log p_k + log h_k(x), shape (n, n_classes)."""
        rows = check_queries(self, X)
        return self._model.log_densities_of(rows, self._threads()) + self._model.log_priors
