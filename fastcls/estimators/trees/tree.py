"""A classification tree."""

import math
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from fastcls.estimators.common.base import ProbabilityClassifier
from fastcls.estimators.common.parameters import count_of, draw_seed
from fastcls.estimators.common.state import all_or_nothing, derived, reading, sealed
from fastcls.estimators.common.targets import check_targets
from fastcls.estimators.common.validation import check_queries, check_training, csr
from fastcls.kernels.data.checks import check_choice, check_integer, check_real
from fastcls.kernels.trees.bins import bin_rows
from fastcls.kernels.trees.classes import ClassGrower, Settings
from fastcls.kernels.trees.grower import Limits
from fastcls.kernels.trees.impurity import Entropy, Gini
from fastcls.kernels.trees.predictor import Predictor
from fastcls.kernels.trees.tree import Tree
from fastcls.runtime.parallel.loop import Loop


def size_limits(model: Any, min_split: int, ccp_alpha: float = 0.0) -> Limits:
    leaves = (
        0
        if model.max_leaf_nodes is None
        else check_integer("max_leaf_nodes", model.max_leaf_nodes, 2)
    )
    depth = 2**31 if model.max_depth is None else check_integer("max_depth", model.max_depth, 1)
    return Limits(min(leaves, 2**31), depth, min_split, ccp_alpha)


def trees_of(members: list[Any]) -> list[Tree]:
    if not members or not all(isinstance(member, DecisionTreeClassifier) for member in members):
        raise ValueError("estimators_ must hold fastcls trees.")
    return [member.tree_ for member in members]


def checked_predictor(ensemble: Any, trees: list[Tree]) -> Predictor:
    """The caller may have changed the members, and compiled code checks no bounds."""
    shape, size = (1, len(ensemble.classes_)), ensemble.n_features_in_
    if not all(tree.value.shape[1:] == shape and tree.feature.max() < size for tree in trees):
        raise ValueError("estimators_ must hold trees on the ensemble's features and classes.")
    return Predictor(trees)


class DecisionTreeClassifier(ProbabilityClassifier):
    """A CART tree. NaN is a missing value.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
    splitter : {"best", "random"}, default="best"
        "random" tries one random threshold for each feature.
    max_depth, max_leaf_nodes : int, optional
        With a limit on the leaves, the best splits are made first.
    min_samples_split, min_samples_leaf : int or float, default=2 and 1
        Counts of rows, or shares of them.
    min_weight_fraction_leaf, min_impurity_decrease : float, default=0.0
    max_features : int, float, "sqrt" or "log2", optional
        How many features each node draws; by default all.
    random_state : int or RandomState, optional
        It also breaks ties. If nothing else is random, None gives the same tree each time.
    class_weight : dict or "balanced", optional
    ccp_alpha : float, default=0.0
        The cost of a leaf, in cost-complexity pruning.
    monotonic_cst : None
        Not supported.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    tree_ : Tree
        The arrays of scikit-learn's `tree_`.
    feature_importances_, max_features_, n_outputs_, n_classes_, classes_, n_features_in_, \\
feature_names_in_
        As in scikit-learn.
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _count_features(self, size: int) -> int:
        if isinstance(self.max_features, str):
            check_choice("max_features", self.max_features, "sqrt", "log2")
            return max(1, int(math.sqrt(size) if self.max_features == "sqrt" else math.log2(size)))
        return (
            size
            if self.max_features is None
            else min(size, count_of("max_features", self.max_features, size))
        )

    def _settings(self, n_rows: int, n_features: int) -> Settings:
        check_choice("criterion", self.criterion, "gini", "entropy", "log_loss")
        check_choice("splitter", self.splitter, "best", "random")
        check_choice("monotonic_cst", self.monotonic_cst, None)
        if not 0 <= check_real("min_weight_fraction_leaf", self.min_weight_fraction_leaf) <= 0.5:
            raise ValueError("min_weight_fraction_leaf must lie between 0 and 0.5.")
        if isinstance(self.min_samples_split, Integral):
            check_integer("min_samples_split", self.min_samples_split, 2)
        leaf = min(n_rows, count_of("min_samples_leaf", self.min_samples_leaf, n_rows, math.ceil))
        split = max(
            2 * leaf, count_of("min_samples_split", self.min_samples_split, n_rows, math.ceil)
        )
        return Settings(
            size_limits(self, split, check_real("ccp_alpha", self.ccp_alpha, 0)),
            (Gini if self.criterion == "gini" else Entropy)(
                leaf, float(self.min_weight_fraction_leaf)
            ),
            self.splitter == "random",
            check_real("min_impurity_decrease", self.min_impurity_decrease, 0),
            self._count_features(n_features),
        )

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """A row of integer weight counts as that many repeats, except in the limits on rows."""
        rows, y = check_training(self, X, y, allow_nan=True)
        targets = check_targets(self, y, sample_weight, self.class_weight)
        settings = self._settings(*rows.shape)
        is_fixed = (
            self.random_state is None
            and not settings.is_random
            and settings.max_features == rows.shape[1]
        )
        weights = targets.weighted
        seeds = np.array([0 if is_fixed else draw_seed(self.random_state)])
        with Loop(self._threads()) as loop:
            bins = bin_rows(rows, weights, loop.threads)
            grower = ClassGrower(
                rows, bins, targets.labels, len(self.classes_), settings, 1, loop.threads
            )
            self._tree_ = tuple(grower.grow(weights[None], seeds)[0])
        return self

    def _grown(self, tree: Tree, classes: np.ndarray, n_features: int, seed: int) -> Self:
        """A fitted copy, for an ensemble that grew the tree itself."""
        fitted = {
            "classes_": sealed(classes),
            "n_features_in_": n_features,
            "_tree_": sealed(tuple(tree)),
        }
        records = {"_fitted_names_": tuple(fitted), "_replaced_": {}, "_derived_": {}}
        return self._holding(self._without_fit() | {"random_state": int(seed)} | fitted | records)

    @property
    def tree_(self) -> Tree:
        return Tree(*self._tree_)

    @property
    def max_features_(self) -> int:
        return self._count_features(self.n_features_in_)

    @property
    def n_outputs_(self) -> int:
        return self.tree_.value.shape[1]

    @property
    @reading
    def feature_importances_(self) -> np.ndarray:
        return self.tree_.importances(self.n_features_in_)

    @derived
    def _predictor(self) -> Predictor:
        return Predictor([self.tree_])

    @derived
    def _answers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's probabilities and label."""
        values = np.ascontiguousarray(self.tree_.value[:, 0])
        return values, self._label(values)

    @reading
    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Each row's leaf."""
        rows = check_queries(self, X, check_values=False, allow_nan=True)
        return self._predictor.leaves(rows, self._threads())[:, 0]

    @reading
    def predict_proba(self, X: Any, check_input: bool = True) -> np.ndarray:
        leaves = self.apply(X)
        return self._answers[0].take(leaves, axis=0)

    @reading
    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        leaves = self.apply(X)
        return self._answers[1].take(leaves)

    @reading
    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse (rows, nodes) matrix of ones, for the nodes that each row passes."""
        leaves = self.apply(X)
        columns, starts = self.tree_.paths(leaves)
        return csr(
            (np.ones(len(columns), np.intp), columns, starts), (len(leaves), self.tree_.node_count)
        )

    @reading
    def get_depth(self) -> int:
        return self.tree_.max_depth

    @reading
    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """`ccp_alphas` at which the tree shrinks, and its `impurities` from each on."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        ccp_alphas, impurities = whole.tree_.pruning_path()
        return Bunch(ccp_alphas=ccp_alphas, impurities=impurities)

    @reading
    def export_text(
        self,
        *,
        feature_names: Any = None,
        class_names: Any = None,
        max_depth: int | None = 10,
        decimals: int | None = None,
    ) -> str:
        """The rules, a line for each branch and leaf. By default thresholds have 6 significant
        digits, and "or missing" marks where NaN goes if that is not to the larger side."""
        names = getattr(self, "feature_names_in_", None) if feature_names is None else feature_names
        names = _names(
            "feature_names",
            [f"feature_{j}" for j in range(self.n_features_in_)] if names is None else names,
            self.n_features_in_,
        )
        labels = _names(
            "class_names", self.classes_ if class_names is None else class_names, len(self.classes_)
        )
        tree, lines = self.tree_, []
        todo: list[tuple[int, int, str]] = [(0, 0, "")]
        while todo:
            node, depth, branch = todo.pop()
            lines += ["|   " * (depth - 1) + f"|--- {branch}"] * bool(depth)
            (left, right), indent = tree.links[node, :2], "|   " * depth + "|--- "
            if left < 0:
                lines.append(f"{indent}class: {labels[tree.value[node].argmax()]}")
            elif max_depth is not None and depth > max_depth:
                lines.append(f"{indent}truncated branch")
            else:
                limit = format(tree.threshold[node], ".6g" if decimals is None else f".{decimals}f")
                goes_left = bool(tree.missing_go_to_left[node])
                is_learned = (
                    goes_left != (tree.n_node_samples[left] > tree.n_node_samples[right])
                    or limit == "inf"
                )
                for child, sign in (right, "> "), (left, "<="):
                    missing = " or missing" if is_learned and goes_left == (child == left) else ""
                    todo.append(
                        (child, depth + 1, f"{names[tree.feature[node]]} {sign} {limit}{missing}")
                    )
        return "\n".join(lines) + "\n"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _names(what: str, names: Any, count: int) -> list[str]:
    """A name with a control character is quoted, so that it cannot pose as a rule."""
    if len(names) != count:
        raise ValueError(f"{what} must have {count} entries, got {len(names)}.")
    return [text if text.isprintable() else repr(text) for text in map(str, names)]
