"""Labels and weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_array

from fastcls.estimators.common.base import Estimator
from fastcls.estimators.common.validation import check_rows, check_training
from fastcls.kernels.data.types import Matrix, Rows
from fastcls.kernels.data.weights import class_factors
from fastcls.kernels.stats.training_set import Data, TrainingSet
from fastcls.runtime import Threads

ClassWeight: TypeAlias = dict | str | None


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them."""
    if y.dtype.kind in "iu" and y.min() >= 0 and y.max() < 2**16:  # counting beats sorting
        y_index = y.astype(np.intp, copy=False)
        is_present = np.bincount(y_index) > 0
        labels = y_index.copy() if is_present.all() else (is_present.cumsum() - 1)[y_index]
        return np.flatnonzero(is_present).astype(y.dtype), labels
    if y.dtype == object:  # hashing beats sorting
        items = y.tolist()
        try:
            places = {label: at for at, label in enumerate(sorted(set(items)))}
        except TypeError as reason:
            raise ValueError(f"y has missing labels, or mixes kinds of them: {reason}") from None
        return np.array(list(places), object), np.fromiter(map(places.get, items), np.intp, len(y))
    classes = np.unique(y[:: len(y) // 1000 + 1])  # a sample mostly has them all
    labels = classes.searchsorted(y)
    if (is_missed := classes.take(labels, mode="clip") != y).any():
        classes = np.union1d(classes, y[is_missed])
        labels = classes.searchsorted(y)
    return classes, labels


def require_classes(estimator: Estimator, n_classes: int) -> None:
    if n_classes < estimator._least_classes:
        raise ValueError(
            f"{type(estimator).__name__} cannot be fitted when only one class is in y."
        )


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    """A float64 copy of the weights."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    if weights.min() < 0:
        raise ValueError("Negative values in data passed to `sample_weight`.")
    if not weights.any():
        raise ValueError(
            "sample_weight is zero for every row: at least one weight must be non-zero."
        )
    return weights


def class_weight_array(class_weight: ClassWeight, classes: np.ndarray) -> np.ndarray | str | None:
    """`class_weight` as the backend takes it: a dict becomes a factor for each class."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, got {class_weight!r}.")
    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
        raise ValueError("class_weight must be finite, not negative, and not zero for every class.")
    return factors


def row_weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    """As `check_sample_weight`, with ones by default."""
    weights = check_sample_weight(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights


class Targets(NamedTuple):
    labels: np.ndarray  # positions in `classes_`
    weights: np.ndarray  # the sample weights
    totals: np.ndarray  # their sum in each class
    factors: np.ndarray  # the class weights

    def with_rows(self, rows: Rows, threads: Threads, weighs_classes: bool = False) -> TrainingSet:
        weighs_classes &= bool((self.factors != 1).any())
        factors = self.factors if weighs_classes else 1
        weights = self.weights * self.factors[self.labels] if weighs_classes else self.weights
        data = TrainingSet(rows, self.labels, weights, len(self.totals), threads)
        data.totals = self.totals * factors
        return data


def declare_classes(estimator: Estimator, classes: ArrayLike | None) -> None:
    """For `partial_fit`: the first call must list the classes, and later ones may repeat them."""
    if "classes_" not in vars(estimator):
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        estimator.classes_ = np.unique(classes)
    elif classes is not None and not np.array_equal(np.unique(classes), estimator.classes_):
        raise ValueError(f"classes={classes!r} is not the same as before: {estimator.classes_!r}.")


def check_targets(
    estimator: Estimator,
    y: np.ndarray,
    sample_weight: ArrayLike | None,
    class_weight: ClassWeight = None,
) -> Targets:
    """Sets `classes_`, unless they were declared, and notes which classes have had no weight."""
    if "classes_" not in vars(estimator):
        estimator.classes_, labels = encode_labels(y)
    else:
        if isinstance(class_weight, str):
            raise ValueError(
                "partial_fit needs class_weight as a dict: a batch cannot be balanced."
            )
        seen, labels = encode_labels(y)
        if not (is_known := np.isin(seen, estimator.classes_)).all():
            raise ValueError(f"y has labels {seen[~is_known]} that are not in classes.")
        labels = np.searchsorted(estimator.classes_, seen)[labels]
    n_classes, weights = len(estimator.classes_), row_weights(sample_weight, len(y))
    require_classes(estimator, n_classes)
    totals = np.bincount(labels, weights, n_classes)
    factors = class_factors(class_weight_array(class_weight, estimator.classes_), totals)
    if n_classes < estimator._least_columns:
        totals, factors = np.append(totals, 0), np.append(factors, 1)
    estimator._is_absent_ = (totals * factors == 0) & vars(estimator).get("_is_absent_", True)
    return Targets(labels, weights, totals, factors)


def training_set(
    estimator: Estimator,
    X: Data,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    class_weight: ClassWeight = None,
    **kinds: Any,
) -> TrainingSet:
    """`check_training` and `check_targets`, with the class weights in the rows' weights."""
    if isinstance(X, Parts):
        X.describe_to(estimator)
        X.weigh_classes(check_targets(estimator, X.classes, X.totals, class_weight).factors)
        return X
    rows, labels = check_training(estimator, X, y, **kinds)
    targets = check_targets(estimator, labels, sample_weight, class_weight)
    return targets.with_rows(rows, estimator._threads(), class_weight is not None)


def unlabelled_set(
    estimator: Estimator, X: Data, sample_weight: ArrayLike | None, unread: bool = False
) -> TrainingSet:
    """The same for a transformer, with all rows in one class."""
    if isinstance(X, Parts):
        X.describe_to(estimator)
        return X
    rows = check_rows(estimator, X, unread)
    labels = np.zeros(len(rows), np.uint8)
    weights = row_weights(sample_weight, len(rows))
    return TrainingSet(rows, labels, weights, 1, estimator._threads())


def next_batch(
    estimator: Estimator,
    X: Matrix,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    classes: ArrayLike | None,
    **kinds: Any,
) -> TrainingSet:
    """The same for `partial_fit`."""
    rows, labels = check_training(estimator, X, y, **kinds)
    declare_classes(estimator, classes)
    return check_targets(estimator, labels, sample_weight).with_rows(rows, estimator._threads())


class Parts(TrainingSet):
    """Rows that lie elsewhere, with their labels and weights. Some `fit` methods take them as X."""

    is_in_memory = False
    classes: np.ndarray
    factors: np.ndarray  # that the rows' weights are multiplied by, in each class
    columns: Sequence | None

    def weigh_classes(self, factors: np.ndarray) -> None:
        self.factors, self.totals = factors, self.totals * factors

    def describe_to(self, estimator: Estimator) -> None:
        estimator.n_features_in_ = self.n_features
        if self.columns is not None and all(isinstance(name, str) for name in self.columns):
            estimator.feature_names_in_ = np.array(self.columns, object)
