"""Our trees as scikit-learn's `Tree`, the type that plots, SHAP and ONNX expect of a `tree_`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.tree import _tree

from fastcls.estimators.common.state import sealed
from fastcls.kernels.trees.tree import VALUES, Tree

HAS_CATEGORIES = "left_cat_bitset" in _tree.NODE_DTYPE.names  # from scikit-learn 1.10 on
_SAME_FIELDS = "feature", "threshold", "impurity", "missing_go_to_left"
_SAME_FIELDS += "n_node_samples", "weighted_n_node_samples"  # type: ignore[assignment]
_LEAF, _BY_VALUE, _BY_CATEGORY = -1, 0, 1


class ReadOnlyTree(_tree.Tree):
    """Predictions do not come from this copy, so it must not seem to take an edit."""

    def __getattribute__(self, name: str) -> Any:
        return sealed(super().__getattribute__(name))


def as_sklearn_tree(
    tree: Tree,
    n_features: int,
    class_counts: Sequence[int],
    n_categories: np.ndarray | None,
    kind: type = _tree.Tree,
) -> Any:
    """`class_counts` has an entry for each output, and `n_categories` for each feature."""
    nodes = np.zeros(tree.node_count, _tree.NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = tree.children_left, tree.children_right
    for name in _SAME_FIELDS:
        nodes[name] = getattr(tree, name)
    values, first = np.zeros((len(nodes), len(class_counts), max(class_counts))), VALUES
    for output, count in enumerate(class_counts):
        values[:, output, :count] = tree.numbers[:, first : (first := first + count)]
    arguments = [n_features, np.array(class_counts, np.intp), len(class_counts)]
    is_by_category = np.isnan(tree.threshold)
    if HAS_CATEGORIES:
        nodes["split_kind"] = np.where(tree.children_left < 0, _LEAF, _BY_VALUE)
        if is_by_category.any():
            nodes["split_kind"][is_by_category] = _BY_CATEGORY
            nodes["threshold"][is_by_category] = -np.inf
            nodes["left_cat_bitset"][is_by_category] = tree.categories[is_by_category].view("u4")
        sizes = np.zeros(n_features, np.intp) if n_categories is None else n_categories
        arguments.append(np.where(sizes > 0, sizes, -1))
    elif is_by_category.any():
        raise ValueError("Only scikit-learn 1.10 and later can hold a tree that splits categories.")
    result = kind(*arguments)
    state = {"max_depth": tree.max_depth, "node_count": len(nodes), "nodes": nodes}
    result.__setstate__(state | {"values": values})
    return result
