"""Searching for mixtures: starts, the floor of the variances, and sizes by BIC."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from fastcls.kernels.densities.em import (
    EMOptions,
    Fit,
    Members,
    Start,
    Step,
    diagonal_moments,
    gather,
    iterate,
    sweep,
)
from fastcls.kernels.prototypes.kmeans import KMeansOptions, kmeans
from fastcls.kernels.prototypes.nearest import nearest_prototypes, packed, scale_for
from fastcls.kernels.stats.covariance import centred_means, unit_variances
from fastcls.kernels.stats.samples import Samples, even_sample
from fastcls.runtime import Array, Loop, frozen, require_memory

_KMEANS = KMeansOptions(n_init=1, max_iter=100, tol=1e-4)
_SAFEGUARD = 1e-6  # a floor up to this is not meant to regularise, and gives way to real variance


def _thinnest(rows: Array) -> float:
    """The least eigenvalue of the correlations that is more than rounding, as of two timestamps."""
    rows = rows[:: max(1, len(rows) // (4 * rows.shape[1] + 100))]
    gaps = rows - rows.mean(axis=0, dtype=float)
    is_varied = np.ptp(rows, axis=0) > 0
    if len(rows) < 2 * is_varied.sum() or not is_varied.any():
        return np.inf
    scales = np.linalg.norm(gaps := gaps[:, is_varied], axis=0)
    rounding = np.finfo(rows.dtype).eps * np.abs(rows).max(axis=0)[is_varied] / scales
    values = np.linalg.eigvalsh((gaps := gaps / scales).T @ gaps)
    return values[values > max(1e-11, 100 * len(rows) * rounding.max() ** 2)].min(initial=np.inf)


def _bic(fit: Fit, total: float, options: EMOptions) -> float:
    count, size = sum(len(own.means) for own in fit.mixtures), fit.mixtures[0].means.shape[1]
    matrix = size * (size + 1) / 2
    shape = {"full": count * matrix, "diag": count * size, "spherical": count}.get(
        options.shape, matrix
    )
    weights = 0 if options.equal_weights else count - len(fit.mixtures)
    return (shape + count * size + weights) * math.log(max(total, 2)) - 2 * fit.likelihood


def _search(fit_with: Callable[[int], Fit], most: int, total: float, options: EMOptions) -> Fit:
    """The count with the least BIC, giving up three counts past the best so far."""
    fits: list[Fit] = []
    scores: list[float] = []
    while len(fits) < most and (not fits or len(fits) - np.argmin(scores) <= 3):
        fits.append(fit_with(len(fits) + 1))
        scores.append(_bic(fits[-1], total, options))
    return fits[np.argmin(scores)]


def search_mixtures(
    rows: Array,
    samples: Samples,
    counts: list[int],
    by_bic: bool,
    options: EMOptions,
    seed: int,
    loop: Loop,
) -> tuple[list[Fit], Array]:
    """The fits, whose mixtures follow the classes that have rows, and the floor of the variances.

    With `by_bic`, the counts are upper limits. On a large class, k-means and a first run of EM see
    only a sample; EM then goes on with all rows.
    """
    threads, size = loop.threads, rows.shape[1]
    if options.shape not in ("diag", "spherical"):
        require_memory(32 * sum(counts) * size**2, f"Full covariances of {size:,} features")
    ranges = {c: ends for c, ends in enumerate(pairwise(samples.starts)) if ends[0] < ends[1]}

    def members(c: int, most: int) -> Members:
        own = slice(*ranges[c])
        whole = Samples(
            samples.picks[own],
            samples.weights[own],
            np.array([0, own.stop - own.start]),
            samples.places[:0],
        )
        picks, weights, *_ = even_sample(whole, most)
        return Members(frozen(rows[picks]), weights)

    sampled = {c: members(c, max(4000, 50 * size * counts[c])) for c in ranges}

    def clustered(c: int, count: int, attempt: int, loop: Loop) -> Start:
        own, random = sampled[c], np.random.default_rng([seed, c, attempt])
        centres = kmeans(*own, count, _KMEANS, random, loop).centres
        owners = nearest_prototypes(packed(centres, scale_for(centres)), own.rows, loop.threads)
        return Start(centres, (owners == np.arange(len(centres))[:, None]) * own.weights)

    # The floor follows the spread within clusters, which may be far less than that between them.
    whole = samples.moments(rows, threads)
    total = whole.counts.sum()
    units = unit_variances(
        whole.squares.sum(axis=0) / total, centred_means(whole.means, whole.counts / total)[1]
    )
    firsts = {c: clustered(c, counts[c], 0, loop.inner()) for c in ranges}
    parts = (diagonal_moments(sampled[c].rows, firsts[c].shares, threads) for c in ranges)
    within = sum(part.squares.sum(axis=0) for part in parts) / total
    share = options.reg_covar
    if share <= _SAFEGUARD and options.shape not in ("diag", "spherical"):
        share = min(share, _thinnest(np.concatenate([own.rows for own in sampled.values()])) / 100)
    floor = max(share, 1e-12) * np.where(within > 1e-20 * units, within, units)

    def fit_with(group: list[int], everyone: list[Members], loop: Loop, most: int) -> Fit:
        some, runs = [sampled[c] for c in group], []
        next_step = partial(sweep, some, options.shape, loop.threads)
        for attempt in range(options.n_init):
            starts = [
                firsts[c]
                if attempt == 0 and most >= counts[c]
                else clustered(c, min(most, counts[c]), attempt, loop)
                for c in group
            ]
            first = Step(-math.inf, partial(gather, some, starts, options.shape, loop.threads))
            runs.append(iterate(first, next_step, floor, options, loop))
        best = max(runs, key=lambda run: run.likelihood)
        if all(len(a.rows) == len(b.rows) for a, b in zip(some, everyone, strict=True)):
            return best
        next_step = partial(sweep, everyone, options.shape, loop.threads)
        return iterate(next_step(best.mixtures), next_step, floor, options, loop)

    def fit_group(group: list[int], loop: Loop) -> Fit:
        fit = partial(fit_with, group, [members(c, len(rows)) for c in group], loop)
        most = max(counts[c] for c in group)
        return _search(fit, most, whole.counts[group].sum(), options) if by_bic else fit(most)

    groups = [list(ranges)] if options.shape == "shared" else [[c] for c in ranges]
    return loop.each(fit_group, groups, len(groups)), floor
