"""A classification tree."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Bunch

from fastcls.estimators.common.base import Classifier, ProbabilityClassifier
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import ClassWeight, training_set
from fastcls.estimators.common.validation import check_queries, csr
from fastcls.kernels import TreeModel, fit_tree
from fastcls.kernels.data.parameters import check_choice
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.trees.options import count_features, tree_options
from fastcls.kernels.trees.predictor import TreePredictor
from fastcls.kernels.trees.tree import Tree


def trees_of(members: list[BaseEstimator]) -> list[Tree]:
    if not members or not all(isinstance(member, DecisionTreeClassifier) for member in members):
        raise ValueError("estimators_ must hold fastcls trees.")
    return [member.tree_ for member in members]


def checked_model(ensemble: Classifier, trees: list[Tree]) -> TreeModel:
    """The caller may have changed the members, and compiled code checks no bounds."""
    shape, size = (1, len(ensemble.classes_)), ensemble.n_features_in_
    if not all(tree.value.shape[1:] == shape and tree.feature.max() < size for tree in trees):
        raise ValueError("estimators_ must hold trees on the ensemble's features and classes.")
    return TreeModel(ensemble._domain, trees)


@with_parameters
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

    _: KW_ONLY
    criterion: str = "gini"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    random_state: Seed = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    class_weight: ClassWeight = None
    ccp_alpha: float = 0.0
    monotonic_cst: ArrayLike | Mapping | None = None
    n_jobs: int | None = None
    verbose: bool = False

    _takes_nan = True

    def _options(self) -> dict[str, Any]:
        check_choice("monotonic_cst", self.monotonic_cst, None)
        return self._parameters_for(tree_options)

    @all_or_nothing
    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """A row of integer weight counts as that many repeats, except in the limits on rows."""
        data = training_set(self, X, y, sample_weight, self.class_weight, allow_nan=True)
        self._tree_ = tuple(self._backend(fit_tree, data, **self._options()).trees[0])
        return self

    def _grown(self, tree: Tree, classes: np.ndarray, n_features: int, seed: int) -> Self:
        """A fitted copy, for an ensemble that grew the tree itself."""
        fitted = {"classes_": classes, "n_features_in_": n_features, "_tree_": tuple(tree)}
        return self._fitted_copy(fitted, random_state=int(seed))

    @property
    def tree_(self) -> Tree:
        return Tree(*self._tree_)

    @property
    def max_features_(self) -> int:
        return count_features(self.max_features, self.n_features_in_)

    @property
    def n_outputs_(self) -> int:
        return self.tree_.value.shape[1]

    @property
    @reading
    def feature_importances_(self) -> np.ndarray:
        return self.tree_.importances(self.n_features_in_)

    @derived
    def _predictor(self) -> TreePredictor:
        return TreePredictor([self.tree_])

    @derived
    def _answers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's probabilities and label."""
        values = np.ascontiguousarray(self.tree_.value[:, 0])
        return values, self._label(values)

    @reading
    def apply(self, X: Matrix, check_input: bool = True) -> np.ndarray:
        """Each row's leaf."""
        rows = check_queries(self, X, check_values=False, allow_nan=True)
        return self._predictor.leaves(rows, self._threads())[:, 0]

    @reading
    def predict_proba(self, X: Matrix, check_input: bool = True) -> np.ndarray:
        leaves = self.apply(X)
        return self._answers[0].take(leaves, axis=0)

    @reading
    def predict(self, X: Matrix, check_input: bool = True) -> np.ndarray:
        leaves = self.apply(X)
        return self._answers[1].take(leaves)

    @reading
    def decision_path(self, X: Matrix, check_input: bool = True) -> Any:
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

    def cost_complexity_pruning_path(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """`ccp_alphas` at which the tree shrinks, and its `impurities` from each on."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        ccp_alphas, impurities = whole.tree_.pruning_path()
        return Bunch(ccp_alphas=ccp_alphas, impurities=impurities)

    @reading
    def export_text(
        self,
        *,
        feature_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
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
            if depth:
                lines.append("|   " * (depth - 1) + f"|--- {branch}")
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


def _names(what: str, names: Any, count: int) -> list[str]:
    """A name with a control character is quoted, so that it cannot pose as a rule."""
    if len(names) != count:
        raise ValueError(f"{what} must have {count} entries, got {len(names)}.")
    return [text if text.isprintable() else repr(text) for text in map(str, names)]
