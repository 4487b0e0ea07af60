"""Starting centres by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

import math

import numpy as np

from fastcls.kernels.prototypes.nearest import (
    LANES,
    Prototypes,
    Scratch,
    least,
    measure,
    packed,
    scratch_for,
    stage,
)
from fastcls.runtime.compiler.jit import inline
from fastcls.runtime.compiler.target import GROUP
from fastcls.runtime.parallel.pool import PoolHandle
from fastcls.runtime.parallel.threads import SLICE_NANOSECONDS, Threads, parallel_for, worker
from fastcls.runtime.simd.access import element, load, own, store
from fastcls.runtime.simd.vectors import fill, fma, lane_numbers, minimum, where


def count_tasks(rows: np.ndarray, n_centres: int) -> int:
    return max(
        1, min(len(rows) // max(1024, 16 * n_centres), max(16, rows.size * n_centres // 2**27))
    )


@parallel_for
def _try_seeds(
    task: int,
    thread: int,
    seeds: Prototypes,
    rows: np.ndarray,
    weights: np.ndarray,
    scratches: Scratch,
    closest: np.ndarray,
    potentials: np.ndarray,
) -> None:
    """Take lane 0 as a centre, and sum what the potential would be with each other lane too."""
    scratch, totals = own(scratches, thread), fill(closest, 0.0, LANES)
    stop = len(rows) * (task + 1) // len(potentials)
    for first in range(len(rows) * task // len(potentials), stop, GROUP):
        count = minimum(GROUP, stop - first)
        for member in range(count):
            stage(rows, first + member, seeds.scale, scratch, member)
        measure(seeds.blocks, 0, 1, scratch, count)
        for member in range(count):
            best = closest[first + member] = minimum(
                closest[first + member], scratch.squares[member, 0]
            )
            totals = fma(
                minimum(load(scratch.squares, (member, 0), LANES), best),
                weights[first + member],
                totals,
            )
    store(potentials, (task, 0), totals)


@inline
def _draw(weights: np.ndarray, closest: np.ndarray, draws: np.ndarray, picks: np.ndarray) -> bool:
    """Rows by weight times squared distance, for ascending `draws`; False if none is left."""
    total = running = 0.0
    for row in range(len(weights)):
        total += element(weights, row) * element(closest, row)
    found = 0
    for row in range(len(weights) if total > 0 else 0):
        running += element(weights, row) * element(closest, row)
        while found < len(draws) and running >= draws[found] * total:
            picks[found] = row
            found += 1
    return found > 0


@worker
def _add_seeds(
    task: int,
    _: int,
    pool: PoolHandle,
    trial: tuple[Prototypes, np.ndarray, np.ndarray, Scratch, np.ndarray, np.ndarray],
    draws: np.ndarray,
    picks: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Extend chosen[0] by a seed for each row of `draws`, leaving -1 once all rows are seeds."""
    (seeds, rows, weights), (closest, potentials) = trial[:3], trial[4:]
    for n in range(len(draws) if chosen[0] >= 0 else 0):
        for count in 1, 1 + draws.shape[1]:  # take the last seed in; then try some rows beside it
            picks[0] = chosen[n]
            if count > 1 and not _draw(weights, closest, draws[n], picks[1:]):
                return
            for lane in range(count):
                for j in range(rows.shape[1]):
                    seeds.blocks[0, j, lane] = element(rows, (picks[lane], j)) * seeds.scale
            _try_seeds(pool, len(potentials), trial)
        totals = fill(closest, 0.0, LANES)
        for part in range(len(potentials)):
            totals += load(potentials, (part, 0), LANES)
        store(potentials, (0, 0), where(lane_numbers(totals) > draws.shape[1], np.inf, totals))
        potentials[0, 0] = np.inf
        chosen[n + 1] = picks[least(potentials[0])[0]]


def choose_seeds(
    rows: np.ndarray,
    weights: np.ndarray,
    count: int,
    scale: float,
    random: np.random.Generator,
    threads: Threads,
) -> np.ndarray:
    """Up to `count` distinct rows."""
    count, totals = min(count, len(rows)), weights.cumsum()
    chosen, picks = np.full(count, -1), np.zeros(LANES, np.intp)
    chosen[0] = np.searchsorted(totals, random.random() * totals[-1])
    draws = np.sort(1 - random.random((count - 1, min(LANES - 1, 2 + int(math.log(count))))))
    closest, potentials = np.full(len(rows), np.inf), np.empty((count_tasks(rows, LANES), LANES))
    trial = (
        packed(rows[:1], scale),
        rows,
        weights,
        scratch_for(rows.shape[1], LANES, threads.size),
        closest,
        potentials,
    )
    size = int(SLICE_NANOSECONDS / (rows.size + 20 * len(rows))) + 1
    for at in range(0, count - 1, size):
        threads.lead(_add_seeds, rows.size, trial, draws[at : at + size], picks, chosen[at:])
    return rows[chosen[chosen >= 0]].astype(float)
