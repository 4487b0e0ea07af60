"""Scaling features to a range."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from fastcls.estimators.common.base import Estimator
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, continuing, derived, reading
from fastcls.estimators.common.targets import unlabelled_set
from fastcls.estimators.common.validation import check_queries
from fastcls.kernels import RangeModel, fit_range_scaler
from fastcls.kernels.data.checks import as_dtype, as_rows
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.preparation.scaling import stretch


@with_parameters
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

    feature_range: tuple[float, float] = (-1, 1)
    _: KW_ONLY
    clip: bool = False
    n_jobs: int | None = None

    verbose = False

    _editable = "data_min_", "data_range_"
    _fixed = ("data_max_",)

    def _learn(self, X: Matrix, sample_weight: ArrayLike | None) -> None:
        data = unlabelled_set(self, X, sample_weight, unread=sample_weight is None)
        model = self._backend(
            fit_range_scaler, data, start=self._model if "data_min_" in vars(self) else None
        )
        self.data_min_, self.data_max_, self.data_range_ = model.starts, model.ends, model.spans
        self.n_samples_seen_ = vars(self).get("n_samples_seen_", 0) + data.n_rows
        self._target_ = model.low, model.high, model.clip

    @all_or_nothing
    def fit(
        self, X: Matrix, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Rows of zero weight are left out."""
        self._learn(X, sample_weight)
        return self

    @continuing
    def partial_fit(
        self, X: Matrix, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        self._learn(X, sample_weight)
        return self

    @derived
    def _model(self) -> RangeModel:
        return RangeModel(self.data_min_, self.data_range_, self.data_max_, *self._target_)

    @reading
    def transform(self, X: Matrix) -> np.ndarray:
        """float32 stays float32; all else becomes float64."""
        rows = check_queries(self, X, check_values=False)
        is_single = (
            rows.dtype == np.float32
            and (X if hasattr(X, "dtype") else np.asarray(cast(Sequence, X)[:1])).dtype
            == np.float32
        )
        return stretch(
            rows if is_single else as_dtype(rows, float), self._model.maps[0], self._threads()
        )

    @reading
    def inverse_transform(self, X: Matrix) -> np.ndarray:
        return stretch(as_rows(X, "X", self.n_features_in_), self._model.maps[1], self._threads())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
