"""What every estimator, classifier and iterative fit shares."""

import functools
import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

import fastcls
from fastcls.estimators.common.state import Stateful, default_parameters, derived, reading, sealed
from fastcls.kernels.data.parameters import check_flag, check_integer
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.stats.model import Domain, class_logits, rule_out
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime import Outcome, Result, Threads

_ADVICE = (
    "Scaling the features, as StandardScaler does, usually helps most; or raise {budget} or tol."
)


# Private parts of scikit-learn's fitted models. A converted copy supplies them.
_READ_BY_TOOLS = {
    *("_predictors", "_baseline_prediction", "_loss", "_preprocessor"),
    *("_categorical_encoder", "_categorical_counts"),
    *("_dual_coef_", "_intercept_", "_probA", "_probB", "_sparse", "_gamma", "_n_support"),
    *("_fit_X", "_y", "_fit_method", "_label_binarizer", "_no_improvement_count"),
}


@functools.cache
def _shared_names(kind: type, function: Callable[..., object]) -> frozenset[str]:
    ours = next((base for base in kind.__mro__ if base.__module__ == "fastcls"), kind)
    return frozenset(default_parameters(ours).keys() & inspect.signature(function).parameters)


class Estimator(Stateful):
    n_features_in_: int
    feature_names_in_: np.ndarray
    classes_: Any
    _is_absent_: np.ndarray  # the classes that had no weight in training
    verbose: bool | int
    _takes_nan: ClassVar[bool] = False
    _least_classes: ClassVar[int] = 2
    _least_columns: ClassVar[int] = 1  # of probabilities; 2 gives a lone class an absent rival
    _auto_request_sample_weight = True  # as scikit-learn's own estimators do, from 1.10 on

    def _parameters_for(self, function: Callable[..., object]) -> dict[str, Any]:
        """Those of the estimator's parameters that a backend function has too."""
        return {name: getattr(self, name) for name in _shared_names(type(self), function)}  # type: ignore[arg-type]

    def _backend(self, fit: Callable[..., Result], data: TrainingSet, **given: object) -> Result:
        """Fit with the parameters of the same names, which it checks, unless others are given."""
        return fit(data, **self._parameters_for(fit) | given)

    def _earlier(self, warm_start: bool) -> Any:
        """During `fit`: the model as it was, if it was fitted and a warm start is wanted."""
        earlier = self._derived_["earlier"]
        return (
            earlier
            if check_flag("warm_start", warm_start) and "classes_" in vars(earlier)
            else None
        )

    @derived
    def _converted(self) -> Any:
        return fastcls.to_sklearn(self, exact=False)

    def __getattr__(self, name: str) -> Any:
        if name in _READ_BY_TOOLS and "_derived_" in vars(self):
            with suppress(ValueError):  # scikit-learn has no such model
                return sealed(getattr(self._converted, name))
        return object.__getattribute__(self, name)  # for its own error

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = self._takes_sparse(), self._takes_nan
        return tags

    def _takes_sparse(self) -> bool:
        return False

    def _threads(self) -> Threads:
        if not isinstance(self.verbose, bool):
            check_integer("verbose", self.verbose, 0)
        return Threads(self.n_jobs, bool(self.verbose))


class Classifier(ClassifierMixin, Estimator):
    @property
    def _domain(self) -> Domain:
        return Domain(self.n_features_in_, self._is_absent_)

    def _kept(self, warm_start: bool) -> Any:
        """As `_earlier`, for a model whose parts are kept and must fit the new data."""
        earlier = self._earlier(warm_start)
        if earlier is not None:
            classes = [[np.asarray(own).tolist() for own in m.classes_] for m in (earlier, self)]
            if earlier.n_features_in_ != self.n_features_in_ or classes[0] != classes[1]:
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
        return class_logits(scores, self._is_absent_)


class ProbabilityClassifier(Classifier):
    """One that finds probabilities first."""

    def predict_proba(self, X: Matrix) -> np.ndarray:
        raise NotImplementedError

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        return self._label(self.predict_proba(X))

    @reading
    def predict_log_proba(self, X: Matrix) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)


class Iterative(Estimator):
    """A fit that loops until it converges or its budget ends."""

    max_time: float | None

    def _conclude(self, outcome: Outcome, advice: str = _ADVICE) -> None:
        self.converged_ = outcome.converged
        if not outcome.converged:
            advice = advice.format(budget="max_time" if outcome.timed_out else "max_iter")
            message = f"{type(self).__name__} stopped before converging. {advice}"
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
