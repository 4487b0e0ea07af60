"""Random forests (Breiman, 2001)."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, reading
from fastcls.estimators.common.targets import ClassWeight, Parts, check_targets, training_set
from fastcls.estimators.common.validation import check_queries, check_training, csr
from fastcls.estimators.trees.ensemble import Ensemble
from fastcls.estimators.trees.tree import DecisionTreeClassifier
from fastcls.kernels import TreeModel
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.runtime import frozen

_TREE_PARAMETERS = (
    "criterion",
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
    "monotonic_cst",
    "n_jobs",
)


@with_parameters
class RandomForestClassifier(Ensemble):
    """The mean of trees on bootstrap samples, whose nodes each see a few random features.

    Parameters
    ----------
    n_estimators : int, default=100
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, \\
max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst
        As in `DecisionTreeClassifier`.
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
    bootstrap : bool, default=True
        Draw each tree's rows with replacement, with probabilities that follow their weights.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by accuracy, or by f(y, predictions).
    n_jobs : int, optional
        The number of threads; by default all cores.
    random_state : int or RandomState, optional
    verbose : bool, default=False
        Show a progress bar.
    warm_start : bool, default=False
        Keep the trees so far, and add more.
    class_weight : dict, "balanced" or "balanced_subsample", optional
    max_samples : int or float, optional
        The number of draws, or their share of the total weight; by default the number of rows.

    Attributes
    ----------
    estimator_, estimators_, estimators_samples_, feature_importances_, oob_score_, \\
oob_decision_function_, n_outputs_, n_classes_, classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    n_estimators: int = 100
    _: KW_ONLY
    criterion: str = "gini"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = "sqrt"
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: bool | Callable[..., float] = False
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0
    warm_start: bool = False
    class_weight: ClassWeight = None
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: ArrayLike | Mapping | None = None

    _takes_nan = True

    def _is_each_balanced(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"

    def _template(self) -> DecisionTreeClassifier:
        parameters = {name: getattr(self, name) for name in _TREE_PARAMETERS}
        return DecisionTreeClassifier(
            class_weight="balanced" if self._is_each_balanced() else None, **parameters
        )

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """X is binned once and never copied: a bootstrap sample is a count for each row."""
        if self.max_samples is not None and not self.bootstrap:
            raise ValueError("max_samples cannot be set if bootstrap=False.")
        class_weight = None if self._is_each_balanced() else self.class_weight
        if isinstance(X, Parts):
            if self.oob_score:
                raise ValueError("On Dask a forest has no oob_score.")
            data = training_set(self, X, y, sample_weight, class_weight)
        else:
            rows, labels = check_training(self, X, y, allow_nan=True)
            targets = check_targets(self, labels, sample_weight, class_weight)
            data = targets.with_rows(rows, self._threads(), weighs_classes=True)
        self.estimator_, self.n_outputs_, classes = self._template(), 1, np.arange(data.n_classes)
        self._keep_members()
        model = self._grow(data, classes)
        for tree, seed in zip(model.trees, model.seeds, strict=True):
            self.estimators_.append(self.estimator_._grown(tree, classes, data.n_features, seed))
        if self.oob_score:
            trees, threads = self._trees(), data.threads.quiet()

            def vote(member: int, picks: np.ndarray) -> np.ndarray:
                tree = TreeModel(self._domain, [trees[member]])
                return tree.scores_of(frozen(rows.take(picks, axis=0)), threads)

            self._score_out_of_bag(targets, vote)
        return self

    @property
    @reading
    def feature_importances_(self) -> np.ndarray:
        totals = np.sum([member.feature_importances_ for member in self.estimators_], axis=0)
        return totals / (totals.sum() or 1)

    @reading
    def apply(self, X: Matrix) -> np.ndarray:
        """Each row's leaf in each tree."""
        rows = check_queries(self, X, check_values=False, allow_nan=True)
        return self._model.predictor.leaves(rows, self._threads())

    @reading
    def decision_path(self, X: Matrix) -> tuple[Any, np.ndarray]:
        """The trees' `decision_path` side by side, and the column where each starts."""
        rows = check_queries(self, X, allow_nan=True)
        paths = [member.decision_path(rows) for member in self.estimators_]
        return csr(scipy.sparse.hstack(paths)), np.cumsum([0, *(path.shape[1] for path in paths)])
