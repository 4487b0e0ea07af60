"""Gradient boosting on histograms."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from fastcls.estimators.common.base import Classifier, Iterative
from fastcls.estimators.common.parameters import draw_seed
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.common.validation import check_labels, check_queries, check_training
from fastcls.estimators.trees import categories
from fastcls.estimators.trees.constraints import constraints_of
from fastcls.estimators.trees.early_stopping import Rows, Watch
from fastcls.estimators.trees.tree import size_limits
from fastcls.kernels.data.checks import check_choice, check_integer, check_real, refuse_infinity
from fastcls.kernels.stats.softmax import softmax
from fastcls.kernels.trees.bins import MISSING, bin_rows
from fastcls.kernels.trees.boosting import Booster, Settings, baseline
from fastcls.kernels.trees.predictor import Predictor
from fastcls.kernels.trees.tree import Tree
from fastcls.runtime.memory import frozen, require_memory
from fastcls.runtime.parallel.loop import Loop


class HistGradientBoostingClassifier(Classifier, Iterative):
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

    _seed_: int
    _baseline_: np.ndarray
    _trees_: list[tuple[Any, ...]]
    _categories_: list[np.ndarray | None]
    is_categorical_: np.ndarray | None

    _fixed = "n_trees_per_iteration_", "is_categorical_"

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: Any = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.class_weight = class_weight
        self.max_time = max_time
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        check_choice("loss", self.loss, "log_loss")
        if isinstance(self.categorical_features, str):
            check_choice("categorical_features", self.categorical_features, "from_dtype")
        if check_integer("max_bins", self.max_bins, 2) > MISSING:
            raise ValueError(f"max_bins must be at most {MISSING}, got {self.max_bins}.")
        leaf = min(2**31, check_integer("min_samples_leaf", self.min_samples_leaf, 1))
        l2 = check_real("l2_regularization", self.l2_regularization, 0)
        rate = check_real("learning_rate", self.learning_rate, 0, strict=True)
        return Settings(size_limits(self, 2 * leaf), leaf, l2, rate)

    def _check_training(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Finds the categories, unless a warm start keeps them."""
        earlier, mask = self._derived_["earlier"], np.zeros(0, bool)
        if hasattr(X, "columns") or not isinstance(self.categorical_features, str | None):
            names, size = getattr(X, "columns", None), np.shape(X)[-1]
            mask = categories.find_categorical(self.categorical_features, X, names, size)
        self.is_categorical_ = mask if mask.any() else None
        if not mask.any():
            rows, y = check_training(self, X, y, allow_nan=True)
            self._categories_ = [None] * rows.shape[1]
        else:
            validate_data(self, X, y, skip_check_array=True)
            check_consistent_length(X, y := check_labels(column_or_1d(y, warn=True)))
            columns = categories.columns_of(X)
            self._categories_ = [
                categories.categories_of(column, self.max_bins, j) if mask[j] else None
                for j, column in enumerate(columns)
            ]
        if self.warm_start and "_categories_" in vars(earlier):
            if [known is None for known in earlier._categories_] != [
                known is None for known in self._categories_
            ]:
                raise ValueError(
                    "warm_start needs the same features as before, categorical ones included."
                )
            self._categories_ = earlier._categories_
        return self._check_queries(X) if mask.any() else rows, y

    def _check_queries(self, X: Any) -> np.ndarray:
        if vars(self).get("is_categorical_") is None:
            return check_queries(self, X, check_values=False, allow_nan=True)
        columns = categories.columns_of(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        refuse_infinity(rows := categories.encode(columns, self._categories_))
        return frozen(rows)

    def _boost(self, booster: Booster, watch: Watch, loop: Loop) -> bool:
        """Add rounds, and say whether time allowed all that were due."""
        watch.start(booster.scores)
        while self.n_iter_ < self.max_iter:
            trees = booster.add_round(self._seed_ + (self.n_iter_ << 31))
            self._trees_ += map(tuple, trees)
            if watch.has_stalled(trees, booster.scores):
                break
            if loop.is_overdue:
                return self.n_iter_ == self.max_iter
            loop.report(self.n_iter_ / self.max_iter)
        return True

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Early stopping uses `X_val` and `y_val` if they are given."""
        settings, loop = self._settings(), self._loop()
        rows, y = self._check_training(X, y)
        targets = check_targets(self, y, sample_weight, self.class_weight)
        labels, weights, threads = (
            targets.labels.astype(np.int64),
            targets.weighted,
            loop.threads.quiet(),
        )
        earlier = self._kept(self.warm_start)
        self._seed_ = earlier._seed_ if earlier else draw_seed(self.random_state)
        watch = Watch(self, Rows(rows, labels, weights), (X_val, y_val, sample_weight_val), earlier)
        totals = np.bincount(labels, weights, len(self.classes_))
        self._baseline_ = earlier._baseline_ if earlier else baseline(totals)
        self._trees_ = list(earlier._trees_) if earlier else []
        self.n_trees_per_iteration_, self.do_early_stopping_ = len(self._baseline_), watch.is_on
        if check_integer("max_iter", self.max_iter, 1) < self.n_iter_:
            raise ValueError(f"max_iter must be at least the {self.n_iter_} that warm_start keeps.")
        require_memory(
            32 * len(rows) * len(self._baseline_), f"Boosting {len(self.classes_):,} classes"
        )
        sizes = np.array([0 if own is None else max(1, len(own)) for own in self._categories_])
        constraints = constraints_of(self, sizes > 0)
        with loop:
            bins = bin_rows(rows, weights, threads, int(self.max_bins), sizes)
            scores = np.ascontiguousarray(self._scores_of(rows).T)
            booster = Booster(rows, bins, labels, weights, scores, settings, constraints, threads)
            is_whole = self._boost(booster, watch, loop)
        self.train_score_ = np.array(watch.train_scores)
        self.validation_score_ = np.array(watch.validation_scores)
        self._conclude(is_whole, loop, "Raise max_time.")
        return self

    @property
    def n_iter_(self) -> int:
        return len(self._trees_) // self.n_trees_per_iteration_

    @derived
    def _predictor(self) -> Predictor:
        return Predictor([Tree(*tree) for tree in self._trees_])

    def _scores_of(self, rows: np.ndarray) -> np.ndarray:
        if not self._trees_:
            return np.tile(self._baseline_, (len(rows), 1))
        return self._predictor.sums(rows, self._baseline_, self._threads())

    def _scores(self, X: Any) -> np.ndarray:
        if (watched := self._derived_.get("watched")) is not None:  # a scorer is calling, in `fit`
            if X is watched[0]:
                return watched[1].copy()
            self._derived_.pop("_predictor", None)
        return self._scores_of(self._check_queries(X))

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        rows, size, threads = self._check_queries(X), self.n_trees_per_iteration_, self._threads()
        scores = np.tile(self._baseline_, (len(rows), 1))
        for at in range(0, len(self._trees_), size):
            yield (
                Predictor([Tree(*tree) for tree in self._trees_[at : at + size]])
                .add_to(scores, rows, threads)
                .copy()
            )

    def _winners(self, scores: np.ndarray) -> np.ndarray:
        return self._label(
            self._class_logits(scores) if self._is_absent_.any() else self._decisions(scores)
        )

    @reading
    def decision_function(self, X: Any) -> np.ndarray:
        """The sums of the trees: shape (n, n_classes), or (n,) for two classes."""
        return self._decisions(self._scores(X))

    @reading
    def predict(self, X: Any) -> np.ndarray:
        return self._winners(self._scores(X))

    @reading
    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self._class_logits(self._scores(X)), self._threads())

    @reading
    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """After each round, as are the other staged methods."""
        return map(self._decisions, self._staged_scores(X))

    @reading
    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        return map(self._winners, self._staged_scores(X))

    @reading
    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        return (
            softmax(self._class_logits(scores), self._threads())
            for scores in self._staged_scores(X)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
