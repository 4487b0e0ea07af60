"""What every estimator shares: all-or-nothing fits and stored state."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

import fastcls
from fastcls.kernels.checks import check_integer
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
        if "n_features_in_" in state:
            state["_derived_"] = {}
        self.__dict__ = self.__dict__ | state

    def _require_fit(self) -> None:
        if "n_features_in_" not in vars(self):
            check_is_fitted(self)

    def _team(self) -> Team:
        if not isinstance(self.verbose, bool):
            check_integer("verbose", self.verbose, 0)
        return Team(self.n_jobs, bool(self.verbose))


class Classifier(ClassifierMixin, Estimator):
    pass
