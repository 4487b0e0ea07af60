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
_COPY = 1e-5  # of the spread: rounding to float32 must not make a copy a neighbour


def local_scales(rows: np.ndarray, samples: Samples, k: int, team: Team) -> np.ndarray:
    """Each distinct row's distance to its k-th neighbour in its class, or to the last there is."""
    scales = np.zeros(len(samples.picks))
    for start, stop in pairwise(samples.starts):
        if stop - start > 1:
            own = as_dtype(rows[samples.picks[start:stop]], rows.dtype)
            found = NeighborIndex(own).search(own, min(k + 1, len(own)), team.quiet())
            scales[start:stop] = found.distances[:, -1]
    return np.where(scales > 0, scales, np.median(scales[scales > 0]) if scales.any() else 1)


def _search_range(
    rows: np.ndarray, samples: Samples, queries: np.ndarray, team: Team
) -> tuple[float, float, float]:
    """The widest and narrowest bandwidths to try, and the distance within which a row is a copy."""
    size, pooled = rows.shape[1], samples.moments(rows, team).pooled()
    gaps = 2**0.5 * np.linalg.norm(queries - np.median(queries, axis=0).astype(float), axis=1)
    spread = np.sqrt(pooled.squares.mean() / pooled.counts[0]) or 1.0
    spread = (
        min(spread, np.median(gaps[gaps > 0]) / size**0.5) if gaps.any() else spread
    )  # outliers aside
    index = NeighborIndex(rows[samples.picks])
    count = min(len(samples.picks), len(samples.starts) + 3)
    distances = index.search(
        queries, count, team, index.choose_method(count, len(queries))
    ).distances
    widest, copy = spread * size**0.25, _COPY * spread
    nearest = np.median(np.where(distances > copy, distances, np.inf).min(axis=1))
    return widest, min(widest / 2, copy if nearest == np.inf else nearest / 2 / size**0.5), copy


def leave_one_out_bandwidths(
    rows: np.ndarray, samples: Samples, priors: np.ndarray, scales: np.ndarray, team: Team
) -> np.ndarray:
    """The multiple of `scales` under which sampled rows, each left out with all its copies, get
    posteriors of the least squared error. Of nearly equal multiples it takes the widest."""
    team, held = team.quiet(), even_sample(samples, _SAMPLE)
    queries, labels = as_dtype(rows[held.picks], rows.dtype), held.labels
    widest, narrowest, copy = _search_range(rows, samples, queries, team)
    start, depth = scales * (widest / np.median(scales)), np.log2(widest / narrowest)
    model = Parzen(rows, samples, precision_for(rows, np.r_[start, start / 2**depth]), team)
    weights = held.weights * priors[labels] / np.bincount(labels, held.weights)[labels]

    @functools.cache
    def cost(octaves: float) -> float:
        logs = model.log_densities(model.windows(start / 2**octaves, copy**2), queries, team)
        with np.errstate(divide="ignore"):
            errors = softmax(np.maximum(logs, -1e300) + np.log(priors), team)
        errors[np.arange(len(labels)), labels] -= 1
        return float(np.einsum("r,rk,rk", weights, errors, errors)) + 2e-4 * octaves

    step = 1.0 if depth < 8 else 2.0
    best = min(np.arange(0, depth + step / 2, step), key=cost)
    while (step := step / 2) >= 0.25:
        best = min([best, max(0, best - step), best + step], key=cost)
    return start / 2**best
