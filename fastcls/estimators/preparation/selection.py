"""Keeping some of the features."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags

from fastcls.estimators.common.base import Estimator
from fastcls.estimators.common.members import fit_weighted
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import (
    encode_labels,
    require_classes,
    row_weights,
    unlabelled_set,
)
from fastcls.estimators.common.validation import check_queries, check_training, is_plain_for
from fastcls.estimators.discriminant.gaussian import LinearDiscriminantAnalysis
from fastcls.kernels import feature_scores, uncorrelated_columns
from fastcls.kernels.data.checks import require_finite
from fastcls.kernels.data.parameters import check_integer
from fastcls.kernels.data.splits import stratified_folds
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.preparation import ranking
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.runtime import Loop

_N_COUNTS = 20


class Selector(SelectorMixin, Estimator):
    support_: np.ndarray

    _editable = ("support_",)

    @reading
    def _get_support_mask(self) -> np.ndarray:
        return self.support_

    @derived
    def _columns(self) -> np.ndarray:
        return np.flatnonzero(self.support_)

    @reading
    def transform(self, X: Matrix) -> Any:
        """The kept columns, in their order and dtype."""
        if not is_plain_for(X, self) or X.dtype.kind not in "biuf":
            return super().transform(X)
        if X.dtype not in (np.float32, np.float64) or not X.flags.c_contiguous:
            if X.dtype.kind == "f":
                require_finite(X)
            return X[:, self._columns]
        rows = check_queries(self, X, check_values=False)
        return ranking.take_columns(rows, self._columns, self._threads())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@with_parameters
class CorrelationFilter(Selector):
    """Goes through the columns in order, and keeps each that is neither constant nor too
    correlated with one kept before it.

    Parameters
    ----------
    threshold : float, default=0.9
        The largest absolute correlation between kept columns.
    method : {"pearson", "spearman"}, default="pearson"
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    support_ : ndarray of shape (n_features,)
        The mask of the kept columns.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    threshold: float = 0.9
    _: KW_ONLY
    method: str = "pearson"
    n_jobs: int | None = None
    verbose: bool = False

    @all_or_nothing
    def fit(
        self, X: Matrix, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """A row of integer weight counts as that many repeats."""
        self.support_ = self._backend(uncorrelated_columns, unlabelled_set(self, X, sample_weight))
        return self


@with_parameters
class FeatureSelector(Selector):
    """Ranks the features one by one, and keeps the best.

    Parameters
    ----------
    n_features : int, optional
        How many to keep, at most all. By default cross-validation decides: the fewest that score
        within one standard error of the best count. Each fold ranks the features anew.
    ranking : {"f", "snr"}, default="f"
        The F ratio, or Golub's signal-to-noise ratio of the class that stands out most.
    estimator : classifier, optional
        The one to cross-validate; by default `LinearDiscriminantAnalysis`.
    cv : int, splitter or iterable, default=5
        A number of folds, to which each class's rows are dealt in turn.
    scoring : str or callable, optional
        By default the classifier's own score.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features_in_,)
    ranking_ : ndarray of shape (n_features_in_,)
        1 for the best feature; ties go to the earlier column.
    support_ : ndarray of shape (n_features_in_,)
    n_features_ : int
    cv_results_ : dict
        "n_features", "mean_test_score" and "std_test_score", if cross-validation ran.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    n_features: int | None = None
    _: KW_ONLY
    ranking: str = "f"
    estimator: BaseEstimator | None = None
    cv: Any = 5
    scoring: str | Callable[..., float] | None = None
    n_jobs: int | None = None
    verbose: bool = False

    def _rate(self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        data = TrainingSet(rows, labels, weights, labels.max() + 1, self._threads())
        return self._backend(feature_scores, data)

    def _folds(
        self, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, groups: ArrayLike | None
    ) -> list[list[np.ndarray]]:
        """Of the rows with weight. A fold needs two classes to train on, and a row to test."""
        cv, used = self.cv, np.flatnonzero(weights)
        if isinstance(cv, Integral):
            count = min(check_integer("cv", cv, 2), int(np.bincount(labels[used]).max()))
            held = stratified_folds(labels, 1 * (weights > 0), count, None)
            splits = [(np.flatnonzero(own == 0), np.flatnonzero(own)) for own in held]
        else:
            splits = check_cv(cv, labels, classifier=True).split(rows, labels, groups)
        folds = [[np.asarray(part)[weights[part] > 0] for part in split] for split in splits]
        if not (
            folds := [own for own in folds if len(np.unique(labels[own[0]])) > 1 and len(own[1])]
        ):
            raise ValueError(
                "There are too few rows to cross-validate: change cv, or set n_features."
            )
        return folds

    def _cross_validate(
        self,
        rows: np.ndarray,
        y: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        groups: ArrayLike | None,
        loop: Loop,
    ) -> int:
        size = rows.shape[1]
        counts = (
            np.unique(np.geomspace(1, size, _N_COUNTS).round().astype(int))
            if size > _N_COUNTS
            else np.arange(1, size + 1)
        )
        model = (
            LinearDiscriminantAnalysis(n_jobs=self.n_jobs)
            if self.estimator is None
            else self.estimator
        )
        folds = self._folds(rows, labels, weights, groups)
        scorer = check_scoring(model, self.scoring)
        scores = np.empty((len(folds), len(counts)))
        for fold, (train, test) in enumerate(folds):
            order = np.argsort(
                -self._rate(rows, labels, weights * np.bincount(train, minlength=len(y))),
                kind="stable",
            )
            extra = {"sample_weight": weights[test]} if np.ptp(weights) else {}
            for at, count in enumerate(counts):
                part = ranking.take_columns(rows, np.sort(order[:count]), loop.threads)
                fitted = fit_weighted(clone(model), part[train], y[train], weights[train])
                scores[fold, at] = scorer(fitted, part[test], y[test], **extra)
                loop.report((fold + (at + 1) / len(counts)) / len(folds))
        means = scores.mean(axis=0)
        self.cv_results_ = {
            "n_features": counts,
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
        }
        if np.isnan(means).all():
            raise ValueError(
                "Every count has a fold without a score: change cv or scoring, or set n_features."
            )
        best = np.nanargmax(means)
        error = scores[:, best].std() / np.sqrt(max(1, len(folds) - 1))
        return int(counts[np.argmax(means >= means[best] - error - 1e-12)])

    @all_or_nothing
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """`groups` goes to the splitter."""
        rows, y = check_training(self, X, y)
        (classes, labels), weights = encode_labels(y), row_weights(sample_weight, len(y))
        require_classes(self, len(classes))
        with Loop(self._threads()) as loop:
            self.scores_ = self._rate(rows, labels, weights)
            if self.n_features is None:
                self.n_features_ = self._cross_validate(rows, y, labels, weights, groups, loop)
            else:
                self.n_features_ = min(
                    check_integer("n_features", self.n_features, 1), rows.shape[1]
                )
        self.ranking_ = np.empty(rows.shape[1], np.intp)
        self.ranking_[np.argsort(-self.scores_, kind="stable")] = np.arange(1, rows.shape[1] + 1)
        self.support_ = self.ranking_ <= self.n_features_
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
