"""Random forests (Breiman, 2001) and extremely randomised trees (Geurts and others, 2006)."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import scipy.sparse
import sklearn.ensemble
from numpy.typing import ArrayLike

from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, reading
from fastcls.estimators.common.targets import ClassWeight, Parts, training_set
from fastcls.estimators.common.validation import csr
from fastcls.estimators.trees.base import TreeClassifier
from fastcls.estimators.trees.ensemble import Ensemble
from fastcls.estimators.trees.tree import DecisionTreeClassifier, ExtraTreeClassifier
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
class Forest(Ensemble, TreeClassifier):
    """A subclass may name another class of `_member`."""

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
    categorical_features: ArrayLike | None = None

    _member = DecisionTreeClassifier

    def _is_each_balanced(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"

    @property
    def estimator(self) -> DecisionTreeClassifier:
        """An unfitted member."""
        parameters = {name: getattr(self, name) for name in _TREE_PARAMETERS}
        return self._member(
            class_weight="balanced" if self._is_each_balanced() else None, **parameters
        )

    @all_or_nothing
    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """X is binned once and never copied: a bootstrap sample is a count for each row."""
        if self.max_samples is not None and not self.bootstrap:
            raise ValueError("max_samples cannot be set if bootstrap=False.")
        class_weight = None if self._is_each_balanced() else self.class_weight
        if isinstance(X, Parts):
            if self.oob_score or self.categorical_features is not None:
                raise ValueError("On Dask a forest has no oob_score or categorical_features.")
            data = training_set(self, X, y, sample_weight, class_weight)
        else:
            rows, targets = self._check_training(X, y, sample_weight, class_weight)
            data = targets.with_rows(rows, self._threads(), weighs_classes=True)
        numbers = list(map(np.arange, self._class_counts()))
        self.estimator_, self.n_outputs_ = self.estimator, len(numbers)
        classes = numbers if len(numbers) > 1 else numbers[0]
        self._keep_members()
        model = self._grow(data, classes, **self._constraints())
        for tree, seed in zip(model.trees, model.seeds, strict=True):
            self.estimators_.append(
                self.estimator_._grown(tree, classes, data.n_features, seed, self._sizes())
            )
        if self.oob_score:
            trees, threads = self._trees(), data.threads.quiet()

            def vote(member: int, picks: np.ndarray) -> np.ndarray:
                tree = TreeModel(self._domain, [trees[member]])
                own = rows[picks]
                return tree.scores_of(frozen(own) if type(own) is np.ndarray else own, threads)

            self._score_out_of_bag(targets, vote)
        return self

    @property
    @reading
    def feature_importances_(self) -> np.ndarray:
        totals = np.sum([member.feature_importances_ for member in self.estimators_], axis=0)
        return totals / (totals.sum() or 1)

    @reading
    def predict_proba(self, X: Matrix) -> Any:
        """The mean of the trees' probabilities; with several outputs, a list of them."""
        return self._by_output(self._model.probabilities_of(self._query_rows(X), self._threads()))

    @reading
    def apply(self, X: Matrix) -> np.ndarray:
        """Each row's leaf in each tree."""
        rows = self._query_rows(X)
        return self._model.predictor.leaves(rows, self._threads())

    @reading
    def decision_path(self, X: Matrix) -> tuple[Any, np.ndarray]:
        """The trees' `decision_path` side by side, and the column where each starts."""
        rows = self._query_rows(X)
        paths = [member.decision_path(rows) for member in self.estimators_]
        return csr(scipy.sparse.hstack(paths)), np.cumsum([0, *(path.shape[1] for path in paths)])


@with_parameters
class RandomForestClassifier(Forest):
    """The mean of trees on bootstrap samples, whose nodes each see a few random features.

    X may be sparse, NaN is a missing value, and y may have several columns.

    Parameters
    ----------
    n_estimators : int, default=100
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf, \\
max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst, categorical_features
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


@with_parameters
class ExtraTreesClassifier(Forest):
    """The mean of trees whose nodes try one random threshold on each of a few random features.

    Its parameters and attributes are those of `RandomForestClassifier`, but `bootstrap` is False
    by default: each tree sees all rows.
    """

    _: KW_ONLY
    bootstrap: bool = False

    _member = ExtraTreeClassifier


# Tools that explain forests ask `isinstance`.
sklearn.ensemble.RandomForestClassifier.register(RandomForestClassifier)
sklearn.ensemble.ExtraTreesClassifier.register(ExtraTreesClassifier)
