"""Categorical columns: finding them, and replacing their values by numbers from 0."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import _check_categorical_features, validate_data

from fastcls.estimators.common.base import Classifier
from fastcls.estimators.common.state import derived
from fastcls.estimators.common.validation import check_labels, check_queries, check_training
from fastcls.kernels.data.checks import Allowed, as_rows
from fastcls.kernels.data.parameters import check_choice, feature_positions
from fastcls.kernels.data.types import Matrix, Rows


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


def _hashable(column: np.ndarray) -> np.ndarray:
    """Times as Python's, whatever their unit."""
    is_time = column.dtype.kind in "mM"
    return column.astype(f"{column.dtype.kind}8[us]").astype(object) if is_time else column


def categories_of(column: np.ndarray, most: int, name: str) -> np.ndarray:
    column = _hashable(column)
    values = set(column.tolist()) if column.dtype == object else np.unique(column).tolist()
    if len(known := [value for value in values if value is not None and value == value]) > most:
        raise ValueError(
            f"Categorical feature {name} is expected to have a cardinality <= {most} but actually "
            f"has a cardinality of {len(known)}."
        )
    known.sort(key=repr)  # for those that have no order of their own
    with suppress(TypeError):
        known = sorted(known)
    is_plain = any(all(isinstance(own, kind) for own in known) for kind in (str, int | float))
    return np.array(known) if is_plain else np.fromiter(known, object, len(known))


def encode(columns: list[np.ndarray], categories: list[np.ndarray | None]) -> np.ndarray:
    """An unknown category is a missing value."""
    out = np.empty((len(columns[0]), len(columns)))
    for j, (column, known) in enumerate(zip(columns, categories, strict=True)):
        if not len(column) or (known is None and column.dtype.kind not in "biufOU"):
            raise ValueError(f"Feature {j} must hold real numbers, in at least one row.")
        if known is None:
            out[:, j] = column
            continue
        column = _hashable(column)
        if len(known) and known.dtype != object:
            some = (value for value in column[:999] if value is not None and value == value)
            if isinstance(seen := next(some, known[0]), str) != isinstance(known[0], str):
                raise ValueError(
                    f"Feature {j} had categories like {known[0]!r}, but now has {seen!r}."
                )
        if len(known) and column.dtype.kind in "biuf" and known.dtype.kind in "biuf":
            places = np.minimum(known.searchsorted(column), len(known) - 1)
            out[:, j] = np.where(known[places] == column, places, np.nan)
        else:
            numbers = {value: place for place, value in enumerate(known.tolist())}
            out[:, j] = list(map(numbers.get, column.tolist()))
    return out


class Categorised(Classifier):
    """One with `categorical_features`. If there are any, `_categories_` has each one's values."""

    categorical_features: ArrayLike | None
    _categories_: list[np.ndarray | None]
    _allowed: ClassVar[Allowed] = "nan"

    def _sizes(self) -> np.ndarray | None:
        """Each feature's number of categories, if any has some."""
        known = vars(self).get("_categories_", ())
        sizes = np.array([0 if own is None else max(1, len(own)) for own in known])
        return sizes if sizes.any() else None

    def _training_rows(
        self, X: Matrix, y: ArrayLike, most: int, **kinds: Any
    ) -> tuple[Rows, np.ndarray]:
        """Finds the categories, unless a warm start keeps them."""
        wanted, mask = self.categorical_features, np.zeros(0, bool)
        if isinstance(wanted, str):
            check_choice("categorical_features", wanted, "from_dtype")
        if wanted is not None and not (isinstance(wanted, str) and type(X) is np.ndarray):
            table = X if hasattr(X, "shape") else np.array(X, object)
            found = _check_categorical_features(table, wanted) if len(table.shape) == 2 else None
            mask = mask if found is None else found
        earlier = self._earlier(getattr(self, "warm_start", False))
        kept = None if earlier is None or earlier._sizes() is None else earlier._categories_
        was = [own is not None for own in kept or ()]
        if earlier is not None and was != (mask.tolist() if mask.any() else []):
            raise ValueError(
                "warm_start needs the same features as before, categorical ones included."
            )
        if not mask.any():
            return check_training(self, X, y, allow=self._allowed, **kinds)
        if hasattr(X, "tocsr"):
            raise NotImplementedError("Categorical features not supported with sparse inputs.")
        validate_data(self, X, y, skip_check_array=True)
        is_matrix = kinds.get("multi_output") and np.ndim(y) == 2
        labels = check_labels(np.asarray(y) if is_matrix else column_or_1d(y, warn=True))
        check_consistent_length(X, labels)
        names = vars(self).get("feature_names_in_")
        titles = [f"at index {j}" if names is None else repr(names[j]) for j in range(len(mask))]
        self._categories_ = kept or [
            categories_of(column, most, titles[j]) if mask[j] else None
            for j, column in enumerate(columns_of(X))
        ]
        return self._query_rows(X), labels

    @derived
    def _has_categories(self) -> bool:
        return self._sizes() is not None

    def _query_rows(self, X: Matrix) -> Rows:
        if not self._has_categories:
            return check_queries(self, X, self._takes_sparse(), False, self._allowed)
        if hasattr(X, "tocsr"):
            raise NotImplementedError("Categorical features not supported with sparse inputs.")
        columns = columns_of(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return as_rows(encode(columns, self._categories_), "X", allow=self._allowed)

    def _signs(self, given: ArrayLike | Mapping | None) -> ArrayLike | None:
        """`monotonic_cst` with an entry for each feature."""
        if not isinstance(given, Mapping):
            return given
        signs, names = np.zeros(self.n_features_in_), getattr(self, "feature_names_in_", None)
        positions = feature_positions("monotonic_cst", list(given), names, len(signs))
        signs[positions] = list(given.values())
        return signs
