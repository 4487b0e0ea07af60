"""Labels and weights."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_array

from fastcls.kernels.data.checks import check_real
from fastcls.kernels.stats.training_set import TrainingSet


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
        seen, labels = encode_labels(y)
        if not (is_known := np.isin(seen, estimator.classes_)).all():
            raise ValueError(f"y has labels {seen[~is_known]} that are not in classes.")
        labels = np.searchsorted(estimator.classes_, seen)[labels]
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
    return TrainingSet(rows, labels, weights, len(estimator.classes_), estimator._threads())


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
