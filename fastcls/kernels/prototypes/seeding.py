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
from fastcls.runtime import (
    GROUP,
    Array,
    PoolHandle,
    Reduction,
    Threads,
    driver,
    inline,
    parallel_for,
    reduction,
)
from fastcls.runtime.simd.access import element, load, own, store
from fastcls.runtime.simd.vectors import fill, fma, minimum


def pass_cost(rows: Array, n_centres: int) -> float:
    """Of measuring all rows, as in `count_parts`."""
    return len(rows) * (rows.shape[1] + 8) * (n_centres + 8) / 40


@parallel_for
def _try_seeds(
    task: int,
    thread: int,
    seeds: Prototypes,
    rows: Array,
    weights: Array,
    scratches: Scratch,
    closest: Array,
    potentials: Reduction,
) -> None:
    """Take lane 0 as a centre, and sum what the potential would be with each other lane too."""
    scratch, totals = own(scratches, thread), fill(closest, 0.0, LANES)
    stop = potentials.rows(task).stop
    for first in range(potentials.rows(task).start, stop, GROUP):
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
    store(potentials.parts, (task, 0), totals)


@inline
def _draw(weights: Array, closest: Array, draws: Array, picks: Array) -> bool:
    """Rows by weight times squared distance, for ascending `draws`; False if none is left."""
    total = running = 0.0
    for row in range(len(weights)):
        total += element(weights, row) * element(closest, row)
    found = 0
    if not total > 0:
        return False
    for row in range(len(weights)):
        running += element(weights, row) * element(closest, row)
        while found < len(draws) and running >= draws[found] * total:
            picks[found] = row
            found += 1
    return found > 0


@driver
def _add_seeds(
    _: int,
    __: int,
    pool: PoolHandle,
    trial: tuple[Prototypes, Array, Array, Scratch, Array, Reduction],
    draws: Array,
    picks: Array,
    chosen: Array,
) -> bool:
    """Extend `chosen` by a seed for each row of `draws`, leaving -1 once all rows are seeds."""
    (seeds, rows, weights), (closest, potentials) = trial[:3], trial[4:]
    for n in range(len(draws)):
        if chosen[n + 1] >= 0:
            continue
        for count in 1, 1 + draws.shape[1]:  # take the last seed in; then try some rows beside it
            picks[0] = chosen[n]
            if count > 1 and not _draw(weights, closest, draws[n], picks[1:]):
                return True
            for lane in range(count):
                for j in range(rows.shape[1]):
                    seeds.blocks[0, j, lane] = element(rows, (picks[lane], j)) * seeds.scale
            _try_seeds(pool, len(potentials.parts), trial)
        potentials.merge(pool)
        totals = potentials.parts[0]
        for lane in range(LANES):
            if not 0 < lane <= draws.shape[1]:
                totals[lane] = np.inf
        chosen[n + 1] = picks[least(totals)[0]]
        if pool.is_due():
            return False
    return True


def choose_seeds(
    rows: Array,
    weights: Array,
    count: int,
    scale: float,
    random: np.random.Generator,
    threads: Threads,
) -> Array:
    """Up to `count` distinct rows."""
    count, totals = min(count, len(rows)), weights.cumsum()
    chosen, picks = np.full(count, -1), np.zeros(LANES, np.intp)
    chosen[0] = np.searchsorted(totals, random.random() * totals[-1])
    draws = np.sort(1 - random.random((count - 1, min(LANES - 1, 2 + int(math.log(count))))))
    closest = np.full(len(rows), np.inf)
    potentials = reduction(len(rows), pass_cost(rows, LANES), (LANES,))
    scratch = scratch_for(rows.shape[1], LANES, threads.size)
    trial = packed(rows[:1], scale), rows, weights, scratch, closest, potentials
    threads.run_driver(_add_seeds, trial, draws, picks, chosen)
    return rows[chosen[chosen >= 0]].astype(float)
