"""Weighted class means and scatter matrices, in one pass over the rows, and their merging.

A scatter is held as a *spread*: the d x d matrix itself or, if that would be larger, fewer than d
rows F with F'F equal to it. So wide data never forms a d x d matrix.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.checks import as_dtype, check_squares, float_dtype, require_finite
from fastcls.kernels.data.weights import weight_unit
from fastcls.runtime import (
    GROUP,
    Array,
    Threads,
    aligned,
    blas_for,
    count_parts,
    frozen,
    require_memory,
    worker,
)
from fastcls.runtime.simd.access import element, load, load_rest, store, store_rest
from fastcls.runtime.simd.arrays import prefetch_row
from fastcls.runtime.simd.vectors import convert, fill, fma, maximum, minimum, sqrt
from fastcls.runtime.tile import OUTER_LANES, add_outer_products, transpose

_LANES = 8
_AHEAD = 8  # rows
_SLAB_CELLS, _COPY_CELLS = 2**25, 2**21  # read in place; converted or expanded first


def is_factor(spread: Array) -> bool:
    return len(spread) < spread.shape[1]


def matrix_of(spread: Array) -> Array:
    if not is_factor(spread):
        return spread
    require_memory(24 * spread.shape[1] ** 2, f"A covariance of {spread.shape[1]:,} features")
    return spread.T @ spread


def diagonal_of(spread: Array) -> Array:
    return np.einsum("ij,ij->j", spread, spread) if is_factor(spread) else spread.diagonal()


def spread_of(factor: Array) -> Array:
    """The spread F'F of any number of rows."""
    return factor if is_factor(factor) else factor.T @ factor


def weighted_sum(spreads: list[Array], weights: Iterable[float]) -> Array:
    pairs = list(zip(spreads, weights, strict=True))
    if all(map(is_factor, spreads)):
        return spread_of(np.concatenate([spread * np.sqrt(weight) for spread, weight in pairs]))
    total = matrix_of(spreads[0]) * pairs[0][1]
    for spread, weight in pairs[1:]:
        total += matrix_of(spread) * weight
    return total


class Scatter(NamedTuple):
    counts: Array  # each class's sum of weights
    means: Array
    spreads: list[Array]  # about the class means: one for each class, or their sum alone

    @property
    def within(self) -> Array:
        """The pooled covariance."""
        return weighted_sum(self.spreads, [1 / self.counts.sum()] * len(self.spreads))

    def in_rows(self, n_rows: int) -> tuple["Scatter", float]:
        """With light rows counting as one each, and the weight that then counts as one."""
        if (unit := weight_unit(self.counts, n_rows)) == 1:
            return self, 1.0
        return Scatter(
            self.counts / unit, self.means, [weighted_sum([s], [1 / unit]) for s in self.spreads]
        ), unit

    def merged(self, other: "Scatter") -> "Scatter":
        """The scatter of both sets of rows (Chan, Golub and LeVeque)."""
        counts, gaps = self.counts + other.counts, other.means - self.means
        shares = other.counts / np.where(counts > 0, counts, 1)
        links = np.split(gaps * np.sqrt(self.counts * shares)[:, None], len(self.spreads))
        with blas_for(0, 1):
            spreads = [
                weighted_sum([own, new, spread_of(link[link.any(axis=1)])], [1, 1, 1])
                for own, new, link in zip(self.spreads, other.spreads, links, strict=True)
            ]
        return Scatter(counts, self.means + gaps * shares[:, None], spreads)


class Groups(NamedTuple):
    """Group g has the rows picks[ranges[g, 0] : ranges[g, 1]], which lie about origins[g]."""

    picks: Array
    ranges: Array
    weights: Array  # by row number: (1, rows), or a line for each group
    origins: Array


@worker
def _accumulate(
    task: int,
    thread: int,
    rows: Array,
    pieces: Groups,
    plan: tuple[Array, Array, int],
    stages: Array,
    sums: Array,
    totals: Array,
) -> None:
    """One band of columns of one total, which gathers a run of pieces of groups."""
    lines, firsts, n_bands = plan
    number, band = divmod(task, n_bands)
    stage, size, count = stages[thread], rows.shape[1], 0
    for piece in range(firsts[number], firsts[number + 1]):
        first, stop, mass = pieces.ranges[piece, 0], pieces.ranges[piece, 1], 0.0
        for at in range(first, stop):
            row = element(pieces.picks, at)
            later = pieces.picks[minimum(at + _AHEAD, stop - 1)]
            prefetch_row(rows, later)
            weight = element(pieces.weights, (lines[piece], row))
            if weight == 0:
                continue
            root = sqrt(weight)
            for j in range(0, size, _LANES):
                gap = convert(load_rest(rows, (row, j), _LANES), stage)
                gap -= load(pieces.origins, (piece, j), _LANES)
                store(stage, (count, j), gap * root)
                if band == 0:
                    store(sums, (piece, j), fma(gap, weight, load(sums, (piece, j), _LANES)))
            mass, count = mass + weight, count + 1
            if count == len(stage):
                add_outer_products(stage, count, size, (band, n_bands), totals[number])
                count = 0
        sums[piece, -1] = mass
    add_outer_products(stage, count, size, (band, n_bands), totals[number])


@worker
def _finish(task: int, _: int, totals: Array, ends: Array, roots: Array, out: Array) -> None:
    """A strip of one spread: its totals, moved from the origins to the means, and mirrored."""
    number, strip = divmod(task, (out.shape[1] + _LANES - 1) // _LANES)
    spread, top = out[number], strip * _LANES
    bottom = minimum(top + _LANES, len(spread))
    for i in range(top, bottom):
        for j in range(0, top + 1, _LANES):
            total = fill(totals, 0.0, _LANES)
            for part in range(ends[number], ends[number + 1]):
                total += load(totals, (part, i, j), _LANES)
            for k in range(roots.shape[1]):
                total = fma(load(roots, (number, k, j), _LANES), -roots[number, k, i], total)
            store_rest(spread, (i, j), total)
        spread[i, i] = maximum(0.0, spread[i, i])
    transpose(spread, (top, 0), (bottom - top, top), spread, (0, top))
    for i in range(top, bottom):
        for j in range(top, i):
            spread[j, i] = spread[i, j]


def _cut(ranges: Array, length: int) -> tuple[Array, Array, Array]:
    """Even pieces no longer than `length`: their ranges, their groups, and each group's first."""
    sizes = ranges[:, 1] - ranges[:, 0]
    counts = np.maximum(1, -(-sizes // length))
    owners = np.repeat(np.arange(len(sizes)), counts)
    firsts = counts.cumsum() - counts
    places = (np.arange(len(owners)) - firsts[owners])[:, None] + [0, 1]
    return ranges[owners, :1] + sizes[owners, None] * places // counts[owners, None], owners, firsts


def group_scatter(rows: Array, groups: Groups, pooled: bool, threads: Threads) -> Scatter:
    """The tasks are set by the sizes alone, so that the sums do not depend on the threads."""
    size, n_rows = rows.shape[1], int(np.diff(groups.ranges).sum())
    width = -(-size // OUTER_LANES) * OUTER_LANES
    n_bands = 1 + size // 128
    n_parts = count_parts(n_rows * (size + 16) ** 2 / 55, size * width)
    length = max(4 * size, 256, -(-n_rows // -(-n_parts // n_bands)))
    ranges, owners, firsts = _cut(groups.ranges, length)
    runs = np.arange(len(owners) + 1)
    if pooled:
        runs = (ranges[:, 1] - ranges[:, 0]).cumsum().searchsorted(np.arange(0, n_rows, length))
        runs = np.array(sorted({0, *runs.tolist(), len(owners)}))
    origins = np.zeros((len(owners), width))
    sums = np.zeros((len(owners), width + _LANES))
    origins[:, :size] = groups.origins[owners]
    require_memory(
        8 * (len(runs) + (3 if pooled else 3 * len(firsts))) * width**2, "The covariances"
    )
    totals = aligned((len(runs) - 1, size + GROUP, width), float)
    stages = aligned((threads.size, 64 if size < 128 else 128, width | _LANES), float)
    totals.fill(0)
    stages.fill(0)
    pieces = Groups(groups.picks, ranges, frozen(groups.weights), origins)
    plan = owners % len(groups.weights), runs, n_bands
    threads.run(_accumulate, len(totals) * n_bands, rows, pieces, plan, stages, sums, totals)

    sums = np.add.reduceat(sums, firsts)
    counts, ends = sums[:, -1], np.append(0 if pooled else firsts, len(totals))
    shifts = sums[:, :-1] / np.where(counts > 0, counts, 1)[:, None]
    roots = (shifts * np.sqrt(counts)[:, None]).reshape(len(ends) - 1, -1, shifts.shape[1])
    spreads, n_strips = np.empty((len(roots), size, size)), -(-size // _LANES)
    threads.run(_finish, len(spreads) * n_strips, totals, ends, roots, spreads)
    return Scatter(
        counts, (groups.origins + shifts[:, :size]) * (counts > 0)[:, None], list(spreads)
    )


def _factors(rows: Array, groups: Groups, pooled: bool) -> Scatter:
    counts, means, factors = np.zeros(len(groups.ranges)), np.zeros_like(groups.origins), []
    for group, (first, stop) in enumerate(groups.ranges):
        picks = groups.picks[first:stop]
        gaps, weights = rows[picks] - groups.origins[group], groups.weights[0, picks]
        if first < stop:
            counts[group] = weights.sum()
            shift = np.einsum("r,rj->j", weights / counts[group], gaps)
            means[group] = groups.origins[group] + shift
            gaps -= shift
            gaps *= np.sqrt(weights)[:, None]
        factors.append(gaps)
    return Scatter(counts, means, [np.concatenate(factors)] if pooled else factors)


def _slab_scatter(
    rows: Array, labels: Array, weights: Array, n_classes: int, pooled: bool, threads: Threads
) -> Scatter:
    keys = labels.astype(np.min_scalar_type(n_classes))
    if not weights.all():
        require_finite(rows)
        keys[weights == 0] = n_classes
    picks = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys, np.arange(n_classes + 1, dtype=keys.dtype), sorter=picks)
    # A median of a few rows is near enough to the mean, and exact for a constant feature.
    places = starts[:-1, None] + np.diff(starts)[:, None] * np.arange(1, 10, 2) // 10
    origins = np.sort(rows[picks[np.minimum(places, len(picks) - 1)]], axis=1)[:, 2].astype(float)
    groups = Groups(picks, np.stack([starts[:-1], starts[1:]], axis=1), weights[None], origins)
    with np.errstate(over="ignore", invalid="ignore"):
        if starts[-1] < rows.shape[1]:
            found = _factors(rows, groups, pooled)
        else:
            found = group_scatter(rows, groups, pooled, threads)
        largest = np.max([diagonal_of(spread) for spread in found.spreads])
    if not np.isfinite(largest):
        require_finite(rows)
    size = max(np.abs(rows[picks[0]]).max(), np.abs(found.means).max())
    check_squares(float(size), largest, found.means[found.counts > 0])
    return found


def class_scatter(
    rows: Array,
    labels: Array,
    weights: Array,
    n_classes: int,
    pooled: bool,
    threads: Threads,
    expand: Callable[[Array, Threads], Array] | None = None,
) -> Scatter:
    """Of real rows in any layout, or of their expansion. It finds NaN and infinity itself.

    The rows are read a slab at a time, so a file larger than memory is read once.
    """
    dtype, found = float_dtype(rows.dtype), []

    def slab_of(part: slice) -> Array:
        slab = as_dtype(rows[part], dtype)
        return frozen(expand(slab, threads)) if expand else slab

    size = slab_of(slice(1)).shape[1]
    is_in_place = not expand and rows.dtype == dtype and rows.flags.c_contiguous
    most = max(4 * size, min(2**20, (_SLAB_CELLS if is_in_place else _COPY_CELLS) // size))
    for part in threads.batches(len(rows), most, is_fixed=True):
        found.append(
            _slab_scatter(slab_of(part), labels[part], weights[part], n_classes, pooled, threads)
        )
        found = found if len(found) == 1 else [found[0].merged(found[1])]
    return found[0]
