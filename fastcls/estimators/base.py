"""What every estimator shares: all-or-nothing fits and stored state."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

import fastcls
from fastcls.kernels.checks import check_integer, check_real
from fastcls.runtime.loop import Loop
from fastcls.runtime.threads import Team

STATE_VERSION = 1

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(fit: Method) -> Method:
    """Fit a blank copy and adopt its state at the end: a failure leaves the earlier model whole."""

    @functools.wraps(fit)
    def guarded(self: "Estimator", *arguments: Any, **keywords: Any) -> "Estimator":
        draft = object.__new__(type(self))
        settings = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        draft.__dict__ = settings | {"_derived_": {}}
        fit(draft, *arguments, **keywords)
        self.__dict__ = draft.__dict__
        return self

    return guarded  # type: ignore[return-value]


def derived(build: Callable[[Any], Any]) -> Any:
    """A property that is built from the fitted state on first use, and never stored."""

    def get(self: "Estimator") -> Any:
        if build.__name__ not in self._derived_:
            self._derived_[build.__name__] = build(self)
        return self._derived_[build.__name__]

    return property(get, doc=build.__doc__)


class Estimator(BaseEstimator):
    """Fitted state has names that end in "_". What is rebuilt from it is a `derived` property."""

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

    def _require_fit(self) -> None:
        if "_derived_" not in vars(self):
            check_is_fitted(self)

    def _team(self) -> Team:
        if not isinstance(self.verbose, bool):
            check_integer("verbose", self.verbose, 0)
        return Team(self.n_jobs, bool(self.verbose))


class Classifier(ClassifierMixin, Estimator):
    classes_: Any


class Iterative(Estimator):
    """A fit that loops until it converges or its budget ends."""

    max_time: float | None

    def _loop(self) -> Loop:
        if self.max_time is not None:
            check_real("max_time", self.max_time, 0)
        return Loop(self._team(), self.max_time)

    def _conclude(self, is_converged: Any, loop: Loop) -> None:
        self.converged_ = bool(is_converged)
        if not is_converged:
            budget = "max_time" if loop.is_overdue else "max_iter"
            message = (
                f"{type(self).__name__} stopped before converging. Scaling the features, as "
                f"StandardScaler does, usually helps most; or raise {budget} or tol."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)


def rule_out(scores: np.ndarray, is_absent: np.ndarray) -> np.ndarray:
    """Put the classes that had no weight in training below all others, in place."""
    if is_absent.any():
        scores[:, is_absent] = scores[:, ~is_absent].min(axis=1, keepdims=True)
        scores[:, is_absent] -= 1 + np.abs(scores[:, is_absent])
    return scores
