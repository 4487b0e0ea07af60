"""Input checks. Plain arrays take a short path; all else, and every error, is scikit-learn's."""

import warnings
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data

from fastcls.kernels.checks import (
    all_finite,
    as_csr,
    as_dtype,
    as_rows,
    check_integer,
    check_real,
    float_dtype,
    refuse_infinity,
)
from fastcls.kernels.training_set import TrainingSet
from fastcls.runtime.threads import Team


def _is_plain(estimator: Any, X: Any, check_values: bool = True) -> bool:
    is_array = type(X) is np.ndarray or type(X) is np.memmap
    if not (is_array and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"):
        return False
    return (
        not check_values
        or X.dtype.kind != "f"
        or all_finite(X, Team(estimator.n_jobs) if X.size > 1e5 else None)
    )


def _is_plain_csr(X: Any) -> bool:
    is_csr = scipy.sparse.issparse(X) and X.format == "csr"
    return is_csr and X.ndim == 2 and X.dtype.kind == "f" and X.shape[0] > 0


def _as_numbers(X: Any, allow_nan: bool = False) -> Any:
    if hasattr(X, "tocsr"):
        return as_csr(X, "X")
    X = X.astype(np.float64) if X.dtype == object else X
    if not (allow_nan and X.dtype.kind == "f"):
        return as_rows(X, "X")
    refuse_infinity(X := as_dtype(X, float_dtype(X.dtype)))
    return X


def check_labels(y: Any) -> np.ndarray:
    if hasattr(y, "tocsr"):
        raise TypeError("y is sparse, but dense labels are required: use y.toarray().")
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected: use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        y = y[:, 0]
    check_classification_targets(y)
    return y


def check_training(
    estimator: Any,
    X: Any,
    y: Any,
    multi_output: bool = False,
    sparse: bool = False,
    unread: bool = False,
    allow_nan: bool = False,
) -> tuple[Any, np.ndarray]:
    """Rows as kernels take them, perhaps a view of X, and class labels.

    With `unread`, a real array comes back as it is, for a kernel that converts and checks it.
    """
    fitted = vars(estimator)
    is_first = "classes_" not in fitted  # else this is a further batch, with the same features
    is_plain_y = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"
    is_plain = (
        is_plain_y and _is_plain(estimator, X, not (unread or allow_nan)) and len(X) == len(y)
    )
    is_unnamed = "feature_names_in_" not in fitted
    if is_plain and is_unnamed and fitted.setdefault("n_features_in_", X.shape[1]) == X.shape[1]:
        if allow_nan:
            return _as_numbers(X, allow_nan), y
        return np.asarray(X) if unread else as_dtype(X, float_dtype(X.dtype)), y
    X, y = validate_data(
        estimator,
        X,
        y,
        reset=is_first,
        multi_output=multi_output,
        accept_sparse=sparse and "csr",
        ensure_all_finite=not (unread or allow_nan),
    )
    return X if unread and X.dtype.kind in "biuf" else _as_numbers(X, allow_nan), check_labels(y)


def check_rows(estimator: Any, X: Any, check_values: bool = True, sparse: bool = False) -> Any:
    """Training rows that come without labels."""
    fitted = vars(estimator)
    if "n_features_in_" in fitted:
        return check_queries(estimator, X, sparse, check_values)
    if not _is_plain(estimator, X, check_values):
        return _as_numbers(validate_data(estimator, X, accept_sparse=sparse and "csr"))
    fitted["n_features_in_"] = X.shape[1]
    return as_dtype(X, float_dtype(X.dtype))


def check_queries(
    estimator: Any, X: Any, sparse: bool = False, check_values: bool = True, allow_nan: bool = False
) -> Any:
    """Rows to predict for, as kernels take them. Some kernels find NaN and infinity themselves."""
    fitted = vars(estimator)
    is_unnamed = "feature_names_in_" not in fitted
    if (
        is_unnamed
        and _is_plain(estimator, X, check_values)
        and X.shape[1] == fitted.get("n_features_in_")
    ):
        return as_dtype(X, float_dtype(X.dtype))
    if is_unnamed and sparse and _is_plain_csr(X) and X.shape[1] == fitted.get("n_features_in_"):
        return as_csr(X, "X", Team(estimator.n_jobs))
    check_is_fitted(estimator)
    X = validate_data(
        estimator, X, reset=False, accept_sparse=sparse and "csr", ensure_all_finite=not allow_nan
    )
    return _as_numbers(X, allow_nan)


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them."""
    if y.dtype.kind in "iu" and y.min() >= 0 and y.max() < 2**16:  # counting beats sorting
        y_index = y.astype(np.intp, copy=False)
        is_present = np.bincount(y_index) > 0
        return np.flatnonzero(is_present).astype(y.dtype), (is_present.cumsum() - 1)[y_index]
    return np.unique(y, return_inverse=True)


def require_two_classes(estimator: Any, n_classes: int) -> None:
    if n_classes < 2:
        raise ValueError(
            f"{type(estimator).__name__} needs at least two classes, but y has one class."
        )


def check_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """A float64 copy of the weights."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0:
        raise ValueError("Negative values in data passed as sample_weight.")
    if not weights.any():
        raise ValueError(
            "sample_weight is zero for every row: at least one weight must be non-zero."
        )
    return weights


def class_factors(
    class_weight: Any, classes: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
) -> np.ndarray | None:
    """A factor for each class, from `class_weight`: None, "balanced" or a dict."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels, weights, len(classes))
        mean = totals.sum() / np.count_nonzero(totals)
        return np.divide(mean, totals, out=np.zeros(len(classes)), where=totals > 0)
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}.")
    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
        raise ValueError("class_weight must be finite, not negative, and not zero for every class.")
    return factors


def row_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """As `check_sample_weight`, with ones by default."""
    weights = check_sample_weight(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights


class Targets(NamedTuple):
    labels: np.ndarray  # positions in `classes_`
    weights: np.ndarray  # the sample weights
    factors: np.ndarray  # the class weights

    @property
    def weighted(self) -> np.ndarray:
        return self.weights * self.factors[self.labels]


def declare_classes(estimator: Any, classes: Any) -> None:
    """For `partial_fit`: the first call must list the classes, and later ones may repeat them."""
    if "classes_" not in vars(estimator):
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        estimator.classes_ = np.unique(classes)
    elif classes is not None and not np.array_equal(np.unique(classes), estimator.classes_):
        raise ValueError(f"classes={classes!r} is not the same as before: {estimator.classes_!r}.")


def check_targets(
    estimator: Any, y: np.ndarray, sample_weight: Any, class_weight: Any = None
) -> Targets:
    """Sets `classes_`, unless they were declared, and notes which classes have had no weight."""
    if "classes_" not in vars(estimator):
        estimator.classes_, labels = encode_labels(y)
    else:
        if isinstance(class_weight, str):
            raise ValueError(
                "partial_fit needs class_weight as a dict: a batch cannot be balanced."
            )
        if not np.isin(y, estimator.classes_).all():
            raise ValueError(
                f"y has labels {np.setdiff1d(y, estimator.classes_)} that are not in classes."
            )
        labels = np.searchsorted(estimator.classes_, y)
    n_classes, weights = len(estimator.classes_), row_weights(sample_weight, len(y))
    require_two_classes(estimator, n_classes)
    factors = class_factors(class_weight, estimator.classes_, labels, weights)
    factors = np.ones(n_classes) if factors is None else factors
    is_absent = np.bincount(labels, weights, n_classes) * factors == 0
    if is_absent.all():
        raise ValueError("sample_weight and class_weight leave every row with zero weight.")
    estimator._is_absent_ = is_absent & vars(estimator).get("_is_absent_", True)
    return Targets(labels, weights, factors)


def training_set(
    estimator: Any, rows: np.ndarray, y: np.ndarray, sample_weight: Any
) -> TrainingSet:
    """Checked rows with their targets, as `check_targets` finds them."""
    labels, weights, _ = check_targets(estimator, y, sample_weight)
    return TrainingSet(rows, labels, weights, len(estimator.classes_), estimator._team())


def hold_out(labels: np.ndarray, rows: np.ndarray, fraction: Any, random: Any) -> list[np.ndarray]:
    """`rows` split into training and validation rows, class by class where that is possible."""
    from sklearn.model_selection import train_test_split  # slow to import

    if not 0 < check_real("validation_fraction", fraction) < 1:
        raise ValueError(f"validation_fraction must lie between 0 and 1, got {fraction!r}.")
    counts = np.unique(labels[rows], return_counts=True)[1]
    is_even = (
        labels.ndim == 1
        and counts.min() > 1
        and min(fraction, 1 - fraction) * len(rows) >= len(counts) + 1
    )
    return train_test_split(
        rows, test_size=fraction, random_state=random, stratify=labels[rows] if is_even else None
    )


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


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


def csr(*arguments: Any, **keywords: Any) -> Any:
    """A CSR matrix or array, as scikit-learn is configured to return."""
    wants_array = get_config()["sparse_interface"] == "sparray"
    return (scipy.sparse.csr_array if wants_array else scipy.sparse.csr_matrix)(
        *arguments, **keywords
    )
