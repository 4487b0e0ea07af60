"""Scaling features to a range."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from fastcls.estimators.common.base import Estimator
from fastcls.estimators.common.state import all_or_nothing, continuing, derived, reading
from fastcls.estimators.common.targets import row_weights
from fastcls.estimators.common.validation import check_queries, check_rows
from fastcls.kernels.data.checks import as_dtype, as_rows, check_flag, check_real
from fastcls.kernels.data.ranges import Stretch, stretch
from fastcls.kernels.stats.training_set import TrainingSet, widest


class RangeScaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Maps each feature's training range onto one range; a constant feature goes to its middle.

    Parameters
    ----------
    feature_range : (float, float), default=(-1, 1)
    clip : bool, default=False
        Keep later values inside that range too.
    n_jobs : int, optional
        The number of threads; by default all cores.

    Attributes
    ----------
    data_min_, data_max_, data_range_ : ndarray of shape (n_features,)
    n_samples_seen_ : int
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    verbose = False
    data_min_: np.ndarray
    data_max_: np.ndarray
    n_samples_seen_: int

    _editable = "data_min_", "data_range_"
    _fixed = ("data_max_",)

    def __init__(
        self,
        feature_range: tuple[float, float] = (-1, 1),
        *,
        clip: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.feature_range = feature_range
        self.clip = clip
        self.n_jobs = n_jobs

    def _fit_to(self, data: TrainingSet) -> None:
        if np.shape(self.feature_range) != (2,):
            raise ValueError(f"feature_range must be two numbers, got {self.feature_range!r}.")
        low = check_real("feature_range", self.feature_range[0])
        self._target_ = (
            low,
            check_real("The top of feature_range", self.feature_range[1], low, strict=True),
            check_flag("clip", self.clip),
        )
        bounds, count = data.ranges(), data.n_rows
        if "data_min_" in vars(self):
            bounds = widest(bounds, np.array([self.data_min_, self.data_max_]))
            count += self.n_samples_seen_
        (self.data_min_, self.data_max_), self.n_samples_seen_ = bounds, count
        if (self.data_max_ / 2 - self.data_min_ / 2).max() > 8e307:
            raise ValueError("The range of X is outside float64's.")
        self.data_range_ = self.data_max_ - self.data_min_

    def _check(self, X: Any, sample_weight: Any) -> TrainingSet:
        rows = check_rows(self, X, unread=sample_weight is None)
        return TrainingSet(
            rows,
            np.zeros(len(rows), np.uint8),
            row_weights(sample_weight, len(rows)),
            1,
            self._threads(),
        )

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Rows of zero weight are left out."""
        self._fit_to(self._check(X, sample_weight))
        return self

    @continuing
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._fit_to(self._check(X, sample_weight))
        return self

    @derived
    def _maps(self) -> tuple[Stretch, Stretch]:
        (low, high, clip), rounding = self._target_, 4 * np.spacing(np.abs(self.data_min_))
        is_flat = self.data_range_ <= rounding
        starts, spans = np.array(self.data_min_), np.array(self.data_range_)
        widths, lows = np.full(len(spans), high - low), np.where(is_flat, low / 2 + high / 2, low)
        limits = (low, high) if clip else (-np.inf, np.inf)
        return Stretch(starts, spans + is_flat, widths * ~is_flat, lows, *limits), Stretch(
            lows, widths, spans, starts
        )

    @reading
    def transform(self, X: Any) -> np.ndarray:
        """float32 stays float32; all else becomes float64."""
        rows = check_queries(self, X, check_values=False)
        is_single = (
            rows.dtype == np.float32
            and (X if hasattr(X, "dtype") else np.asarray(X[:1])).dtype == np.float32
        )
        return stretch(rows if is_single else as_dtype(rows, float), self._maps[0], self._threads())

    @reading
    def inverse_transform(self, X: Any) -> np.ndarray:
        return stretch(as_rows(X, "X", self.n_features_in_), self._maps[1], self._threads())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
