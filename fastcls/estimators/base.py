"""What every estimator shares: all-or-nothing fits and stored state."""

import copy
import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

import fastcls
from fastcls.kernels.checks import check_flag, check_integer, check_real
from fastcls.runtime.loop import Loop
from fastcls.runtime.threads import Team

STATE_VERSION = 1
_ADVICE = (
    "Scaling the features, as StandardScaler does, usually helps most; or raise {budget} or tol."
)

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(fit: Method) -> Method:
    """Fit a blank copy and adopt its state at the end: a failure leaves the earlier model whole."""

    @functools.wraps(fit)
    def guarded(self: "Estimator", *arguments: Any, **keywords: Any) -> "Estimator":
        draft = object.__new__(type(self))
        settings = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        draft.__dict__ = settings | {"_derived_": {"earlier": self}}
        fit(draft, *arguments, **keywords)
        draft._derived_ = {}
        self.__dict__ = draft.__dict__
        return self

    return guarded  # type: ignore[return-value]


def continuing(partial_fit: Method) -> Method:
    """The same for `partial_fit`, which must replace fitted arrays rather than write into them."""

    @functools.wraps(partial_fit)
    def guarded(self: "Estimator", *arguments: Any, **keywords: Any) -> "Estimator":
        draft = object.__new__(type(self))
        draft.__dict__ = vars(self) | {"_derived_": {}}
        partial_fit(draft, *arguments, **keywords)
        self.__dict__ = draft.__dict__ | {"_derived_": {}}
        return self

    return guarded  # type: ignore[return-value]


def derived(build: Callable[[Any], Any]) -> Any:
    """A property that is built from the fitted state on first use, and never stored."""

    def get(self: "Estimator") -> Any:
        if build.__name__ not in self._derived_:
            self._derived_[build.__name__] = build(self)
        return self._derived_[build.__name__]

    return property(get, doc=build.__doc__)


def _is_same(new: Any, old: Any) -> bool:
    return type(new) is type(old) and (
        new == old if isinstance(new, bytes) else np.array_equal(new, old)
    )


class Estimator(BaseEstimator):
    """Fitted state has names that end in "_". What is rebuilt from it is a `derived` property."""

    n_features_in_: int
    n_jobs: int | None
    verbose: bool | int
    _derived_: dict[str, Any]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__module__.startswith("fastcls.") and cls.__name__ in fastcls.__all__:
            cls.__module__ = "fastcls"  # so that stored models outlive any move of the source

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_derived_"}
        return state | {"state_version": STATE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("state_version")) > STATE_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored with state version {version}, but fastcls "
                f"{fastcls.__version__} reads up to version {STATE_VERSION}: upgrade fastcls."
            )
        if any(name.endswith("_") for name in state):
            state["_derived_"] = {}
        self.__dict__ = self.__dict__ | state

    def _packed_from(self, arrays: list[Any], build: Callable[[], Any]) -> Any:
        """build(), done again only if the caller has replaced or edited these public arrays."""
        # Bytes are the quickest to compare when small; large arrays are compared without a copy.
        key = [a.tobytes() if a.size < 2**14 else a for a in map(np.asarray, arrays)]
        known, packed = self._derived_.get("packed", ([], None))
        if len(key) != len(known) or not all(map(_is_same, key, known)):
            packed = build()
            self._derived_["packed"] = list(map(copy.copy, key)), packed
        return packed

    def _built_for(self, members: list[Any], build: Callable[[], Any]) -> Any:
        """The same for a public list of members."""
        known, built = self._derived_.get("built", (None, None))
        if known != members:
            built = build()
            self._derived_["built"] = list(members), built
        return built

    def _earlier(self, warm_start: Any) -> Any:
        """During `fit`: the model as it was, if it was fitted and a warm start is wanted."""
        earlier = self._derived_["earlier"]
        return (
            earlier
            if check_flag("warm_start", warm_start) and "classes_" in vars(earlier)
            else None
        )

    def _require_fit(self) -> None:
        if "_derived_" not in vars(self):
            check_is_fitted(self)

    def _team(self) -> Team:
        if not isinstance(self.verbose, bool):
            check_integer("verbose", self.verbose, 0)
        return Team(self.n_jobs, bool(self.verbose))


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

    def predict(self, X: Any) -> np.ndarray:
        return self._label(self.predict_proba(X))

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
        return Loop(self._team(), self.max_time)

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
