"""Gradient boosting's limits on which features a node may split, and in which direction."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_floats, as_indices
from fastcls.kernels.data.parameters import check_choice, check_real, feature_positions
from fastcls.kernels.trees.bins import MISSING, QUAD
from fastcls.kernels.trees.gradients import Constraints
from fastcls.runtime import Array


def _interactions(given: str | Sequence[Iterable[int]] | None, size: int) -> tuple[Array, int]:
    """The groups, the unlisted features being one more, and the most features on a branch."""
    if given is None or isinstance(given, str):
        most = {"no_interactions": 1, "pairwise": 2, None: size + 1}
        check_choice("interaction_cst", given, *most)
        return np.zeros((0, size), bool), most[given]
    if not all(map(np.iterable, given)):
        raise ValueError("Interaction constraints must be a sequence of tuples or lists.")
    groups = np.zeros((len(given) + 1, size), bool)
    for line, group in zip(groups, given, strict=False):
        line[feature_positions("interaction_cst", group, None, size)] = True
    groups[-1] = ~groups.any(axis=0)
    return groups, size + 1


def check_categories(rows: Array, n_categories: Array) -> None:
    for j in np.flatnonzero(n_categories):
        column = rows[:, j]
        if ((column < 0) | (column >= n_categories[j]) | (column % 1 > 0)).any():
            raise ValueError(f"Feature {j} must hold NaN or whole numbers below {n_categories[j]}.")


def count_categories(n_categories: ArrayLike | None, rows: Array) -> Array:
    """For each feature, and 0 for an ordered one."""
    given = np.zeros(rows.shape[1], int) if n_categories is None else n_categories
    check_categories(rows, sizes := as_indices(given, "n_categories", MISSING + 1, rows.shape[1]))
    return sizes


def monotonic_signs(given: ArrayLike, size: int, n_classes: int, is_categorical: Array) -> Array:
    signs = as_floats(given, "monotonic_cst", None)
    if len(signs) != size:
        raise ValueError(
            f"monotonic_cst has shape {len(signs)} but the input data X has {size} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, got {signs}.")
    if signs[np.flatnonzero(is_categorical)].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    if signs.any() and n_classes > 2:
        raise ValueError(
            "monotonic_cst needs two classes: monotonic constraints are not supported for "
            "multiclass classification."
        )
    return signs


def checked_constraints(
    is_categorical: Array,
    n_classes: int,
    monotonic_cst: ArrayLike | None,
    interaction_cst: str | Sequence[Iterable[int]] | None,
    max_features: float,
) -> Constraints:
    if not 0 < (share := check_real("max_features", max_features)) <= 1:
        raise ValueError(f"max_features must be above 0 and at most 1, got {share}.")
    size = len(is_categorical)
    given = np.zeros(size) if monotonic_cst is None else monotonic_cst
    signs = monotonic_signs(given, size, n_classes, is_categorical)
    groups, most = _interactions(interaction_cst, size)
    return Constraints(is_categorical, np.pad(signs, (0, -size % QUAD)), groups, most, share)
