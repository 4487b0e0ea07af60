"""Parameters that several estimators share."""

import warnings
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_random_state

from fastcls.estimators.common.state import default_parameters
from fastcls.kernels.data.checks import check_integer, check_real


def per_class(name: str, values: Any, classes: np.ndarray) -> list[Any]:
    """One value for all classes, a sequence in their order, or a mapping from them."""
    if isinstance(values, Mapping):
        if missing := [label for label in classes.tolist() if label not in values]:
            raise ValueError(f"{name} has no entry for the classes {missing}.")
        return [values[label] for label in classes.tolist()]
    if isinstance(values, str) or not np.iterable(values):
        return [values] * len(classes)
    if len(values := list(values)) != len(classes):
        raise ValueError(f"{name} has {len(values)} entries for {len(classes)} classes.")
    return values


def count_of(name: str, value: Any, total: float, rounding: Callable[[float], int] = int) -> int:
    """An integer as it is, or a float as that share of the total; at least 1."""
    if isinstance(value, Integral):
        return check_integer(name, value, 1)
    if not 0 < check_real(name, value) <= 1:
        raise ValueError(
            f"{name} must be a count, or a share above 0 and at most 1, got {value!r}."
        )
    return max(1, rounding(value * total))


def feature_positions(name: str, features: Any, names: Any, size: int) -> list[int]:
    """From positions, or from names if X had some."""
    known = (
        {} if names is None else {own: at for at, own in enumerate(names) if isinstance(own, str)}
    )
    positions: list[Any] = (
        [known.get(f, f) for f in features] if np.iterable(features) else [features, None]
    )
    if not all(isinstance(at, Integral) and 0 <= int(at) < size for at in positions):
        raise ValueError(
            f"{name} must list names of X's columns or positions below {size}, got {features!r}."
        )
    return list(map(int, positions))


def warn_if_set(estimator: Any, names: list[str], case: str) -> None:
    """Of those of these parameters that it has, and that have no effect in this case."""
    defaults = default_parameters(type(estimator))
    values = {name: getattr(estimator, name) for name in names if name in defaults}
    if unused := [
        name for name, value in values.items() if not np.array_equal(value, defaults[name])
    ]:
        message = f"{type(estimator).__name__} does not use {' or '.join(unused)} with {case}."
        warnings.warn(message, stacklevel=2)


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))
