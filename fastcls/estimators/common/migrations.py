"""Bringing the states of stored models up to the current version, with their answers unchanged."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

import fastcls
from fastcls.kernels.stats.census import PLENTY
from fastcls.kernels.stats.samples import KEY_BITS

STATE_VERSION = 2

State = dict[str, Any]


def _draw_as_before(state: State) -> None:
    """No row sat out, and every draw was made singly."""
    state["_draws_"] = [(*draws, 0, np.empty(0, np.intp), False) for draws in state["_draws_"]]


def _bag_as_before(state: State) -> None:
    _draw_as_before(state)
    state["_member_classes_"] = np.arange(len(state["classes_"]))


def _label_as_before(state: State) -> None:
    state["_follows_probabilities_"] = len(state["probA_"]) > 0


def _count_rows_as_distinct(state: State) -> None:
    """For further batches. Only the number of the earlier rows is known."""
    counts, most = state["_scatter_"][0], PLENTY * (state["n_features_in_"] + 1)
    sizes = np.minimum(np.ceil(counts / counts.sum() * state["_n_rows_"] - 1e-9), most)
    keys = [
        (label << KEY_BITS) + np.arange(size, dtype=np.int64) for label, size in enumerate(sizes)
    ]
    state["_census_"] = np.concatenate(keys), len(counts), most


def _clip_nothing(state: State) -> None:
    state["_bounds_"] = None


# From a version to the next: the step of each public class whose fitted state changed.
_STEPS: dict[int, dict[str, Callable[[State], None]]] = {
    1: {
        "BaggingClassifier": _bag_as_before,
        "FlexibleDiscriminantAnalysis": _clip_nothing,
        "PenalizedDiscriminantAnalysis": _clip_nothing,
        "LinearDiscriminantAnalysis": _count_rows_as_distinct,
        "QuadraticDiscriminantAnalysis": _count_rows_as_distinct,
        "RandomForestClassifier": _draw_as_before,
        "SVC": _label_as_before,
    }
}


def migrated(stored: State, class_names: list[str], parameters: Collection[str]) -> State:
    """`class_names` are those of fastcls that the model is an instance of."""
    state = dict(stored)
    if (version := state.pop("state_version")) > STATE_VERSION:
        raise ValueError(
            f"This {class_names[0]} was stored with state version {version}, but fastcls "
            f"{fastcls.__version__} reads up to version {STATE_VERSION}: upgrade fastcls."
        )
    if version == STATE_VERSION or ("n_features_in_" not in state and "classes_" not in state):
        return state
    if version == 1:  # it did not note which attributes were its own
        own = tuple(name for name in state if name.endswith("_") and name not in parameters)
        state |= {"_fitted_names_": own, "_replaced_": {}}
    before = set(state)
    for old in range(version, STATE_VERSION):
        for name in _STEPS[old].keys() & class_names:
            _STEPS[old][name](state)
    state["_fitted_names_"] += tuple(sorted(state.keys() - before))
    return state
