"""Choosing the bandwidths of Parzen windows."""

import functools
from itertools import pairwise

import numpy as np

from fastcls.kernels.data.checks import as_dtype
from fastcls.kernels.densities.parzen import Parzen, precision_for
from fastcls.kernels.neighbors.index import NeighborIndex
from fastcls.kernels.stats.samples import Samples, even_sample
from fastcls.kernels.stats.softmax import softmax
from fastcls.runtime import Array, Threads

_SAMPLE = 1000
_RARE = 20  # times fewer rows than the largest class
_MISTAKE = 3  # its cost, in nats
_LEAST_POSTERIOR = 1e-4  # or one stray row would decide
_COPY = 1e-5  # of the spread: rounding to float32 must not make a copy a neighbour


def local_scales(rows: Array, samples: Samples, k: int, threads: Threads) -> Array:
    """Each distinct row's distance to its k-th neighbour in its class, or to the last there is."""
    scales = np.zeros(len(samples.picks))
    for start, stop in pairwise(samples.starts):
        if stop - start > 1:
            own = as_dtype(rows[samples.picks[start:stop]], rows.dtype)
            found = NeighborIndex(own).search(own, min(k + 1, len(own)), threads.quiet())
            scales[start:stop] = found.distances[:, -1]
    return np.where(scales > 0, scales, np.median(scales[scales > 0]) if scales.any() else 1)


def _search_range(
    rows: Array, samples: Samples, queries: Array, threads: Threads
) -> tuple[float, float, float, Array]:
    """The widest and narrowest bandwidths to try, and the distance within which a row is a copy.

    Last comes each query's number of copies in each class.
    """
    size, pooled = rows.shape[1], samples.moments(rows, threads).pooled()
    gaps = 2**0.5 * np.linalg.norm(queries - np.median(queries, axis=0).astype(float), axis=1)
    spread = np.sqrt(pooled.squares.mean() / pooled.counts[0]) or 1.0
    spread = (
        min(spread, np.median(gaps[gaps > 0]) / size**0.5) if gaps.any() else spread
    )  # outliers aside
    index = NeighborIndex(rows[samples.picks])
    count = min(len(samples.picks), len(samples.starts) + 3)
    found = index.search(queries, count, threads, index.choose_method(count, len(queries)))
    distances = found.distances
    copies = np.zeros((len(queries), len(samples.starts) - 1))
    widest, copy = spread * size**0.25, _COPY * spread
    nearest = np.median(np.where(distances > copy, distances, np.inf).min(axis=1))
    places = np.arange(len(queries))[:, None], samples.labels[found.indices]
    np.add.at(copies, places, distances <= copy)
    narrowest = min(widest / 2, copy if nearest == np.inf else nearest / 2 / size**0.5)
    return widest, narrowest, copy, copies


def leave_one_out_bandwidths(
    rows: Array, samples: Samples, priors: Array, scales: Array, threads: Threads
) -> tuple[float, Array]:
    """The multiple of `scales` under which sampled rows, each left out with all its copies, get
    the least sum of mistakes and log loss. Of nearly equal multiples it takes the widest. Its cost
    comes first."""
    threads, held = threads.quiet(), even_sample(samples, _SAMPLE)
    queries, labels = as_dtype(rows[held.picks], rows.dtype), held.labels
    widest, narrowest, copy, copies = _search_range(rows, samples, queries, threads)
    start = scales * (widest / np.median(scales))
    depth = np.log2(widest / narrowest)
    model = Parzen(rows, samples, precision_for(rows, np.r_[start, start / 2**depth]), threads)
    weights = held.weights * priors[labels] / np.bincount(labels, held.weights)[labels]
    # A class's density is made good for the rows that are left out.
    amends = np.log1p(copies / np.maximum(1, np.diff(samples.starts) - copies))

    @functools.cache
    def cost(octaves: float) -> float:
        logs = model.log_densities(model.windows(start / 2**octaves, copy**2), queries, threads)
        with np.errstate(divide="ignore"):
            posteriors = softmax(np.maximum(logs, -1e300) + amends + np.log(priors), threads)
        own = posteriors[np.arange(len(labels)), labels]
        losses = _MISTAKE * (posteriors.argmax(axis=1) != labels) - np.log(own + _LEAST_POSTERIOR)
        return float(weights @ losses + 1e-3 * (1 - priors @ priors) * octaves)

    step = 1.0 if depth < 8 else 2.0
    best = min(np.arange(0, depth + step / 2, step), key=cost)
    while (step := step / 2) >= 0.25:
        best = min([best, max(0, best - step), best + step], key=cost)
    return cost(best), start / 2**best


def common_bandwidths(rows: Array, samples: Samples, priors: Array, threads: Threads) -> Array:
    """One for each class, and the same for all unless some are rare and gain by wider ones.

    Those follow Scott's rule: rows to the power -1 / (features + 4).
    """
    sizes = np.diff(samples.starts)
    choices = [np.ones(len(sizes))]
    if sizes.max() >= _RARE * sizes[sizes > 0].min():
        choices.append(np.maximum(sizes, 1) ** (-1 / (rows.shape[1] + 4)))
    found = [
        leave_one_out_bandwidths(rows, samples, priors, scales[samples.labels], threads)
        for scales in choices
    ]
    best = int(np.argmin([cost for cost, _ in found]))
    return choices[best] * (found[best][1][0] / choices[best][samples.labels[0]])
