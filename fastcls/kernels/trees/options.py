"""The parameters of a classification tree, checked."""

import math
from numbers import Integral

from fastcls.kernels.data.parameters import check_choice, check_integer, check_real, count_of
from fastcls.kernels.trees.classes import TreeOptions
from fastcls.kernels.trees.grower import size_limits
from fastcls.kernels.trees.impurity import Entropy, Gini


def count_features(max_features: float | str | None, size: int) -> int:
    if isinstance(max_features, str):
        check_choice("max_features", max_features, "sqrt", "log2")
        return max(1, int(math.sqrt(size) if max_features == "sqrt" else math.log2(size)))
    return size if max_features is None else min(size, count_of("max_features", max_features, size))


def tree_options(
    n_rows: int,
    n_features: int,
    *,
    criterion: str = "gini",
    splitter: str = "best",
    max_depth: int | None = None,
    max_leaf_nodes: int | None = None,
    min_samples_split: float = 2,
    min_samples_leaf: float = 1,
    min_weight_fraction_leaf: float = 0.0,
    min_impurity_decrease: float = 0.0,
    max_features: float | str | None = None,
    ccp_alpha: float = 0.0,
) -> TreeOptions:
    check_choice("criterion", criterion, "gini", "entropy", "log_loss")
    check_choice("splitter", splitter, "best", "random")
    if not 0 <= (share := check_real("min_weight_fraction_leaf", min_weight_fraction_leaf)) <= 0.5:
        raise ValueError("min_weight_fraction_leaf must lie between 0 and 0.5.")
    if isinstance(min_samples_split, Integral):
        check_integer("min_samples_split", min_samples_split, 2)
    leaf = min(n_rows, count_of("min_samples_leaf", min_samples_leaf, n_rows, math.ceil))
    split = max(2 * leaf, count_of("min_samples_split", min_samples_split, n_rows, math.ceil))
    return TreeOptions(
        limits=size_limits(max_leaf_nodes, max_depth, split, check_real("ccp_alpha", ccp_alpha, 0)),
        criterion=(Gini if criterion == "gini" else Entropy)(leaf, share),
        is_random=splitter == "random",
        min_gain=check_real("min_impurity_decrease", min_impurity_decrease, 0),
        max_features=count_features(max_features, n_features),
    )
