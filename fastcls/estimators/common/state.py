"""A model is its state: how that is fitted, read, edited and stored.

The state is the instance's `__dict__`, and is only ever swapped whole. A fit works on a draft, and
a prediction on a snapshot, so neither sees the other half done. What is `derived` from a state goes
with it, and cannot go stale, because the arrays that it comes from are sealed against writing.
"""

import copy
import functools
import inspect
import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import InvalidParameterError
from sklearn.utils.validation import check_is_fitted

import fastcls
from fastcls.estimators.common.migrations import STATE_VERSION, migrated
from fastcls.kernels.data.parameters import ParameterError
from fastcls.runtime import frozen, with_n_jobs

Method = TypeVar("Method", bound=Callable[..., Any])
Names = tuple[str, ...]

_SET_BY_EVERY_FIT = "classes_", "n_features_in_", "feature_names_in_"
_NO_PART_OF_A_MODEL = "n_jobs", "verbose"
_by_class: Any = functools.cache  # mypy takes a class to be unhashable


# While set, it maps each deep copy of a model to another object, wherever the model is nested.
replacing_copies: ContextVar[Callable | None] = ContextVar("replacing_copies", default=None)


def sealed(value: Any) -> Any:
    """With read-only views for its arrays, which not even `setflags` makes writable."""
    if isinstance(value, np.ndarray) and value.flags.writeable:
        is_numeric = value.dtype.kind in "biuf" and value.dtype.isnative and value.size
        return np.asarray(value.data.toreadonly()) if is_numeric else frozen(value)
    if type(value) in (list, tuple):
        return type(value)(map(sealed, value))
    if scipy.sparse.issparse(value):
        value = value.tocsr()
        value.sum_duplicates()  # or a later use would try to
        value.data, value.indices, value.indptr = sealed((value.data, value.indices, value.indptr))
    return value


def _copy_like(value: Any, old: Any, name: str) -> Any:
    """A caller's value as the model's own, in the dtype that kernels expect."""
    if scipy.sparse.issparse(value):
        return value.copy()
    if isinstance(old, np.ndarray) or scipy.sparse.issparse(old):
        return np.array(value, None if name == "classes_" else old.dtype, order="C")
    return [np.array(item) for item in value] if isinstance(value, list) else value


def _is_equal(new: Any, old: Any) -> bool:
    if scipy.sparse.issparse(old):
        return scipy.sparse.issparse(new) and new.shape == old.shape and not (new != old).nnz
    return np.array_equal(new, old)


def _is_alike(new: Any, old: Any) -> bool:
    """Of one shape, and finite if it is floating point. A list is its owner's to check."""
    if isinstance(old, list):
        return isinstance(new, list)
    new = new.toarray() if scipy.sparse.issparse(new) and scipy.sparse.issparse(old) else new
    if not (isinstance(new, np.ndarray) and new.shape == old.shape):
        return False
    return new.dtype.kind != "f" or bool(np.isfinite(new).all())


@_by_class
def default_parameters(kind: type) -> dict[str, Any]:
    found = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    return {name: parameter.default for name, parameter in list(found.items())[1:]}


@_by_class
def _listed(kind: type, list_name: str) -> frozenset[str]:
    return frozenset(name for base in kind.__mro__ for name in vars(base).get(list_name, ()))


class Stateful(BaseEstimator):
    """Fitted attributes end in "_". A class lists the public ones that something is derived from.

    All others are read afresh by each call, or are only reports, and may be edited at will.
    """

    _editable: ClassVar[Names] = ("classes_",)  # may be replaced by one of their shape
    _fixed: ClassVar[Names] = ()  # a model in which one was replaced refuses to work
    _checks_width: ClassVar[bool] = False  # whether it compares X with its weights on each call

    n_jobs: int | None
    _derived_: dict[str, Any]  # never stored; a draft's has the model as it was, as "earlier"
    _fitted_names_: tuple[str, ...]  # any others are a subclass's or the caller's
    _replaced_: dict[str, Any]  # what the fit gave the listed attributes that were replaced since

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__module__.startswith("fastcls.") and cls.__name__ in fastcls.__all__:
            cls.__module__ = "fastcls"  # so that stored models outlive any move of the source

    @classmethod
    def _holding(cls, state: dict[str, Any]) -> Self:
        model = object.__new__(cls)
        object.__setattr__(model, "__dict__", state)
        return model

    def _is_listed(self, name: str) -> bool:
        kind = type(self)
        if name == "n_features_in_":
            return not self._checks_width
        return name in _listed(kind, "_editable") or name in _listed(kind, "_fixed")

    def _arrange(self) -> None:
        """Lay out a new state's weights for the kernels, before anyone can hold them.

        What it notes as "layout" in `_derived_` outlasts edits, and must be checked on use.
        """

    def _take_state(self, state: dict[str, Any]) -> None:
        """Seal a fitted or loaded state, and make it this model's."""
        for name in state["_fitted_names_"]:
            if name.startswith("_") or self._is_listed(name) or hasattr(state[name], "tocsr"):
                state[name] = sealed(state[name])
        state["_derived_"] = {"earlier": None}
        self._holding(state)._arrange()
        del state["_derived_"]["earlier"]
        object.__setattr__(self, "__dict__", state)

    def _fit_draft(self, kept: dict[str, Any], fit: Callable[[Self], Any]) -> Self:
        """Fit a draft that starts from these attributes, and adopt it unless that fails."""
        before = self.__dict__
        draft = self._holding(kept | {"_derived_": {"earlier": self._holding(before)}})
        try:
            with_n_jobs(kept.get("n_jobs"), fit, draft)
        except ParameterError as reason:
            raise InvalidParameterError(*reason.args).with_traceback(reason.__traceback__) from None
        state, own = draft.__dict__, kept.get("_fitted_names_", ())
        names = [
            name
            for name, value in state.items()
            if name.endswith("_") and (name in own or name not in kept or value is not kept[name])
        ]
        state["_fitted_names_"] = tuple(name for name in names if name != "_derived_")
        state["_replaced_"] = {}
        self._take_state(state)
        return self

    def _without_fit(self) -> dict[str, Any]:
        state = vars(self)
        own = {*state.get("_fitted_names_", ()), *_SET_BY_EVERY_FIT, "_fitted_names_", "_replaced_"}
        return {name: value for name, value in state.items() if name not in own}

    def _fitted_copy(self, fitted: dict[str, Any], **parameters: object) -> Self:
        """A copy with this fitted state, all of it sealed, for a member of an ensemble."""
        records = {"_fitted_names_": tuple(fitted), "_replaced_": {}, "_derived_": {}}
        own = {name: sealed(value) for name, value in fitted.items()}
        return self._holding(self._without_fit() | parameters | own | records)

    def _snapshot(self) -> Self:
        """The model as it is now, whatever another thread fits meanwhile."""
        model = self._holding(state := self.__dict__)
        if "_derived_" not in state:
            check_is_fitted(model)
            return self._holding(state | model._by_hand() | {"_derived_": {}})
        if state.get("_replaced_") and "is_checked" not in state["_derived_"]:
            model._check_replacements()
            state["_derived_"]["is_checked"] = True
        return model

    def _by_hand(self) -> dict[str, Any]:
        """The rest of the state of a model that was never fitted, but was given its weights."""
        raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def _check_replacements(self) -> None:
        for name, fitted in self._replaced_.items():
            value, kind = vars(self).get(name), type(self).__name__
            if name == "n_features_in_" or name in _listed(type(self), "_fixed"):
                if not _is_equal(value, fitted):
                    raise ValueError(f"{kind} cannot follow a change of {name}: undo it, or refit.")
            elif not _is_alike(value, fitted):
                raise ValueError(f"{kind}'s {name} must stay finite, and keep its shape.")

    def _is_state(self, name: str) -> bool:
        """Whether a change of this attribute is an edit of a fitted model."""
        state = self.__dict__
        if "_derived_" not in state or "earlier" in state["_derived_"]:
            return False
        is_parameter = name in default_parameters(type(self)) and name not in _NO_PART_OF_A_MODEL
        return is_parameter or name in state["_fitted_names_"]

    def _edited(self, name: str) -> dict[str, Any]:
        """A new state, in which this attribute is about to change."""
        state = vars(self) | {"_derived_": {"layout": self._derived_.get("layout")}}
        if self._is_listed(name) and name in state:
            state["_replaced_"] = {name: state[name]} | self._replaced_
        return state

    def __setattr__(self, name: str, value: Any) -> None:
        if not self._is_state(name):
            return object.__setattr__(self, name, value)
        if name.endswith("_") and (self._is_listed(name) or scipy.sparse.issparse(value)):
            value = sealed(_copy_like(value, vars(self).get(name), name))
        object.__setattr__(self, "__dict__", self._edited(name) | {name: value})

    def __delattr__(self, name: str) -> None:
        if not (self._is_state(name) and name in vars(self)):
            return object.__delattr__(self, name)
        state = self._edited(name)
        del state[name]
        object.__setattr__(self, "__dict__", state)

    def __deepcopy__(self, memo: dict) -> Any:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        memo[id(self)] = twin if (replace := replacing_copies.get()) is None else replace(twin)
        return memo[id(self)]

    def __sklearn_is_fitted__(self) -> bool:
        return any(
            name.endswith("_") for name in vars(self).keys() - default_parameters(type(self))
        )

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_derived_"}
        return state | {"state_version": STATE_VERSION}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        public = [base for base in type(self).__mro__ if base.__module__ == "fastcls"]
        state = migrated(stored, [base.__name__ for base in public], default_parameters(type(self)))
        for base in public:  # parameters that are newer than the stored model
            state |= {
                name: default_parameters(base)[name]
                for name in default_parameters(base).keys() - state
            }
        if "_fitted_names_" in state:
            state["_fitted_names_"] = tuple(n for n in state["_fitted_names_"] if n in state)
            self._take_state(vars(self) | state)
        else:
            self.__dict__.update(state)


def all_or_nothing(fit: Method) -> Method:
    """For `fit`: a failure leaves the earlier model whole."""

    @functools.wraps(fit)
    def guarded(self: Stateful, *arguments: Any, **keywords: Any) -> Stateful:
        return self._fit_draft(self._without_fit(), lambda own: fit(own, *arguments, **keywords))

    return guarded  # type: ignore[return-value]


def continuing(partial_fit: Method) -> Method:
    """The same for `partial_fit`, which must replace fitted arrays rather than write into them."""

    @functools.wraps(partial_fit)
    def guarded(self: Stateful, *arguments: Any, **keywords: Any) -> Stateful:
        kept = self._snapshot().__dict__ if "_derived_" in vars(self) else self._without_fit()
        return self._fit_draft(kept, lambda own: partial_fit(own, *arguments, **keywords))

    return guarded  # type: ignore[return-value]


def reading(method: Method) -> Method:
    """For a public method that needs a fitted model: it runs on a checked snapshot."""

    @functools.wraps(method)
    def guarded(self: Stateful, *arguments: Any, **keywords: Any) -> Any:
        model = self._snapshot()
        if model.n_jobs is None:
            return method(model, *arguments, **keywords)
        return with_n_jobs(model.n_jobs, lambda: method(model, *arguments, **keywords))

    return guarded  # type: ignore[return-value]


def derived(build: Callable[[Any], Any]) -> Any:
    """A property that is built from the fitted state on first use, and never stored."""

    def get(self: Stateful) -> Any:
        known = self._derived_
        if build.__name__ not in known:
            known[build.__name__] = build(self)
        return known[build.__name__]

    return property(get, doc=build.__doc__)


def derived_from(parts_of: Callable[[Any], list[Any]]) -> Callable[[Callable[[Any], Any]], Any]:
    """As `derived`, from the items of lists, which cannot be sealed.

    It is built again when one of the parts is another object, or is a writable array that changed.
    """

    def decorate(build: Callable[[Any], Any]) -> Any:
        def get(self: Stateful) -> Any:
            known, parts = self._derived_, parts_of(self)
            before, contents, built = known.get(build.__name__, (None, [], None))
            is_current = before is not None and len(parts) == len(before)
            is_current = is_current and all(map(operator.is_, parts, before))
            if not (is_current and all(part.tobytes() == content for part, content in contents)):
                writable = (p for p in parts if isinstance(p, np.ndarray) and p.flags.writeable)
                contents = [(part, part.tobytes()) for part in writable]
                built = build(self)
                known[build.__name__] = parts, contents, built
            return built

        return property(get, doc=build.__doc__)

    return decorate


def states_of(members: list[BaseEstimator]) -> list[Any]:
    """For `derived_from`: an object for each member that is replaced when the member changes."""
    return [getattr(member, "__dict__", member) for member in members]
