"""Gradient boosting's limits on which features a node may split, and in which direction."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_floats
from fastcls.kernels.data.parameters import check_choice, check_real, feature_positions
from fastcls.kernels.trees.bins import QUAD
from fastcls.kernels.trees.gradients import Constraints
from fastcls.runtime import Array


def _interactions(given: str | Sequence[Iterable[int]] | None, size: int) -> tuple[Array, int]:
    """The groups, the unlisted features being one more, and the most features on a branch."""
    if given is None or isinstance(given, str):
        most = {"no_interactions": 1, "pairwise": 2, None: size + 1}
        check_choice("interaction_cst", given, *most)
        return np.zeros((0, size), bool), most[given]
    groups = np.zeros((len(given) + 1, size), bool)
    for line, group in zip(groups, given, strict=False):
        line[feature_positions("interaction_cst", group, None, size)] = True
    groups[-1] = ~groups.any(axis=0)
    return groups, size + 1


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
    signs = as_floats([0] * size if monotonic_cst is None else monotonic_cst, "monotonic_cst", None)
    if signs.shape != (size,) or not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must have -1, 0 or 1 for each of {size} features.")
    if signs[is_categorical].any() or (signs.any() and n_classes > 2):
        raise ValueError("monotonic_cst applies only to ordered features and two classes.")
    groups, most = _interactions(interaction_cst, size)
    return Constraints(is_categorical, np.pad(signs, (0, -size % QUAD)), groups, most, share)
