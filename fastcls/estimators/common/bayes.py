"""Bayes' rule: priors p_k and densities h_k give the posterior p_k h_k(x) / sum of p_i h_i(x)."""

import warnings
from typing import Any, ClassVar

import numpy as np

from fastcls.estimators.common.base import Classifier
from fastcls.estimators.common.parameters import per_class
from fastcls.estimators.common.state import Names, derived, reading
from fastcls.estimators.common.validation import check_queries
from fastcls.kernels.stats.softmax import softmax
from fastcls.runtime.parallel.threads import Threads

_FAR = -1e9  # a log density


class BayesClassifier(Classifier):
    """A subclass calls `_set_priors` and gives `_log_densities`."""

    priors: Any

    _editable: ClassVar[Names] = ("priors_",)

    def _log_densities(self, rows: np.ndarray, threads: Threads) -> np.ndarray:
        """(rows, classes), up to a term that a row's classes share."""
        raise NotImplementedError

    def _set_priors(self, counts: np.ndarray) -> np.ndarray:
        """From the classes' weights, unless given. Returns them among the classes with rows."""
        self.priors_ = counts / counts.sum()
        if self.priors is not None:
            priors = np.array(per_class("priors", self.priors, self.classes_), float)
            if priors.ndim != 1 or not np.isfinite(priors).all() or priors.min() < 0:
                raise ValueError(f"priors must be non-negative numbers, got {self.priors!r}.")
            if not priors[counts > 0].any():
                raise ValueError("priors are zero for every class that has rows.")
            if abs(priors.sum() - 1) > 1e-5:
                warnings.warn("The priors do not sum to 1. Renormalizing.", stacklevel=4)
            self.priors_ = priors / priors.sum()
        self._is_absent_ = (counts == 0) | (self.priors_ == 0)
        return self.priors_ * (counts > 0) / self.priors_[counts > 0].sum()

    @derived
    def _log_priors(self) -> np.ndarray:
        is_possible = ~self._is_absent_ & (self.priors_ > 0)
        if self.priors_.min() < 0 or not is_possible.any():
            raise ValueError("priors_ must not be negative, nor all zero.")
        return np.log(self.priors_, out=np.full(len(self.priors_), -np.inf), where=is_possible)

    def _joint(self, rows: np.ndarray, threads: Threads) -> np.ndarray:
        logs = self._log_densities(rows, threads)
        logs += self._log_priors
        return logs

    def _weigh(self, rows: np.ndarray, threads: Threads) -> np.ndarray:
        """The logits of checked rows."""
        return self._joint(rows, threads)

    def _logits(self, X: Any) -> np.ndarray:
        return self._weigh(check_queries(self, X), self._threads())

    @reading
    def decision_function(self, X: Any) -> np.ndarray:
        """The log posteriors up to a constant for each row; for two classes, their difference."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    @reading
    def predict(self, X: Any) -> np.ndarray:
        return self._label(self._logits(X))

    @reading
    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self._logits(X), self._threads())

    @reading
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return softmax(self._logits(X), self._threads(), take_log=True)


class DensityClassifier(BayesClassifier):
    """One whose `_log_densities` are whole, and may be -inf."""

    @reading
    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log p_k + log h_k(x), shape (n, n_classes)."""
        return self._joint(check_queries(self, X), self._threads())

    def _weigh(self, rows: np.ndarray, threads: Threads) -> np.ndarray:
        logits = self._log_densities(rows, threads)
        # Far from every class the priors would be lost to rounding; where none can be, they decide.
        if logits.min() < _FAR:
            tops = logits[:, ~self._is_absent_].max(axis=1)
            logits[tops == -np.inf] = 0
            logits -= np.where((-np.inf < tops) & (tops < _FAR), tops, 0)[:, None]
        logits += self._log_priors
        return logits
