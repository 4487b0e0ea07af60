"""Declaring an estimator's parameters, and reading those that several share."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator

from fastcls.estimators.common.state import default_parameters

Kind = TypeVar("Kind", bound=type)


@dataclass_transform(eq_default=False)
def with_parameters(kind: Kind) -> Kind:
    """Give an estimator the `__init__` that only stores the parameters which its body declares."""
    # The fields go by another name, or Dask would take the parameters for the whole model.
    parent = next((base for base in kind.__mro__[1:] if "_declared" in vars(base)), None)
    if parent:
        parent.__dataclass_fields__ = parent._declared  # type: ignore[attr-defined]
    dataclass(kind, eq=False, repr=False, match_args=False)
    kind._declared = kind.__dataclass_fields__  # type: ignore[attr-defined]
    for own in filter(None, (kind, parent)):
        delattr(own, "__dataclass_fields__")
    return kind


def in_class_order(name: str, values: Any, classes: np.ndarray) -> Any:
    """A mapping from the classes as a list. Any other value stays as it is."""
    if not isinstance(values, Mapping):
        return values
    if missing := [label for label in classes.tolist() if label not in values]:
        raise ValueError(f"{name} has no entry for the classes {missing}.")
    return [values[label] for label in classes.tolist()]


def warn_if_set(estimator: BaseEstimator, names: list[str], case: str) -> None:
    """Of those of these parameters that it has, and that have no effect in this case."""
    defaults = default_parameters(type(estimator))
    values = {name: getattr(estimator, name) for name in names if name in defaults}
    if unused := [
        name for name, value in values.items() if not np.array_equal(value, defaults[name])
    ]:
        message = f"{type(estimator).__name__} does not use {' or '.join(unused)} with {case}."
        warnings.warn(message, stacklevel=2)
