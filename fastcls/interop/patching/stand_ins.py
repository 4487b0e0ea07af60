"""Subclasses of our estimators that have scikit-learn's signatures, and can fall back to it.

When ours refuses a call, scikit-learn's estimator gets it, and so has the last word on whether it
is valid. If that call was a fit, the stand-in keeps that estimator and forwards everything to it.
Stored models name the classes of this module.
"""

import functools
import inspect
from abc import ABCMeta
from collections.abc import Callable
from typing import Any, ClassVar

from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fastcls.estimators.common.base import Estimator
from fastcls.estimators.common.state import default_parameters
from fastcls.interop.export import to_sklearn
from fastcls.interop.export.twins import unfitted_twin
from fastcls.interop.namesakes import ORIGINALS, OURS
from fastcls.interop.patching import report

_REFUSALS = ValueError, TypeError, NotImplementedError, MemoryError
_FITS = "fit", "partial_fit"
_NEVER_FORWARDED = "get_params", "set_params"


class StandInType(ABCMeta):
    """A subclass of a stand-in gets scikit-learn's class as its base: it may use private parts."""

    _original: type

    def __new__(cls, name: str, bases: tuple, namespace: dict, **keywords: Any) -> Any:
        if "_original" in namespace:
            return super().__new__(cls, name, bases, namespace, **keywords)
        bases = tuple(base._original if isinstance(base, cls) else base for base in bases)
        return ABCMeta(name, bases, namespace, **keywords)

    def __subclasscheck__(cls, kind: type) -> bool:
        return kind is cls or issubclass(kind, cls._original)

    def __instancecheck__(cls, value: object) -> bool:
        return issubclass(type(value), cls)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith(("__", "_abc_")):
            raise AttributeError(name)
        return getattr(cls._original, name)


class StandIn(Estimator):
    _original: ClassVar[type]

    def _unfitted(self) -> Any:
        return unfitted_twin(self, **self.get_params(deep=False))

    def _fall_back(self, name: str, reason: str, arguments: tuple, keywords: dict) -> Any:
        """Run a method that may change the model. If it fails, the model stays as it was."""
        goes_on = name != "fit" or getattr(self, "warm_start", False)
        is_kept = goes_on and self.__sklearn_is_fitted__()
        twin = to_sklearn(self, exact=False) if is_kept else self._unfitted()
        result = getattr(twin.set_params(**self.get_params(deep=False)), name)(
            *arguments, **keywords
        )
        report.note(f"{type(self).__name__}.{name}", reason)
        object.__setattr__(self, "__dict__", self._without_fit() | {"_fallback_": twin})
        self.__dict__.pop("_derived_", None)
        return self if result is twin else result

    def __getattribute__(self, name: str) -> Any:
        fallback = object.__getattribute__(self, "__dict__").get("_fallback_")
        if fallback is None or name.startswith("_") or name in _NEVER_FORWARDED:
            return object.__getattribute__(self, name)
        is_own = name in default_parameters(type(self)) or name in ("n_jobs", "verbose")
        return object.__getattribute__(self, name) if is_own else self._forwarded(name)

    def _forwarded(self, name: str) -> Any:
        fallback = vars(self)["_fallback_"]
        if not inspect.ismethod(value := getattr(fallback, name)):
            return value

        @functools.wraps(value)
        def method(*arguments: Any, **keywords: Any) -> Any:
            result = value(*arguments, **keywords)
            if name in _FITS:
                report.note(f"{type(self).__name__}.{name}", "it has fallen back before")
            return self if result is fallback else result

        return method

    def __getattr__(self, name: str) -> Any:
        """What only scikit-learn's estimator has."""
        if "_fallback_" in vars(self) and not name.startswith("__"):
            return self._forwarded(name)
        is_ours = hasattr(OURS[type(self).__name__], name)
        if name.startswith("__") or is_ours or not hasattr(self._original, name):
            return super().__getattr__(name)
        if inspect.isfunction(getattr(self._original, name)):
            return lambda *given, **keywords: self._fall_back(
                name, "fastcls lacks it", given, keywords
            )
        return getattr(self._converted if "_derived_" in vars(self) else self._unfitted(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if (fallback := vars(self).get("_fallback_")) is not None:
            setattr(fallback, name, value)
        if fallback is None or not name.endswith("_"):
            super().__setattr__(name, value)

    def __sklearn_is_fitted__(self) -> bool:
        if "_fallback_" not in vars(self):
            return super().__sklearn_is_fitted__()
        try:
            check_is_fitted(vars(self)["_fallback_"])
        except NotFittedError:
            return False
        return True

    def __sklearn_tags__(self) -> Tags:
        return self._unfitted().__sklearn_tags__()

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if "state_version" in stored:
            return super().__setstate__(stored)
        twin: Any = object.__new__(self._original)  # it was stored by scikit-learn's own class
        twin.__setstate__(stored)
        self.__dict__.update(twin.get_params(deep=False), _fallback_=twin)


def _initialiser(original: Any) -> Callable[..., None]:
    @functools.wraps(original.__init__)
    def initialise(self: Any, *arguments: Any, **keywords: Any) -> None:
        if isinstance(self, StandIn):
            self.__dict__.update(original(*arguments, **keywords).get_params(deep=False))
        else:
            original.__init__(self, *arguments, **keywords)

    return initialise


def _with_fallback(ours: type, original: type, name: str) -> Any:
    descriptor = inspect.getattr_static(ours, name)

    @functools.wraps(getattr(ours, name))
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if not isinstance(self, StandIn):  # a subclass calls its base by name
            return getattr(original, name)(self, *arguments, **keywords)
        try:
            result = descriptor.__get__(self)(*arguments, **keywords)
        except _REFUSALS as refusal:
            is_fitted = "_derived_" in vars(self) and "earlier" not in self._derived_
            if not (name in _FITS or is_fitted):
                raise
            reason = str(refusal) or type(refusal).__name__
        else:
            if name in _FITS:
                report.note(f"{ours.__name__}.{name}")
            return result
        if name in _FITS:
            return self._fall_back(name, reason, arguments, keywords)
        result = getattr(self._converted, name)(*arguments, **keywords)
        report.note(f"{ours.__name__}.{name}", reason)
        return result

    if inspect.isfunction(descriptor):
        return method
    return available_if(lambda self: descriptor.__get__(self, type(self)))(method)


def _stand_in(ours: type, original: type) -> type:
    shared = [name for name in dir(original) if not name.startswith(("_", "set_", "get_"))]
    namespace = {
        name: _with_fallback(ours, original, name)
        for name in shared
        if inspect.isfunction(getattr(ours, name, None))
    }
    namespace |= {"_original": original, "__init__": _initialiser(original)}
    kind = StandInType(ours.__name__, (StandIn, ours), namespace | {"__doc__": original.__doc__})
    kind.__module__ = __name__
    return kind


globals().update({name: _stand_in(OURS[name], ORIGINALS[name]) for name in OURS})
