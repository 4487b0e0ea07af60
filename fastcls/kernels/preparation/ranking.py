"""How well each feature alone tells the classes apart, and picking columns."""

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import require_finite
from fastcls.kernels.data.parameters import check_choice
from fastcls.kernels.data.weights import weight_unit
from fastcls.kernels.multiclass.golub import sides, signal_to_noise
from fastcls.kernels.stats.covariance import centred_means
from fastcls.kernels.stats.moments import Moments
from fastcls.kernels.stats.training_set import Data, as_training_set
from fastcls.runtime import Array, Threads, aligned, task_range, worker
from fastcls.runtime.simd.access import gather, load_rest, store_rest
from fastcls.runtime.simd.vectors import fill, fma
from fastcls.runtime.tile import panel_width

_LANES = 8
_TASK_CELLS = 2**16


def f_ratios(moments: Moments, unit: float) -> Array:
    """Of the analysis of variance: 0 for a constant feature, infinite if no class varies in it.

    `unit` is the weight that counts as one row.
    """
    total, n_classes = moments.counts.sum(), np.count_nonzero(moments.counts)
    gaps = centred_means(moments.means, moments.counts / total)[1]
    between = np.einsum("k,kj,kj->j", moments.counts, gaps, gaps) / max(1, n_classes - 1)
    within = moments.squares.sum(axis=0) / max(1, total / unit - n_classes)
    return np.divide(between, within, out=np.where(between > 0, np.inf, 0), where=within > 0)


def signal_to_noise_ratios(moments: Moments, unit: float) -> Array:
    """The size of Golub's weight; for many classes, the largest of one against the rest."""
    return np.max(
        [np.abs(signal_to_noise(*pair, unit)[0]) for pair in sides(moments, False)], axis=0
    )


@worker
def _take(
    task: int, _: int, rows: Array, columns: Array, per_task: int, out: Array, probes: Array
) -> None:
    probe = fill(rows, 0.0)
    for row in task_range(task, per_task, len(rows)):
        for j in range(0, rows.shape[1], probes.shape[1]):
            probe = fma(load_rest(rows, (row, j)), 0.0, probe)
        for j in range(0, len(columns), _LANES):
            store_rest(out, (row, j), gather(rows, (row, 0), load_rest(columns, j, _LANES)))
    store_rest(probes, (task, 0), probe)


def take_columns(rows: Array, columns: Array, threads: Threads) -> Array:
    """It finds NaN and infinity itself, in any column."""
    out = aligned((len(rows), len(columns)), rows.dtype)
    per_task = 1 + _TASK_CELLS // rows.shape[1]
    probes = np.empty((-(-len(rows) // per_task), panel_width(rows.dtype)), rows.dtype)
    threads.run(_take, len(probes), rows, columns, per_task, out, probes)
    if probes.any():
        require_finite(rows)
    return out


def feature_scores(
    X: Data,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    ranking: str = "f",
    n_jobs: int | None = None,
) -> Array:
    """Each feature's F ratio, or with "snr" its signal-to-noise ratio, as in `FeatureSelector`."""
    check_choice("ranking", ranking, "f", "snr")
    data = as_training_set(X, y, sample_weight, n_jobs)
    rate = f_ratios if ranking == "f" else signal_to_noise_ratios
    return rate(data.moments(), weight_unit(data.totals, data.n_rows))
