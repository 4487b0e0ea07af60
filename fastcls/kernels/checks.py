"""Argument checks for the public kernels. Compiled code trusts what passes them."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastcls.runtime.memory import frozen, require_memory


def float_dtype(dtype: np.dtype) -> type:
    """float32 where it holds every value of `dtype` exactly, else float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def all_finite(array: np.ndarray) -> bool:
    if array.size < 2**16:
        return bool(np.isfinite(array).all())
    return math.isfinite(array.min()) and math.isfinite(array.max())  # no temporary array


def as_rows(rows: Any, name: str, n_features: int | None = None) -> np.ndarray:
    """`rows` as a finite, read-only, C-ordered float matrix; a view if it is one already."""
    if hasattr(rows, "tocsr"):
        raise TypeError(f"{name} is sparse, but dense data is required: use {name}.toarray().")
    array = np.asarray(rows)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got dtype {array.dtype}.")
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(f"{name} must have shape (rows, features), got {array.shape}.")
    if n_features is not None and array.shape[1] != n_features:
        raise ValueError(f"{name} has {array.shape[1]} features, but {n_features} are expected.")
    array = as_dtype(array, float_dtype(array.dtype))
    if not all_finite(array):
        raise ValueError(f"{name} contains {'NaN' if np.isnan(array).any() else 'infinity'}.")
    return array


def as_dtype(array: np.ndarray, dtype: Any, copy: bool = False) -> np.ndarray:
    """`array` as kernels take it: read-only, aligned and C-ordered."""
    if copy or array.dtype != dtype or not (array.flags.c_contiguous and array.flags.aligned):
        require_memory(array.size * np.dtype(dtype).itemsize, f"A copy of shape {array.shape}")
        array = np.array(array, dtype, order="C")
    return frozen(array)


def check_integer(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def check_real(name: str, value: Any, least: float = -math.inf, strict: bool = False) -> float:
    """A finite number of at least `least`, or above it if `strict`."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not math.isfinite(number) or number < least or (strict and number == least):
        bound = "" if least == -math.inf else f" {'above' if strict else 'of at least'} {least}"
        raise ValueError(f"{name} must be a finite number{bound}, got {value!r}.")
    return number


def check_choice(name: str, value: Any, *choices: Any) -> None:
    if not isinstance(value, str | int | None) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name}={value!r} is not supported: choose from {listed}.")
