"""Gradient boosting on histograms."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import check_scoring
from sklearn.utils import check_consistent_length, column_or_1d

from fastcls.estimators.common.base import Iterative
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import ClassWeight, check_targets, row_weights
from fastcls.estimators.trees.categories import Categorised
from fastcls.kernels import BoostingModel, fit_boosting
from fastcls.kernels.data.parameters import check_choice, check_flag, check_integer
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.stats.softmax import softmax
from fastcls.kernels.stats.training_set import Part
from fastcls.kernels.trees.tree import Tree

_MANY_ROWS = 10_000  # above which early stopping is on by default


@with_parameters
class HistGradientBoostingClassifier(Categorised, Iterative):
    """Gradient boosting of the log loss, by trees on binned features. NaN is a missing value.

    Parameters
    ----------
    loss : {"log_loss"}
    learning_rate : float, default=0.1
    max_iter : int, default=100
        The number of rounds. Each adds a tree for each class, or one for two classes.
    max_leaf_nodes, max_depth : int or None, default=31 and None
    min_samples_leaf : int, default=20
    l2_regularization : float, default=0.0
    max_features : float, default=1.0
        The share of the features that each node draws.
    max_bins : int, default=255
    categorical_features : "from_dtype", None, mask, positions or names, default="from_dtype"
    monotonic_cst : sequence or dict of -1, 0 and 1, optional
        For two classes.
    interaction_cst : "pairwise", "no_interactions" or sequence of sets of positions, optional
    warm_start : bool, default=False
    early_stopping : "auto" or bool, default="auto"
        "auto" turns it on above 10,000 rows.
    scoring : "loss", None, str or callable, default="loss"
    validation_fraction : float, int or None, default=0.1
    n_iter_no_change : int, default=10
    tol : float, default=1e-7
    verbose : bool, default=False
        Show a progress bar.
    random_state : int or RandomState, optional
    class_weight : dict or "balanced", optional
    max_time : float, optional
        Seconds after which no round starts.
    n_jobs : int, optional
        The number of threads; by default all cores.

    Attributes
    ----------
    converged_ : bool
        False if `max_time` ended the fit.
    n_iter_, n_trees_per_iteration_, do_early_stopping_, train_score_, validation_score_, \\
is_categorical_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    loss: str = "log_loss"
    _: KW_ONLY
    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    max_features: float = 1.0
    max_bins: int = 255
    categorical_features: ArrayLike | None = "from_dtype"
    monotonic_cst: ArrayLike | Mapping | None = None
    interaction_cst: str | Sequence[Iterable[int]] | None = None
    warm_start: bool = False
    early_stopping: bool | str = "auto"
    scoring: str | Callable[..., float] | None = "loss"
    validation_fraction: float | None = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-7
    verbose: int = 0
    random_state: Seed = None
    class_weight: ClassWeight = None
    max_time: float | None = None
    n_jobs: int | None = None

    _takes_nan = True
    _allowed = "all"
    _least_classes, _least_columns = 1, 2

    _fixed = "n_trees_per_iteration_", "is_categorical_"

    @all_or_nothing
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Matrix | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Early stopping uses `X_val` and `y_val` if they are given."""
        check_choice("loss", self.loss, "log_loss")
        rows, labels = self._training_rows(X, y, check_integer("max_bins", self.max_bins, 2))
        self.is_categorical_ = None if (sizes := self._sizes()) is None else sizes > 0
        targets = check_targets(self, labels, sample_weight, self.class_weight)
        earlier = self._kept(self.warm_start)
        validation = self._validation(X_val, y_val, sample_weight_val)
        if isinstance(self.early_stopping, str):
            check_choice("early_stopping", self.early_stopping, "auto")
        is_on = (
            len(rows) > _MANY_ROWS
            if self.early_stopping == "auto"
            else check_flag("early_stopping", self.early_stopping)
        )
        self.do_early_stopping_ = is_on or validation is not None
        model = self._backend(
            fit_boosting,
            targets.with_rows(rows, self._threads(), weighs_classes=True),
            n_categories=sizes,
            monotonic_cst=self._signs(self.monotonic_cst),
            early_stopping=self.do_early_stopping_,
            validation=validation,
            scorer=None if isinstance(self.scoring, str) and self.scoring == "loss" else self._rate,
            start=earlier and earlier._as_model(),
        )
        self._adopt(model)
        self._conclude(model.outcome, "Raise max_time.")
        return self

    def _validation(
        self, X: Matrix | None, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> tuple | None:
        if X is None and y is None and sample_weight is None:
            return None
        if X is None or y is None:
            given, missing = ("X_val", "y_val") if y is None else ("y_val", "X_val")
            raise ValueError(f"{given} is provided, but {missing} was not provided.")
        if self.early_stopping is False:
            raise ValueError("X_val and y_val are passed to fit, but early_stopping is False.")
        check_consistent_length(X, labels := column_or_1d(y))
        if not np.isin(labels, self.classes_).all():
            raise ValueError("y_val has labels that y lacks.")
        weights = row_weights(sample_weight, len(labels))
        return self._query_rows(X), np.searchsorted(self.classes_, labels), weights

    def _rate(self, model: BoostingModel, part: Part, scores: np.ndarray) -> float:
        """The scorer sees this estimator as the model so far, and finds its rows' scores ready."""
        self._adopt(model)
        self._derived_["_model"], self._derived_["watched"] = model, (part.rows, scores)
        extra = {"sample_weight": part.weights} if np.ptp(part.weights) else {}
        return check_scoring(self, self.scoring)(
            self, part.rows, self.classes_[part.labels], **extra
        )

    def _adopt(self, model: BoostingModel) -> None:
        self._trees_, self._baseline_ = list(map(tuple, model.trees)), model.baseline
        self._seed_, self.n_trees_per_iteration_ = model.seed, len(model.baseline)
        self.train_score_ = np.array(model.train_scores)
        self.validation_score_ = np.array(model.validation_scores)

    def get_metadata_routing(self) -> Any:
        """From scikit-learn 1.10 on, it asks for validation data unless told otherwise."""
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests

    @property
    def n_iter_(self) -> int:
        return len(self._trees_) // self.n_trees_per_iteration_

    def _as_model(self) -> BoostingModel:
        sizes = self._sizes()
        return BoostingModel(
            domain=self._domain,
            trees=[Tree(*tree) for tree in self._trees_],
            baseline=self._baseline_,
            n_categories=np.zeros(self.n_features_in_, int) if sizes is None else sizes,
            seed=self._seed_,
            train_scores=tuple(self.train_score_),
            validation_scores=tuple(self.validation_score_),
        )

    @derived
    def _model(self) -> BoostingModel:
        return self._as_model()

    def _scores(self, X: Matrix) -> np.ndarray:
        if (watched := self._derived_.get("watched")) and X is watched[0]:
            return watched[1].copy()
        rows = self._query_rows(X)
        return self._model.scores_of(rows, self._threads())

    def _staged_scores(self, X: Matrix) -> Iterator[np.ndarray]:
        yield from self._model.staged_scores_of(self._query_rows(X), self._threads())

    def _winners(self, scores: np.ndarray) -> np.ndarray:
        return self._label(
            self._class_logits(scores) if self._is_absent_.any() else self._decisions(scores)
        )

    @reading
    def decision_function(self, X: Matrix) -> np.ndarray:
        """The sums of the trees: shape (n, n_classes), or (n,) for two classes."""
        return self._decisions(self._scores(X))

    @reading
    def predict(self, X: Matrix) -> np.ndarray:
        return self._winners(self._scores(X))

    @reading
    def predict_proba(self, X: Matrix) -> np.ndarray:
        return softmax(self._class_logits(self._scores(X)), self._threads())

    @reading
    def staged_decision_function(self, X: Matrix) -> Iterator[np.ndarray]:
        """After each round, as are the other staged methods."""
        return map(self._decisions, self._staged_scores(X))

    @reading
    def staged_predict(self, X: Matrix) -> Iterator[np.ndarray]:
        return map(self._winners, self._staged_scores(X))

    @reading
    def staged_predict_proba(self, X: Matrix) -> Iterator[np.ndarray]:
        return (
            softmax(self._class_logits(scores), self._threads())
            for scores in self._staged_scores(X)
        )
