"""What every estimator, classifier and iterative fit shares."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from fastcls.estimators.common.state import Model, reading
from fastcls.kernels.data.checks import check_flag, check_integer, check_real
from fastcls.runtime.parallel.loop import Loop
from fastcls.runtime.parallel.threads import Threads

_ADVICE = (
    "Scaling the features, as StandardScaler does, usually helps most; or raise {budget} or tol."
)


class Estimator(Model):
    n_features_in_: int
    verbose: bool | int

    def _earlier(self, warm_start: Any) -> Any:
        """During `fit`: the model as it was, if it was fitted and a warm start is wanted."""
        earlier = self._derived_["earlier"]
        return (
            earlier
            if check_flag("warm_start", warm_start) and "classes_" in vars(earlier)
            else None
        )

    def _threads(self) -> Threads:
        if not isinstance(self.verbose, bool):
            check_integer("verbose", self.verbose, 0)
        return Threads(self.n_jobs, bool(self.verbose))


class Classifier(ClassifierMixin, Estimator):
    classes_: Any
    _is_absent_: np.ndarray  # the classes that had no weight in training

    def _kept(self, warm_start: Any) -> Any:
        """As `_earlier`, for a model whose parts are kept and must fit the new data."""
        earlier = self._earlier(warm_start)
        if earlier is not None:
            if earlier.n_features_in_ != self.n_features_in_ or not np.array_equal(
                earlier.classes_, self.classes_
            ):
                raise ValueError(
                    "warm_start needs the same classes and number of features as before."
                )
            self._is_absent_ = self._is_absent_ & earlier._is_absent_
        return earlier

    def _label(self, decisions: np.ndarray) -> np.ndarray:
        return self.classes_[
            decisions.argmax(axis=1) if decisions.ndim == 2 else (decisions > 0).view(np.int8)
        ]

    def _decisions(self, scores: np.ndarray) -> np.ndarray:
        """Class scores as `decision_function` gives them: for two classes, one column's worth."""
        if scores.shape[1] == 1:
            return scores[:, 0]
        scores = rule_out(scores, self._is_absent_)
        return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores

    def _class_logits(self, scores: np.ndarray) -> np.ndarray:
        """Logits for every class, -inf for absent ones. It may overwrite `scores`."""
        if scores.shape[1] == 1:
            scores = np.concatenate([np.zeros_like(scores), scores], axis=1)
        if self._is_absent_.any():
            scores[:, self._is_absent_] = -np.inf
        return scores


class ProbabilityClassifier(Classifier):
    """One that finds probabilities first."""

    def predict_proba(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    @reading
    def predict(self, X: Any) -> np.ndarray:
        return self._label(self.predict_proba(X))

    @reading
    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)


class Iterative(Estimator):
    """A fit that loops until it converges or its budget ends."""

    max_time: float | None

    def _loop(self) -> Loop:
        if self.max_time is not None:
            check_real("max_time", self.max_time, 0)
        return Loop(self._threads(), self.max_time)

    def _conclude(self, is_converged: Any, loop: Loop, advice: str = _ADVICE) -> None:
        self.converged_ = bool(is_converged)
        if not is_converged:
            budget = "max_time" if loop.is_overdue else "max_iter"
            message = (
                f"{type(self).__name__} stopped before converging. {advice.format(budget=budget)}"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)


def rule_out(scores: np.ndarray, is_absent: np.ndarray) -> np.ndarray:
    """Put the classes that had no weight in training below all others, in place."""
    if is_absent.any():
        scores[:, is_absent] = scores[:, ~is_absent].min(axis=1, keepdims=True)
        scores[:, is_absent] -= 1 + np.abs(scores[:, is_absent])
    return scores
