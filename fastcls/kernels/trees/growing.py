"""Choosing the rule that grows classification trees on some data."""

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.sparse_rows import densified
from fastcls.kernels.stats.training_set import TrainingSet
from fastcls.kernels.trees.bins import bin_rows
from fastcls.kernels.trees.classes import ClassGrower, TreeOptions
from fastcls.kernels.trees.constraints import count_categories, monotonic_signs
from fastcls.kernels.trees.sorted_rule import SortedGrower


def grower_for(
    data: TrainingSet,
    options: TreeOptions,
    n_trees: int,
    monotonic_cst: ArrayLike | None,
    n_categories: ArrayLike | None,
) -> ClassGrower | SortedGrower:
    """`n_trees` are due in all, or 1 if each waits for the one before."""
    (rows, labels, weights), threads = data.whole("A tree"), data.threads.quiet()
    rows, signs, is_categorical = densified(rows), np.empty(0), np.empty(0, bool)
    if n_categories is not None:
        if not isinstance(data.part.rows, np.ndarray):
            raise ValueError("Categorical features need dense X.")
        is_categorical = count_categories(n_categories, rows) > 0
    if monotonic_cst is not None:
        if labels.ndim > 1:
            raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
        if data.n_classes > 2 and np.any(monotonic_cst):
            raise ValueError(
                "monotonic_cst needs two classes: Monotonicity constraints are not supported with "
                "multiclass classification."
            )
        signs = monotonic_signs(monotonic_cst, data.n_features, data.n_classes, is_categorical)
    signs = signs if signs.any() and data.n_classes == 2 else signs[:0]
    if (
        isinstance(rows, np.ndarray)
        and labels.ndim == 1
        and not (signs.any() or is_categorical.any())
    ):
        bins = bin_rows(rows, weights, threads)
        return ClassGrower(rows, bins, labels, data.n_classes, options, n_trees, threads)
    return SortedGrower(
        rows, labels, data.n_classes, options, n_trees, threads, signs, is_categorical
    )
