"""The log densities of many Gaussians, and of mixtures of them. Each lane works on one row."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastcls.kernels.stats.covariance import principal_axes
from fastcls.kernels.stats.softmax import softmax_lanes
from fastcls.runtime import GROUP, Array, Threads, aligned, frozen, inline, new_result, worker
from fastcls.runtime.simd.access import element, load, load_rest, store, store_rest
from fastcls.runtime.simd.lanes import lane_sum, register_min
from fastcls.runtime.simd.maths import log
from fastcls.runtime.simd.vectors import Lanes, convert, fill, fma, maximum, minimum, where
from fastcls.runtime.tile import Product, group_from, panel_width, tile, tile_of, transpose

_WIDTH = panel_width(np.float64)
_LANE_PRODUCTS = 75_000  # in a task
_EXP_PRODUCTS = 125  # what a Gaussian's exp and log cost
_FAR = 1e300  # a squared distance that overflows is taken as this, so that posteriors stay finite
_NEGLIGIBLE = 1e-12  # a component's share of a row, which the M step may then skip


class Gaussians(NamedTuple):
    """With z = x - mean, the squared distance is |factor z|^2 for a lower triangular factor;
    or, if there are precisions, precisions . z^2 - |factor z|^2 for a factor of few rows."""

    means: Array
    precisions: Array
    factors: Array
    offsets: Array  # the log density at the mean, plus the log of any mixing weight

    def frozen(self) -> "Gaussians":
        return Gaussians(*(frozen(np.ascontiguousarray(part)) for part in self))


def _offsets(log_determinants: Array, size: int) -> Array:
    return -(log_determinants + size * math.log(2 * math.pi)) / 2


def full(means: Array, lowers: Array) -> Gaussians:
    """From the Cholesky factors of the covariances."""
    factors = np.array([lapack.dtrtri(lower.T)[0].T for lower in lowers])
    logs = 2 * np.log(np.einsum("kii->ki", lowers)).sum(axis=1)
    return Gaussians(means, np.empty((len(means), 0)), factors, _offsets(logs, means.shape[1]))


def diagonal(means: Array, variances: Array) -> Gaussians:
    factors = np.empty((len(means), 0, means.shape[1]))
    logs = np.log(variances).sum(axis=1)
    return Gaussians(means, 1 / variances, factors, _offsets(logs, means.shape[1]))


def low_rank(means: Array, spreads: list[Array], ridges: Array) -> Gaussians:
    """From covariances F'F + diag(ridge), by Woodbury's identity."""
    plain = diagonal(means, ridges)
    factors = np.zeros((len(means), max(map(len, spreads)), means.shape[1]))
    for k, (spread, roots) in enumerate(zip(spreads, np.sqrt(ridges), strict=True)):
        values, axes = principal_axes(spread / roots, 0)
        factors[k, : len(axes)] = axes * np.sqrt(values / (1 + values))[:, None] / roots
        plain.offsets[k] -= np.log1p(values).sum() / 2
    return plain._replace(factors=factors)


class _Scratch(NamedTuple):
    """For each thread, a panel of rows in three forms."""

    panel: Array
    gaps: Array
    logs: Array  # a line for each Gaussian, then for each mixture


def _scratch(n_lines: int, rows: Array, threads: Threads) -> _Scratch:
    shape = threads.size, rows.shape[1], _WIDTH
    logs = aligned((threads.size, n_lines, _WIDTH), float)
    return _Scratch(np.zeros(shape, rows.dtype), aligned(shape, float), logs)


@inline
def _log_densities(model: Gaussians, panel: Array, gaps: Array, logs: Array, zeros: Lanes) -> None:
    size, rank, is_triangular = len(panel), model.factors.shape[1], model.precisions.shape[1] == 0
    for k in range(len(model.means)):
        plain = squares = zeros
        for j in range(size):
            gap = convert(load(panel, (j, 0), zeros), zeros) - element(model.means, (k, j))
            store(gaps, (j, 0), gap)
            if not is_triangular:
                plain = fma(gap * element(model.precisions, (k, j)), gap, plain)
        # A short group goes first, where the triangle's rows are short too.
        for stop in range((rank - 1) % GROUP + 1, rank + 1, GROUP):
            top, depth = maximum(0, stop - GROUP), stop if is_triangular else size
            group = group_from(top, stop)
            sums = tile(Product(), tile_of(zeros), gaps, model.factors[k], group, 0, depth)
            for member in range(GROUP):
                if top + member < stop:
                    squares = fma(sums[member], sums[member], squares)
        distance = minimum(squares if is_triangular else plain - squares, _FAR)
        store(logs, (k, 0), fma(distance, -0.5, model.offsets[k]))


@inline
def _log_sum(logs: Array) -> Lanes:
    """It overwrites the lines."""
    if len(logs) == 1:
        return load(logs, (0, 0))
    top, total = softmax_lanes(logs, logs, fill(logs, 0.0))
    return top + log(total)


@worker
def _score(
    task: int,
    thread: int,
    model: Gaussians,
    starts: Array,
    rows: Array,
    per_task: int,
    scratch: _Scratch,
    out: Array,
) -> None:
    panel, gaps, logs = scratch.panel[thread], scratch.gaps[thread], scratch.logs[thread]
    zeros = fill(gaps, 0.0)
    for first in range(task * per_task, minimum((task + 1) * per_task, len(rows)), _WIDTH):
        count = minimum(_WIDTH, len(rows) - first)
        transpose(rows, (first, 0), (count, len(panel)), panel, (0, 0))
        if count > 2:
            _log_densities(model, panel, gaps, logs, zeros)
        else:
            _log_densities(model, panel, gaps, logs, register_min(zeros))
        for c in range(out.shape[1]):
            store(logs, (starts[-1] + c, 0), _log_sum(logs[starts[c] : starts[c + 1]]))
        transpose(logs, (starts[-1], 0), (out.shape[1], count), out, (first, 0))


def _plan(model: Gaussians, n_rows: int) -> tuple[int, int]:
    """The rows of a task, and the number of tasks."""
    n_products = model.factors.size / 2 + 4 * model.means.size + _EXP_PRODUCTS * len(model.means)
    per_task = _WIDTH * int(min(32, max(1, _LANE_PRODUCTS / n_products)))
    return per_task, -(-n_rows // per_task)


def mixture_logs(model: Gaussians, starts: Array, rows: Array, threads: Threads) -> Array:
    """(rows, mixtures), where mixture c has the Gaussians starts[c] to starts[c + 1]."""

    def score(part: Array, threads: Threads) -> Array:
        per_task, n_tasks = _plan(model, len(part))
        out = new_result((len(part), len(starts) - 1))
        threads.run(
            _score,
            n_tasks,
            model,
            starts,
            part,
            per_task,
            _scratch(starts[-1] + len(starts), part, threads),
            out,
        )
        return out

    return threads.map_rows(score, rows)


@worker
def _share_out(
    task: int,
    thread: int,
    model: Gaussians,
    rows: Array,
    weights: Array,
    per_task: int,
    scratch: _Scratch,
    out: tuple[Array, Array],
) -> None:
    panel, gaps, logs = scratch.panel[thread], scratch.gaps[thread], scratch.logs[thread]
    (shares, likelihoods), total = out, fill(gaps, 0.0)
    for first in range(task * per_task, minimum((task + 1) * per_task, len(rows)), _WIDTH):
        transpose(rows, (first, 0), (minimum(_WIDTH, len(rows) - first), len(panel)), panel, (0, 0))
        _log_densities(model, panel, gaps, logs, fill(gaps, 0.0))
        top, powers = softmax_lanes(logs, logs, fill(logs, 0.0))
        weight, inverse = load_rest(weights, first), 1.0 / powers
        total = fma(top + log(powers), weight, total)
        for k in range(len(logs)):
            share = load(logs, (k, 0)) * inverse
            store_rest(shares, (k, first), where(share > _NEGLIGIBLE, share * weight, 0.0))
    likelihoods[task] = lane_sum(total)


def share_out(
    model: Gaussians, rows: Array, weights: Array, shares: Array, threads: Threads
) -> float:
    """The E step: divide each row's weight among the Gaussians, and return the log likelihood."""
    per_task, n_tasks = _plan(model, len(rows))
    out, scratch = (shares, np.empty(n_tasks)), _scratch(len(shares), rows, threads)
    threads.run(_share_out, n_tasks, model.frozen(), rows, weights, per_task, scratch, out)
    return float(out[1].sum())
