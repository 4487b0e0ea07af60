"""Choosing the bandwidths of Parzen windows."""

import functools
from itertools import pairwise

import numpy as np

from fastcls.kernels.checks import as_dtype
from fastcls.kernels.densities.parzen import Parzen, precision_for
from fastcls.kernels.neighbors.index import NeighborIndex
from fastcls.kernels.samples import Samples, even_sample
from fastcls.kernels.softmax import softmax
from fastcls.runtime.threads import Team

_SAMPLE = 1000


def local_scales(rows: np.ndarray, samples: Samples, k: int, team: Team) -> np.ndarray:
    """Each distinct row's distance to its k-th neighbour in its class, or to the last there is."""
    scales = np.zeros(len(samples.picks))
    for start, stop in pairwise(samples.starts):
        if stop - start > 1:
            own = as_dtype(rows[samples.picks[start:stop]], rows.dtype)
            found = NeighborIndex(own).search(own, min(k + 1, len(own)), team.quiet())
            scales[start:stop] = found.distances[:, -1]
    return np.where(scales > 0, scales, np.median(scales[scales > 0]) if scales.any() else 1)


def leave_one_out_bandwidths(
    rows: np.ndarray, samples: Samples, priors: np.ndarray, scales: np.ndarray, team: Team
) -> np.ndarray:
    """The multiple of `scales` under which sampled rows, each left out with all its copies, get
    posteriors of the least squared error. Of nearly equal multiples it takes the widest."""
    team, held = team.quiet(), even_sample(samples, _SAMPLE)
    queries, labels = as_dtype(rows[held.picks], rows.dtype), held.labels
    index, count = NeighborIndex(rows[samples.picks]), min(len(samples.picks), len(priors) + 1)
    distances = index.search(
        queries, count, team, index.choose_method(count, len(queries))
    ).distances
    if not distances.any():
        return scales / np.median(scales)
    nearest = np.median(np.where(distances > 0, distances, np.inf).min(axis=1))
    start = scales * (nearest / np.median(scales) / rows.shape[1] ** 0.25)
    model = Parzen(rows, samples, precision_for(rows, start), team)
    weights = held.weights * priors[labels] / np.bincount(labels, held.weights)[labels]

    @functools.cache
    def cost(octaves: float) -> float:
        logs = model.log_densities(model.windows(start * 2**octaves, True), queries, team)
        with np.errstate(divide="ignore"):
            errors = softmax(np.maximum(logs, -1e300) + np.log(priors), team)
        errors[np.arange(len(labels)), labels] -= 1
        return float(np.einsum("r,rk,rk", weights, errors, errors)) - 2e-4 * octaves

    best = min([-1.0, 0.0, 1.0], key=cost)
    while abs(best) < 6 and (better := min([best, best - 1, best + 1], key=cost)) != best:
        best = better
    for step in 0.5, 0.25:
        best = min([best, best - step, best + step], key=cost)
    return start * 2**best
