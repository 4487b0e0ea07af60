"""Weighted k-means: minimise the sum of squared distances from each row to its nearest centre.

In Lloyd's iteration, a row is measured again only when the centres have drifted by its margin over
the runner-up (Hamerly, 2010).
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastcls.kernels.prototypes.nearest import (
    LANES,
    Prototypes,
    Scratch,
    fetch,
    least,
    measure,
    nearest_prototypes,
    packed,
    scale_for,
    scratch_for,
    stage,
)
from fastcls.kernels.prototypes.seeding import choose_seeds, count_tasks
from fastcls.kernels.stats.moments import Moments, class_moments
from fastcls.kernels.stats.samples import Samples, by_class
from fastcls.kernels.stats.training_set import Part, TrainingSet
from fastcls.runtime.compiler.target import GROUP
from fastcls.runtime.memory import aligned, frozen
from fastcls.runtime.parallel.loop import Loop
from fastcls.runtime.parallel.pool import PoolHandle
from fastcls.runtime.parallel.threads import SLICE_NANOSECONDS, Threads, parallel_for, worker
from fastcls.runtime.simd.access import element, load, own, store
from fastcls.runtime.simd.vectors import (
    fill,
    fma,
    lane_min,
    lane_numbers,
    maximum,
    minimum,
    sqrt,
    where,
)

_LOOK_AHEAD = 256  # rows whose margins are tested, and which start loading, before any is measured


class Clustering(NamedTuple):
    centres: np.ndarray
    inertia: float  # scaled as in `Prototypes`
    n_iter: int
    is_converged: bool


class _Members(NamedTuple):
    owners: np.ndarray  # each row's centre; -1 at first
    expiries: np.ndarray  # the owner's `drifts` at which the row must be measured again
    drifts: np.ndarray  # per centre: how far it and its fastest rival have moved in all
    origin: np.ndarray  # sums are taken about this scaled point, which keeps their digits
    changes: np.ndarray  # (tasks, centres, features + weight and count), in the members' sums
    due: np.ndarray


@parallel_for
def _assign(
    task: int,
    thread: int,
    centres: Prototypes,
    rows: np.ndarray,
    weights: np.ndarray,
    scratches: Scratch,
    members: _Members,
) -> None:
    scratch, changes, due = own(scratches, thread), members.changes[task], members.due[thread]
    width, stop = scratch.rows.shape[1], len(rows) * (task + 1) // len(members.changes)
    for centre in range(len(changes)):
        for j in range(0, changes.shape[1], LANES):
            store(changes, (centre, j), fill(changes, 0.0, LANES))
    for start in range(len(rows) * task // len(members.changes), stop, _LOOK_AHEAD):
        n_due = 0
        for row in range(start, minimum(start + _LOOK_AHEAD, stop)):
            due[n_due] = row
            n_due += element(members.expiries, row) <= members.drifts[element(members.owners, row)]
        for first in range(0, n_due, GROUP):
            count = minimum(GROUP, n_due - first)
            for member in range(count):
                stage(rows, due[first + member], centres.scale, scratch, member)
                fetch(rows, due[minimum(first + member + 2 * GROUP, n_due - 1)])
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
                for side in range(0 if former == owner else 1 if former < 0 else 2):
                    centre, sign = (former, -1.0) if side else (owner, 1.0)
                    for j in range(0, width, LANES):
                        gap = load(scratch.rows, (member, j), LANES) - load(
                            members.origin, j, LANES
                        )
                        store(
                            changes,
                            (centre, j),
                            fma(gap, sign * weights[row], load(changes, (centre, j), LANES)),
                        )
                    changes[centre, width] += sign * weights[row]
                    changes[centre, width + 1] += sign


@worker
def _iterate(
    task: int,
    _: int,
    pool: PoolHandle,
    state: tuple[Prototypes, np.ndarray, np.ndarray, Scratch, _Members],
    sums: np.ndarray,
    goal: float,
    stop: int,
    progress: np.ndarray,
) -> None:
    """Go on to iteration `stop`. `progress` holds the iterations done, and 1 once converged."""
    blocks, members, width = state[0].blocks, state[4], len(state[4].origin)
    while progress[0] < stop and not progress[1]:
        _assign(pool, len(members.changes), state)
        total = fastest = 0.0
        for centre in range(len(sums)):
            for part in range(len(members.changes)):
                for j in range(0, sums.shape[1], LANES):
                    change = load(members.changes, (part, centre, j), LANES)
                    store(sums, (centre, j), load(sums, (centre, j), LANES) + change)
            square, (block, lane) = 0.0, divmod(centre, LANES)
            is_used = sums[centre, width] > 0 and sums[centre, width + 1] > 0  # weight, and rows
            for j in range(blocks.shape[1] * is_used):
                mean = sums[centre, j] / sums[centre, width] + members.origin[j]
                square += (mean - blocks[block, j, lane]) * (mean - blocks[block, j, lane])
                blocks[block, j, lane] = mean
            members.drifts[centre] += sqrt(square)
            total, fastest = total + square, maximum(fastest, sqrt(square))
        for centre in range(len(sums)):
            members.drifts[centre] += fastest * (1 + 1e-9)
        progress[0], progress[1] = progress[0] + 1, total <= goal


def lloyd(
    rows: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    max_iter: int,
    goal: float,
    scale: float,
    loop: Loop,
) -> tuple[np.ndarray, np.ndarray, int, bool]:
    """The centres, each row's owner, the iterations, and whether the last moves were within `goal`.

    That bounds the sum of their scaled squares. A centre with no rows stays where it is.
    """
    threads, (n_centres, n_features), current = loop.threads, centres.shape, packed(centres, scale)
    scratch = scratch_for(n_features, n_centres, threads.size)
    origin = np.zeros(scratch.rows.shape[2])
    origin[:n_features] = np.sort(centres, axis=0)[n_centres // 2] * scale
    members = _Members(
        np.full(len(rows), -1),
        np.zeros(len(rows)),
        np.zeros(n_centres),
        origin,
        aligned((count_tasks(rows, n_centres), n_centres, len(origin) + LANES), float),
        np.empty((threads.size, _LOOK_AHEAD + LANES), np.intp),
    )
    sums, progress = np.zeros(members.changes.shape[1:]), np.zeros(2, np.intp)
    state, nanoseconds = (
        (current, rows, weights, scratch, members),
        rows.size * (n_centres + 8) / 40,
    )
    while progress[0] < max_iter and not (progress[1] or (progress[0] and loop.is_overdue)):
        count = 1 if loop.is_overdue else int(SLICE_NANOSECONDS / (nanoseconds + 1000)) + 1
        threads.lead(
            _iterate,
            nanoseconds,
            state,
            sums,
            float(goal),
            min(max_iter, int(progress[0]) + count),
            progress,
        )
    return current.unpacked(n_centres), members.owners, int(progress[0]), bool(progress[1])


def kmeans(
    rows: np.ndarray,
    weights: np.ndarray,
    count: int,
    settings: tuple[int, int, float],
    random: np.random.Generator,
    loop: Loop,
) -> Clustering:
    """The best of n_init runs. `settings` is (n_init, max_iter, tol), as in scikit-learn."""
    (n_init, max_iter, tol), scale, runs = settings, scale_for(rows), []
    everyone = np.arange(len(rows)), weights, np.array([0, len(rows)])
    is_safe = 1e-100 < scale < 1e100  # else the squares leave float64's range
    moments = class_moments(rows if is_safe else frozen(rows * scale), *everyone, loop.threads)
    goal = tol * moments.squares.mean() / moments.counts[0] * (scale * scale if is_safe else 1)
    for _ in range(n_init):
        seeds = choose_seeds(rows, weights, count, scale, random, loop.threads)
        centres, owners, n_iter, is_converged = lloyd(
            rows, weights, seeds, max_iter, goal, scale, loop
        )
        inertia = 0.0
        for at in range(0, len(rows) if n_init > 1 else 0, 4096):
            gaps = (rows[at : at + 4096] - centres[owners[at : at + 4096]]) * scale
            inertia += np.einsum("ij,ij,i", gaps, gaps, weights[at : at + 4096])
        is_used = np.bincount(owners, minlength=len(centres)) > 0
        runs.append(Clustering(centres[is_used], inertia, n_iter, is_converged))
    return min(runs, key=lambda run: run.inertia)


def cluster_classes(
    rows: np.ndarray,
    samples: Samples,
    counts: list[int],
    settings: tuple[int, int, float],
    seed: int,
    loop: Loop,
) -> tuple[np.ndarray, np.ndarray, int, bool]:
    """Every class's centres and their labels, the most iterations, and whether all converged."""
    centres, labels, n_iter, is_converged = [], [], 0, True
    for label, (start, stop) in enumerate(pairwise(samples.starts)):
        if start < stop:
            own, random = (
                frozen(rows[samples.picks[start:stop]]),
                np.random.default_rng([seed, label]),
            )
            found = kmeans(own, samples.weights[start:stop], counts[label], settings, random, loop)
            centres.append(found.centres)
            labels += [label] * len(found.centres)
            n_iter, is_converged = max(n_iter, found.n_iter), is_converged and found.is_converged
        loop.report(stop / len(samples.picks))
    return np.concatenate(centres), np.array(labels), n_iter, is_converged


def _owned_moments(
    part: Part, threads: Threads, centres: np.ndarray, labels: np.ndarray
) -> Moments:
    """Of the rows that are nearest to each centre, among those of their class."""
    owners = np.zeros(len(part.rows), np.intp)
    for label in np.unique(labels):
        if len(picks := np.flatnonzero(part.labels == label)):
            own = np.flatnonzero(labels == label)
            found = packed(centres[own], scale_for(centres[own]))
            owners[picks] = own[nearest_prototypes(found, frozen(part.rows[picks]), threads)]
    return by_class(owners, part.weights, len(centres)).moments(part.rows, threads)


def refine_by_passes(
    data: TrainingSet,
    centres: np.ndarray,
    labels: np.ndarray,
    max_iter: int,
    tol: float,
    loop: Loop,
) -> tuple[np.ndarray, int, bool]:
    """Lloyd's iteration for all classes at once, a pass over the parts for each step."""
    n_iter, is_converged = 0, False
    while n_iter < max_iter and not (is_converged or (n_iter and loop.is_overdue)):
        moments = data.merged(Moments.merged, _owned_moments, centres, labels)
        means = np.where(moments.counts[:, None] > 0, moments.means, centres)
        moves, is_converged = np.bincount(labels, ((means - centres) ** 2).sum(axis=1)), True
        for label in np.unique(labels):
            whole = moments.take(labels == label).pooled()
            is_converged &= bool(moves[label] <= tol * whole.squares.mean() / whole.counts[0])
        centres, n_iter = means, n_iter + 1
    return centres, n_iter, is_converged
