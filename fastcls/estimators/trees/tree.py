"""A classification tree."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import sklearn.tree
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Bunch

from fastcls.estimators.common.base import Classifier
from fastcls.estimators.common.parameters import with_parameters
from fastcls.estimators.common.state import all_or_nothing, derived, reading
from fastcls.estimators.common.targets import ClassWeight
from fastcls.estimators.common.validation import csr
from fastcls.estimators.trees.base import TreeClassifier
from fastcls.estimators.trees.sklearn_tree import ReadOnlyTree, as_sklearn_tree
from fastcls.kernels import TreeModel, fit_tree
from fastcls.kernels.data.types import Matrix, Seed
from fastcls.kernels.trees.options import count_features, tree_options
from fastcls.kernels.trees.predictor import TreePredictor
from fastcls.kernels.trees.tree import Tree


def trees_of(members: list[BaseEstimator]) -> list[Tree]:
    if not members or not all(isinstance(member, DecisionTreeClassifier) for member in members):
        raise ValueError("estimators_ must hold fastcls trees.")
    return [member._tables for member in members]


def checked_model(ensemble: Classifier, trees: list[Tree]) -> TreeModel:
    """The caller may have changed the members, and compiled code checks no bounds."""
    shape, size = (1, len(ensemble._is_absent_)), ensemble.n_features_in_
    if not all(tree.value.shape[1:] == shape and tree.feature.max() < size for tree in trees):
        raise ValueError("estimators_ must hold trees on the ensemble's features and classes.")
    return TreeModel(ensemble._domain, trees)


@with_parameters
class DecisionTreeClassifier(TreeClassifier):
    """A CART tree. X may be sparse, NaN is a missing value, and y may have several columns.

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
        With several outputs, a list of dicts.
    ccp_alpha : float, default=0.0
        The cost of a leaf, in cost-complexity pruning.
    monotonic_cst : sequence or dict of -1, 0 and 1, optional
        For two classes: whether the second one's probability may only fall or rise with a feature.
    categorical_features : "from_dtype", mask, positions or names, optional
        Features of up to 255 unordered values, which a node parts into two sets.
    n_jobs : int, optional
        The number of threads; by default all cores.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    tree_ : scikit-learn's Tree
        A read-only copy.
    is_categorical_, feature_importances_, max_features_, n_outputs_, n_classes_, classes_, \\
n_features_in_, feature_names_in_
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
    categorical_features: ArrayLike | None = None
    n_jobs: int | None = None
    verbose: bool = False

    def _options(self) -> dict[str, Any]:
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
        rows, targets = self._check_training(X, y, sample_weight, self.class_weight)
        data = targets.with_rows(rows, self._threads(), weighs_classes=True)
        model = self._backend(fit_tree, data, **self._options(), **self._constraints())
        self._tree_ = tuple(model.trees[0])
        return self

    def _grown(
        self,
        tree: Tree,
        classes: np.ndarray | list,
        n_features: int,
        seed: int,
        sizes: np.ndarray | None = None,
    ) -> Self:
        """A fitted copy, for an ensemble that grew the tree, and numbered any categories."""
        fitted = {"classes_": classes, "n_features_in_": n_features, "_tree_": tuple(tree)}
        if sizes is not None:
            fitted["_categories_"] = [np.arange(size) if size else None for size in sizes]
        return self._fitted_copy(fitted, random_state=int(seed))

    @property
    def _tables(self) -> Tree:
        return Tree(*self._tree_)

    @derived
    def _sklearn_tree(self) -> Any:
        counts = self._class_counts()
        return as_sklearn_tree(
            self._tables, self.n_features_in_, counts, self._sizes(), ReadOnlyTree
        )

    @property
    @reading
    def tree_(self) -> Any:
        return self._sklearn_tree

    @property
    def max_features_(self) -> int:
        return count_features(self.max_features, self.n_features_in_)

    @property
    def n_outputs_(self) -> int:
        return len(self._class_counts())

    @property
    @reading
    def feature_importances_(self) -> np.ndarray:
        return self._tables.importances(self.n_features_in_)

    @derived
    def _predictor(self) -> TreePredictor:
        return TreePredictor([self._tables])

    @derived
    def _answers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's probabilities and label."""
        values = np.ascontiguousarray(self._tables.value[:, 0])
        return values, self._label(self._by_output(values))

    @reading
    def apply(self, X: Matrix, check_input: bool = True) -> np.ndarray:
        """Each row's leaf."""
        rows = self._query_rows(X)
        return self._predictor.leaves(rows, self._threads())[:, 0]

    @reading
    def predict_proba(self, X: Matrix, check_input: bool = True) -> np.ndarray:
        leaves = self.apply(X)
        return self._by_output(self._answers[0].take(leaves, axis=0))

    @reading
    def predict(self, X: Matrix, check_input: bool = True) -> np.ndarray:
        leaves = self.apply(X)
        return self._answers[1].take(leaves, axis=0)

    @reading
    def decision_path(self, X: Matrix, check_input: bool = True) -> Any:
        """A sparse (rows, nodes) matrix of ones, for the nodes that each row passes."""
        leaves = self.apply(X)
        columns, starts = self._tables.paths(leaves)
        return csr(
            (np.ones(len(columns), np.intp), columns, starts),
            (len(leaves), self._tables.node_count),
        )

    @reading
    def get_depth(self) -> int:
        return self._tables.max_depth

    @reading
    def get_n_leaves(self) -> int:
        return self._tables.n_leaves

    def cost_complexity_pruning_path(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """`ccp_alphas` at which the tree shrinks, and its `impurities` from each on."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        ccp_alphas, impurities = whole._tables.pruning_path()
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
        tree, lines, labels = self._tables, [], list(map(str, self._answers[1]))
        if class_names is not None or self.n_outputs_ == 1:
            given = self.classes_ if class_names is None else class_names
            known = _names("class_names", given, len(self.classes_))
            labels = [known[winner] for winner in self._answers[0].argmax(axis=1)]
        todo: list[tuple[int, int, str]] = [(0, 0, "")]
        while todo:
            node, depth, branch = todo.pop()
            if depth:
                lines.append("|   " * (depth - 1) + f"|--- {branch}")
            (left, right), indent = tree.links[node, :2], "|   " * depth + "|--- "
            if left < 0:
                lines.append(f"{indent}class: {labels[node]}")
            elif max_depth is not None and depth > max_depth:
                lines.append(f"{indent}truncated branch")
            else:
                limit = format(tree.threshold[node], ".6g" if decimals is None else f".{decimals}f")
                goes_left = bool(tree.missing_go_to_left[node])
                is_learned = (
                    goes_left != (tree.n_node_samples[left] > tree.n_node_samples[right])
                    or limit == "inf"
                )
                tests = f">  {limit}", f"<= {limit}"
                if limit == "nan":
                    tests = self._category_tests(node)
                for child, test in zip((right, left), tests, strict=True):
                    missing = " or missing" if is_learned and goes_left == (child == left) else ""
                    todo.append((child, depth + 1, f"{names[tree.feature[node]]} {test}{missing}"))
        return "\n".join(lines) + "\n"

    def _category_tests(self, node: int) -> tuple[str, str]:
        """For the right side and the left."""
        tree = self._tables
        known = self._categories_[tree.feature[node]]
        goes_left = np.unpackbits(tree.categories[node].view(np.uint8), bitorder="little")
        left = [
            value for value, bit in zip(np.asarray(known).tolist(), goes_left, strict=False) if bit
        ]
        return f"not in {left}", f"in {left}"


@with_parameters
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A tree that tries one random threshold on each of a few random features.

    It is the member of `ExtraTreesClassifier`. Its parameters and attributes are those of
    `DecisionTreeClassifier`, with the defaults `splitter="random"` and `max_features="sqrt"`.
    """

    _: KW_ONLY
    splitter: str = "random"
    max_features: float | str | None = "sqrt"


# Tools that draw or explain trees ask `isinstance`.
sklearn.tree.DecisionTreeClassifier.register(DecisionTreeClassifier)
sklearn.tree.ExtraTreeClassifier.register(ExtraTreeClassifier)


def is_plain_tree(estimator: object) -> bool:
    """Whether an ensemble may grow such trees itself: a subclass might fit in its own way."""
    is_ours = type(estimator).__module__.partition(".")[0] == "fastcls"
    is_tree = is_ours and isinstance(estimator, DecisionTreeClassifier)
    return is_tree and estimator.categorical_features is None  # type: ignore[attr-defined]


def _names(what: str, names: Any, count: int) -> list[str]:
    """A name with a control character is quoted, so that it cannot pose as a rule."""
    if len(names) != count:
        raise ValueError(f"{what} must have {count} entries, got {len(names)}.")
    return [text if text.isprintable() else repr(text) for text in map(str, names)]
