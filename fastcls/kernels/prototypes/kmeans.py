"""Weighted k-means: minimise the sum of squared distances from each row to its nearest centre.

In Lloyd's iteration, a row is measured again only when the centres have drifted by its margin over
the runner-up (Hamerly, 2010).
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.prototypes.nearest import (
    LANES,
    Prototypes,
    Scratch,
    least,
    measure,
    nearest_prototypes,
    packed,
    scale_for,
    scratch_for,
    stage,
)
from fastcls.kernels.prototypes.seeding import choose_seeds, pass_cost
from fastcls.kernels.stats.moments import Moments, class_moments
from fastcls.kernels.stats.samples import Samples, by_class
from fastcls.kernels.stats.training_set import Part, TrainingSet
from fastcls.runtime import (
    GROUP,
    Array,
    Loop,
    Outcome,
    PoolHandle,
    Reduction,
    Threads,
    driver,
    frozen,
    inline,
    parallel_for,
    reduction,
)
from fastcls.runtime.simd.access import element, load, own, store
from fastcls.runtime.simd.arrays import clear, prefetch_row
from fastcls.runtime.simd.lanes import lane_min, lane_numbers
from fastcls.runtime.simd.vectors import copysign, fill, fma, maximum, minimum, sqrt, where

_LOOK_AHEAD = 256  # rows whose margins are tested, and which start loading, before any is measured


_BLOCK_ROWS = 4096


class KMeansOptions(NamedTuple):
    n_init: int
    max_iter: int
    tol: float  # on the centres' squared moves, as a share of the features' mean variance


class Clustering(NamedTuple):
    centres: Array
    inertia: float  # scaled as in `Prototypes`
    n_iter: int
    is_converged: bool


class _Members(NamedTuple):
    owners: Array  # each row's centre; -1 at first
    expiries: Array  # the owner's `drifts` at which the row must be measured again
    drifts: Array  # per centre: how far it and its fastest rival have moved in all
    origin: Array  # sums are taken about this scaled point, which keeps their digits
    changes: Reduction  # (centres, features + weight and count), in the members' sums
    due: Array


@inline
def _tally(row: Array, origin: Array, weight: float, sums: Array) -> None:
    """Add a row to a centre's sums; with a weight below 0, or of -0, take it out."""
    for j in range(0, len(row), LANES):
        gap = load(row, j, LANES) - load(origin, j, LANES)
        store(sums, j, fma(gap, weight, load(sums, j, LANES)))
    sums[len(row)] += weight
    sums[len(row) + 1] += copysign(1.0, weight)


@parallel_for
def _assign(
    task: int,
    thread: int,
    centres: Prototypes,
    rows: Array,
    weights: Array,
    scratches: Scratch,
    members: _Members,
) -> None:
    scratch, changes, due = own(scratches, thread), members.changes.parts[task], members.due[thread]
    stop = members.changes.rows(task).stop
    clear(changes)
    for start in range(members.changes.rows(task).start, stop, _LOOK_AHEAD):
        n_due = 0
        for row in range(start, minimum(start + _LOOK_AHEAD, stop)):
            due[n_due] = row
            n_due += element(members.expiries, row) <= members.drifts[element(members.owners, row)]
        for first in range(0, n_due, GROUP):
            count = minimum(GROUP, n_due - first)
            for member in range(count):
                stage(rows, due[first + member], centres.scale, scratch, member)
                prefetch_row(rows, due[minimum(first + member + 2 * GROUP, n_due - 1)])
            measure(centres.blocks, 0, len(centres.blocks), scratch, count)
            for member in range(count):
                row, squares = due[first + member], scratch.squares[member]
                (owner, best), second = least(squares), fill(squares, np.inf, LANES)
                for at in range(0, len(squares), LANES):
                    second = minimum(
                        second,
                        where(lane_numbers(second) == owner - at, np.inf, load(squares, at, LANES)),
                    )
                members.expiries[row] = members.drifts[owner] + (
                    sqrt(lane_min(second)) - sqrt(best)
                )
                former, members.owners[row] = members.owners[row], owner
                if former != owner:
                    _tally(scratch.rows[member], members.origin, weights[row], changes[owner])
                    if former >= 0:
                        _tally(scratch.rows[member], members.origin, -weights[row], changes[former])


@driver
def _iterate(
    _: int,
    __: int,
    pool: PoolHandle,
    state: tuple[Prototypes, Array, Array, Scratch, _Members],
    sums: Array,
    goal: float,
    stop: int,
    progress: Array,
) -> bool:
    """Go on to iteration `stop`. `progress` holds the iterations done, and 1 once converged."""
    blocks, members, width = state[0].blocks, state[4], len(state[4].origin)
    while True:
        _assign(pool, len(members.changes.parts), state)
        members.changes.merge(pool)
        changes = members.changes.parts[0]
        total = fastest = 0.0
        for centre in range(len(sums)):
            for j in range(0, sums.shape[1], LANES):
                at = centre, j
                store(sums, at, load(sums, at, LANES) + load(changes, at, LANES))
            square, (block, lane) = 0.0, divmod(centre, LANES)
            if sums[centre, width] > 0 and sums[centre, width + 1] > 0:  # it has weight, and rows
                for j in range(blocks.shape[1]):
                    mean = sums[centre, j] / sums[centre, width] + members.origin[j]
                    square += (mean - blocks[block, j, lane]) * (mean - blocks[block, j, lane])
                    blocks[block, j, lane] = mean
            members.drifts[centre] += sqrt(square)
            total, fastest = total + square, maximum(fastest, sqrt(square))
        for centre in range(len(sums)):
            members.drifts[centre] += fastest * (1 + 1e-9)
        progress[0], progress[1] = progress[0] + 1, total <= goal
        is_over = progress[0] == stop or total <= goal
        if is_over or pool.is_due():
            return is_over


def lloyd(
    rows: Array,
    weights: Array,
    centres: Array,
    max_iter: int,
    goal: float,
    scale: float,
    loop: Loop,
) -> tuple[Array, Array, int, bool]:
    """The centres, each row's owner, the iterations, and whether the last moves were within `goal`.

    That bounds the sum of their scaled squares. A centre with no rows stays where it is.
    """
    threads, (n_centres, n_features), current = loop.threads, centres.shape, packed(centres, scale)
    scratch = scratch_for(n_features, n_centres, threads.size)
    origin = np.zeros(scratch.rows.shape[2])
    origin[:n_features] = np.sort(centres, axis=0)[n_centres // 2] * scale
    members = _Members(
        owners=np.full(len(rows), -1),
        expiries=np.zeros(len(rows)),
        drifts=np.zeros(n_centres),
        origin=origin,
        changes=reduction(len(rows), pass_cost(rows, n_centres), (n_centres, len(origin) + LANES)),
        due=np.empty((threads.size, _LOOK_AHEAD + LANES), np.intp),
    )
    sums, progress = np.zeros(members.changes.parts.shape[1:]), np.zeros(2, np.intp)
    state = current, rows, weights, scratch, members
    loop.solve(_iterate, state, sums, float(goal), 1 if loop.is_overdue else max_iter, progress)
    return current.unpacked(n_centres), members.owners, int(progress[0]), bool(progress[1])


def _inertia(rows: Array, weights: Array, centres: Array, owners: Array, scale: float) -> float:
    total = 0.0
    for block in (slice(at, at + _BLOCK_ROWS) for at in range(0, len(rows), _BLOCK_ROWS)):
        gaps = (rows[block] - centres[owners[block]]) * scale
        total += np.einsum("ij,ij,i", gaps, gaps, weights[block])
    return total


def kmeans(
    rows: Array,
    weights: Array,
    count: int,
    options: KMeansOptions,
    random: np.random.Generator,
    loop: Loop,
) -> Clustering:
    """The best of `n_init` runs."""
    scale, runs = scale_for(rows), []
    everyone = np.arange(len(rows)), weights, np.array([0, len(rows)])
    is_safe = 1e-100 < scale < 1e100  # else the squares leave float64's range
    moments = class_moments(rows if is_safe else frozen(rows * scale), *everyone, loop.threads)
    goal = options.tol * moments.squares.mean() / moments.counts[0] * (scale**2 if is_safe else 1)
    for _ in range(options.n_init):
        seeds = choose_seeds(rows, weights, count, scale, random, loop.threads)
        centres, owners, n_iter, is_converged = lloyd(
            rows, weights, seeds, options.max_iter, goal, scale, loop
        )
        inertia = _inertia(rows, weights, centres, owners, scale) if options.n_init > 1 else 0.0
        is_used = np.bincount(owners, minlength=len(centres)) > 0
        runs.append(Clustering(centres[is_used], inertia, n_iter, is_converged))
    return min(runs, key=lambda run: run.inertia)


def cluster_classes(
    rows: Array, samples: Samples, counts: list[int], options: KMeansOptions, seed: int, loop: Loop
) -> tuple[Array, Array, Outcome]:
    """Every class's centres, and their labels."""

    def cluster(label: int, loop: Loop) -> Clustering:
        own = slice(*samples.starts[label : label + 2])
        members, random = frozen(rows[samples.picks[own]]), np.random.default_rng([seed, label])
        return kmeans(members, samples.weights[own], counts[label], options, random, loop)

    present = np.flatnonzero(np.diff(samples.starts))
    centres, _, n_iters, flags = zip(
        *loop.each(cluster, present.tolist(), len(present)), strict=True
    )
    labels = present.repeat(list(map(len, centres)))
    return np.concatenate(centres), labels, loop.outcome(max(n_iters), all(flags))


def _owned_moments(part: Part, threads: Threads, centres: Array, labels: Array) -> Moments:
    """Of the rows that are nearest to each centre, among those of their class."""
    owners = np.zeros(len(part.rows), np.intp)
    for label in np.unique(labels):
        if len(picks := np.flatnonzero(part.labels == label)):
            own = np.flatnonzero(labels == label)
            found = packed(centres[own], scale_for(centres[own]))
            owners[picks] = own[nearest_prototypes(found, frozen(part.rows[picks]), threads)]
    return by_class(owners, part.weights, len(centres)).moments(part.rows, threads)


def refine_by_passes(
    data: TrainingSet, centres: Array, labels: Array, options: KMeansOptions, loop: Loop
) -> tuple[Array, Outcome]:
    """Lloyd's iteration for all classes at once, a pass over the parts for each step."""
    for n_iter in loop.rounds(options.max_iter):
        moments = data.merged(Moments.merged, _owned_moments, centres, labels)
        means = np.where(moments.counts[:, None] > 0, moments.means, centres)
        moves = np.bincount(labels, ((means - centres) ** 2).sum(axis=1))
        centres = means
        wholes = {label: moments.take(labels == label).pooled() for label in np.unique(labels)}
        if all(
            moves[c] <= options.tol * own.squares.mean() / own.counts[0]
            for c, own in wholes.items()
        ):
            return centres, loop.outcome(n_iter, True)
    return centres, loop.outcome(n_iter, False)
