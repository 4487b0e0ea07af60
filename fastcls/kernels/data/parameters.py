"""Checks of parameters. An error names the parameter, and says what it may be."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastcls.kernels.data.types import Seed

MOST_SEED = 2**31 - 1


class ParameterError(ValueError, TypeError):
    """A parameter's value is of the wrong kind, or out of range."""


def check_integer(name: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ParameterError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return min(int(value), 2**62)  # no budget or count could tell the difference


def check_real(name: str, value: object, least: float = -math.inf, strict: bool = False) -> float:
    """A finite number of at least `least`, or above it if `strict`."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not math.isfinite(number) or number < least or (strict and number == least):
        bound = "" if least == -math.inf else f" {'above' if strict else 'of at least'} {least}"
        raise ParameterError(f"{name} must be a finite number{bound}, got {value!r}.")
    return number


def check_share(name: str, value: float) -> float:
    if not 0 <= check_real(name, value) <= 1:
        raise ParameterError(f"{name} must lie between 0 and 1, got {value!r}.")
    return float(value)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ParameterError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_choice(name: str, value: object, *choices: Any) -> None:
    if not isinstance(value, str | int | None) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ParameterError(f"{name}={value!r} is not supported: choose from {listed}.")


def check_start(start: object, kind: type) -> None:
    if start is not None and not isinstance(start, kind):
        raise TypeError(f"start must be a {kind.__name__}, got {type(start).__name__}.")


def per_class(name: str, values: object, n_classes: int) -> list:
    """From one value for all classes, or a sequence in their order."""
    if isinstance(values, str) or not np.iterable(values):
        return [values] * n_classes
    if len(listed := list(values)) != n_classes:
        raise ParameterError(f"{name} has {len(listed)} entries for {n_classes} classes.")
    return listed


def counts_per_class(name: str, values: object, n_classes: int) -> list[int]:
    return [check_integer(name, count, 1) for count in per_class(name, values, n_classes)]


def count_of(name: str, value: float, total: float, rounding: Callable[[float], int] = int) -> int:
    """An integer as it is, or a float as that share of the total; at least 1."""
    if isinstance(value, Integral):
        return check_integer(name, value, 1)
    if not 0 < check_real(name, value) <= 1:
        raise ParameterError(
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
        raise ParameterError(
            f"{name} must list names of X's columns or positions below {size}, got {features!r}."
        )
    return list(map(int, positions))


def as_random_state(seed: Seed) -> np.random.RandomState:
    """As in scikit-learn, None is NumPy's global stream."""
    if seed is None or seed is np.random:
        return np.random.mtrand._rand
    if not isinstance(seed, Integral | np.random.RandomState):
        raise ParameterError(
            f"random_state must be None, an integer or a RandomState, got {seed!r}."
        )
    return seed if isinstance(seed, np.random.RandomState) else np.random.RandomState(seed)


def draw_seed(random_state: Seed) -> int:
    return int(as_random_state(random_state).randint(MOST_SEED))
