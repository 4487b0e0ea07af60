"""One step of k-means and one epoch of LVQ, on plain arrays."""

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_floats, as_indices, as_order, as_rows, as_weights
from fastcls.kernels.data.parameters import check_choice, check_real
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.prototypes import lvq, nearest
from fastcls.kernels.prototypes.kmeans import lloyd
from fastcls.runtime import Array, Loop, Threads


def kmeans_step(
    X: Matrix,
    centres: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> tuple[Array, Array]:
    """One step of Lloyd's iteration: the new centres, and each row's nearest old one."""
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    centres = as_floats(centres, "centres", None, rows.shape[1])
    weights = as_weights(sample_weight, len(rows))
    scale = min(nearest.scale_for(rows), nearest.scale_for(centres))
    return lloyd(rows, weights, centres, 1, 0, scale, Loop(Threads(n_jobs)))[:2]


def lvq_epoch(
    X: Matrix,
    y: ArrayLike,
    prototypes: ArrayLike,
    prototype_labels: ArrayLike,
    rate: float,
    final_rate: float = 0.0,
    *,
    order: ArrayLike | None = None,
    rule: str = "lvq1",
) -> Array:
    """The prototypes after LVQ updates whose rate falls evenly from `rate` towards `final_rate`."""
    check_choice("rule", rule, *lvq.RULES)
    rows = as_rows(X, "X")
    schedule = (check_real("rate", rate, 0), check_real("final_rate", final_rate, 0))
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
