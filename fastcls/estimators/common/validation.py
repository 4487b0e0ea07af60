"""Input checks. Plain arrays take a short path; all else, and every error, is scikit-learn's."""

import warnings
from typing import Any, TypeGuard

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fastcls.estimators.common.base import Estimator
from fastcls.kernels.data.checks import (
    Allowed,
    all_finite,
    as_csr,
    as_dtype,
    as_rows,
    float_dtype,
    refuse_infinity,
)
from fastcls.runtime import Threads


def _plain_rows(
    estimator: Estimator, X: Any, check_values: bool = True, unread: bool = False
) -> Any:
    """A real matrix, or a frame with the fitted names, as kernels take it. None for all else."""
    fitted = estimator.__dict__
    if "feature_names_in_" in fitted:
        X = _frame_values(X, fitted["feature_names_in_"])
    is_array = type(X) is np.ndarray or type(X) is np.memmap
    if not (is_array and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"):
        return None
    if X.shape[1] != fitted.get("n_features_in_", X.shape[1]):
        return None
    threads = Threads(estimator.n_jobs) if X.size > 1e4 else None
    rows = np.asarray(X) if unread else as_dtype(X, float_dtype(X.dtype), threads=threads)
    return rows if not check_values or X.dtype.kind != "f" or all_finite(rows, threads) else None


def is_plain_for(X: object, estimator: Estimator) -> TypeGuard[np.ndarray]:
    """Whether X is an array whose columns need no further check by this fitted estimator."""
    if type(X) is not np.ndarray or X.shape[1:] != (estimator.n_features_in_,):
        return False
    return len(X) > 0 and "feature_names_in_" not in vars(estimator)


def _frame_values(X: Any, names: np.ndarray) -> np.ndarray | None:
    if not (hasattr(X, "columns") and hasattr(X, "to_numpy")):
        return None
    is_sparse = len(X) * len(names) > 1e6 and hasattr(X, "sparse")  # a slow question for pandas
    return (
        X.to_numpy() if np.asarray(X.columns).tolist() == names.tolist() and not is_sparse else None
    )


def _is_plain_y(y: Any) -> bool:
    if not (type(y) is np.ndarray and y.ndim == 1):
        return False
    return y.dtype.kind in "biuU" or (
        y.dtype.kind == "f" and all_finite(y) and (y == np.rint(y)).all()
    )


def _is_plain_csr(X: Any) -> bool:
    is_csr = scipy.sparse.issparse(X) and X.format == "csr"
    return is_csr and X.ndim == 2 and X.dtype.kind == "f" and X.shape[0] > 0


def _as_numbers(estimator: Estimator, X: Any, allow: Allowed = "finite") -> Any:
    """What scikit-learn's checks have passed."""
    if hasattr(X, "tocsr"):
        return as_csr(X, "X")
    X = X.astype(np.float64) if X.dtype == object else X
    threads = Threads(estimator.n_jobs)
    return as_rows(X, "X", threads=threads, allow=allow)


def _unread_or_numbers(
    estimator: Estimator, X: Any, unread: bool, allow: Allowed = "finite"
) -> Any:
    return X if unread and X.dtype.kind in "biuf" else _as_numbers(estimator, X, allow)


def check_labels(y: Any) -> np.ndarray:
    y = y.toarray() if hasattr(y, "tocsr") else y
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected: use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        y = y[:, 0]
    if not (y.dtype == object and y.ndim == 1 and len(y) and isinstance(y[0], str)):
        check_classification_targets(y)  # it sorts the labels, which for text takes long
    return y


def check_training(
    estimator: Estimator,
    X: Any,
    y: Any,
    multi_output: bool = False,
    sparse: bool = False,
    unread: bool = False,
    allow: Allowed = "finite",
) -> tuple[Any, np.ndarray]:
    """Rows as kernels take them, perhaps a view of X, and class labels.

    With `unread`, a real array comes back as it is, for a kernel that converts and checks it.
    """
    fitted = estimator.__dict__
    is_first = "classes_" not in fitted  # else this is a further batch, with the same features
    rows = (
        _plain_rows(estimator, X, not unread and allow == "finite", unread)
        if _is_plain_y(y)
        else None
    )
    if rows is not None and len(rows) == len(y):
        fitted["n_features_in_"] = rows.shape[1]
        if allow == "nan":
            refuse_infinity(rows, Threads(estimator.n_jobs))
        return rows, y
    X, y = validate_data(
        estimator,
        X,
        y,
        reset=is_first,
        multi_output=multi_output,
        accept_sparse=sparse and "csr",
        ensure_all_finite=not unread and allow == "finite",
    )
    return _unread_or_numbers(estimator, X, unread, allow), check_labels(y)


def check_rows(estimator: Estimator, X: Any, unread: bool = False, sparse: bool = False) -> Any:
    """Training rows that come without labels. `unread` is as in `check_training`."""
    fitted = estimator.__dict__
    if (rows := _plain_rows(estimator, X, not unread, unread)) is not None:
        fitted["n_features_in_"] = rows.shape[1]
        return rows
    X = validate_data(
        estimator,
        X,
        reset="n_features_in_" not in fitted,
        accept_sparse=sparse and "csr",
        ensure_all_finite=not unread,
    )
    return _unread_or_numbers(estimator, X, unread)


def check_queries(
    estimator: Estimator,
    X: Any,
    sparse: bool = False,
    check_values: bool = True,
    allow: Allowed = "finite",
) -> Any:
    """Rows to predict for, as kernels take them. Some kernels find NaN and infinity themselves."""
    fitted = estimator.__dict__
    if "n_features_in_" in fitted and (rows := _plain_rows(estimator, X, check_values)) is not None:
        return rows
    is_unnamed = "feature_names_in_" not in fitted
    if is_unnamed and sparse and _is_plain_csr(X) and X.shape[1] == fitted.get("n_features_in_"):
        return as_csr(X, "X", Threads(estimator.n_jobs))
    check_is_fitted(estimator)
    X = validate_data(
        estimator,
        X,
        reset=False,
        accept_sparse=sparse and "csr",
        ensure_all_finite=allow == "finite",
    )
    return _as_numbers(estimator, X, allow)


def csr(*arguments: Any, **keywords: Any) -> Any:
    """A CSR matrix or array, as scikit-learn is configured to return."""
    wants_array = get_config()["sparse_interface"] == "sparray"
    return (scipy.sparse.csr_array if wants_array else scipy.sparse.csr_matrix)(
        *arguments, **keywords
    )
