"""Gradient boosting's limits on which features a node may split, and in which direction."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastcls.estimators.common.parameters import feature_positions
from fastcls.kernels.data.checks import check_choice, check_real
from fastcls.kernels.trees.bins import QUAD
from fastcls.kernels.trees.gradients import Constraints


def _signs(model: Any, is_categorical: np.ndarray) -> np.ndarray:
    size, given = len(is_categorical), model.monotonic_cst
    signs = np.zeros(size)
    if isinstance(given, Mapping):
        names = getattr(model, "feature_names_in_", None)
        signs[feature_positions("monotonic_cst", list(given), names, size)] = list(given.values())
    elif given is not None:
        signs = np.array(given, float)
    if signs.shape != (size,) or not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must have -1, 0 or 1 for each of {size} features.")
    if signs[is_categorical].any() or (signs.any() and len(model.classes_) > 2):
        raise ValueError("monotonic_cst applies only to ordered features and two classes.")
    return np.pad(signs, (0, -size % QUAD))


def _interactions(given: Any, size: int) -> tuple[np.ndarray, int]:
    """The groups, the unlisted features being one more, and the most features on a branch."""
    if given is None or isinstance(given, str):
        check_choice("interaction_cst", given, "no_interactions", "pairwise", None)
        return np.zeros((0, size), bool), {"no_interactions": 1, "pairwise": 2, None: size + 1}[
            given
        ]
    groups = np.zeros((len(given) + 1, size), bool)
    for line, group in zip(groups, given, strict=False):
        line[feature_positions("interaction_cst", group, None, size)] = True
    groups[-1] = ~groups.any(axis=0)
    return groups, size + 1


def constraints_of(model: Any, is_categorical: np.ndarray) -> Constraints:
    if not 0 < (share := check_real("max_features", model.max_features)) <= 1:
        raise ValueError(f"max_features must be above 0 and at most 1, got {share}.")
    groups, most = _interactions(model.interaction_cst, len(is_categorical))
    return Constraints(is_categorical, _signs(model, is_categorical), groups, most, share)
