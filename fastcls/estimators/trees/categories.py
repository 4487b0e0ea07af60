"""Categorical columns: finding them, and replacing their values by numbers from 0."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastcls.kernels.data.parameters import feature_positions
from fastcls.kernels.data.types import Matrix


def find_categorical(wanted: Any, X: Matrix, names: Any, size: int) -> np.ndarray:
    """The mask, from "from_dtype", None, a mask, positions or names."""
    if isinstance(wanted, str):
        if not nw.dependencies.is_into_dataframe(X):
            return np.zeros(size, bool)
        return np.array(
            [dtype in (nw.Categorical, nw.Enum) for dtype in nw.from_native(X).schema.dtypes()]
        )
    if wanted is not None and np.asarray(wanted).dtype == bool:
        if np.shape(wanted) != (size,):
            raise ValueError(f"categorical_features as a mask must have {size} entries.")
        return np.array(wanted)
    positions = feature_positions(
        "categorical_features", [] if wanted is None else wanted, names, size
    )
    return np.isin(range(size), positions)


def columns_of(X: Matrix) -> list[np.ndarray]:
    """Each with its own dtype. Missing values are NaN or None."""
    if not nw.dependencies.is_into_dataframe(X):
        array = X if isinstance(X, np.ndarray) else np.array(X, object)
        if array.ndim != 2:
            raise ValueError(f"Expected a 2D array, got shape {array.shape}.")
        return list(array.T)
    columns: list[Any] = []
    for series in nw.from_native(X, eager_only=True).iter_columns():
        is_exact = series.dtype.is_integer() and series.null_count()  # NaN would make them floats
        values: Any = np.array(series.to_list(), object) if is_exact else series.to_numpy()
        columns.append(
            np.where(series.is_null().to_numpy(), None, values)
            if values.dtype == object
            else values
        )
    return columns


def categories_of(column: np.ndarray, most: int, position: int) -> np.ndarray:
    values = set(column.tolist()) if column.dtype == object else np.unique(column).tolist()
    if len(known := [value for value in values if value is not None and value == value]) > most:
        raise ValueError(
            f"Feature {position} has {len(known)} categories, but max_bins allows {most}."
        )
    if len({isinstance(value, str) for value in known}) > 1:
        raise ValueError(f"Categorical feature {position} mixes text with other values.")
    return np.array(sorted(known))


def encode(columns: list[np.ndarray], categories: list[np.ndarray | None]) -> np.ndarray:
    """An unknown category is a missing value."""
    out = np.empty((len(columns[0]), len(columns)))
    for j, (column, known) in enumerate(zip(columns, categories, strict=True)):
        if column.dtype.kind not in "biufOU" or not len(column):
            raise ValueError(f"Feature {j} must hold real numbers or text, in at least one row.")
        if known is not None and len(known):
            seen = next(
                (value for value in column[:999] if value is not None and value == value), known[0]
            )
            if isinstance(seen, str) != isinstance(known[0], str):
                raise ValueError(
                    f"Feature {j} had categories like {known[0]!r}, but now has {seen!r}."
                )
        if known is None:
            out[:, j] = column
        elif len(known) and column.dtype.kind in "biuf" and known.dtype.kind in "biuf":
            places = np.minimum(known.searchsorted(column), len(known) - 1)
            out[:, j] = np.where(known[places] == column, places, np.nan)
        else:
            numbers = {value: place for place, value in enumerate(known.tolist())}
            out[:, j] = list(map(numbers.get, column.tolist()))
    return out
