"""One step of k-means and one epoch of LVQ, on plain arrays."""

from typing import Any

import numpy as np

from fastcls.kernels.data.checks import (
    as_floats,
    as_indices,
    as_order,
    as_rows,
    as_weights,
    check_choice,
    check_real,
)
from fastcls.kernels.prototypes import lvq, nearest
from fastcls.kernels.prototypes.kmeans import kmeans
from fastcls.runtime.parallel.loop import Loop
from fastcls.runtime.parallel.threads import Threads


def kmeans_step(
    X: Any, centres: Any, *, sample_weight: Any = None, n_jobs: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """One step of Lloyd's iteration: the new centres, and each row's nearest old one."""
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    centres, weights = (
        as_floats(centres, "centres", None, rows.shape[1]),
        as_weights(sample_weight, len(rows)),
    )
    scale = min(nearest.scale_for(rows), nearest.scale_for(centres))
    return kmeans.lloyd(rows, weights, centres, 1, 0, scale, Loop(Threads(n_jobs)))[:2]


def lvq_epoch(
    X: Any,
    y: Any,
    prototypes: Any,
    prototype_labels: Any,
    rate: float,
    final_rate: float = 0.0,
    *,
    order: Any = None,
    rule: str = "lvq1",
) -> np.ndarray:
    """The prototypes after LVQ updates whose rate falls evenly from `rate` towards `final_rate`."""
    check_choice("rule", rule, *lvq.RULES)
    rows, schedule = (
        as_rows(X, "X"),
        (check_real("rate", rate, 0), check_real("final_rate", final_rate, 0)),
    )
    points = as_floats(prototypes, "prototypes", None, rows.shape[1])
    owners = as_indices(prototype_labels, "prototype_labels", 2**31, len(points))
    data = rows, as_indices(y, "y", 2**31, len(rows)), as_order(order, len(rows))
    box = lvq.bounding_box(rows, np.ones(len(rows)), points)
    return lvq.present(
        rule,
        points,
        owners,
        lvq.first_rates_and_credits(len(points), schedule[0]),
        box,
        data,
        schedule,
    )
