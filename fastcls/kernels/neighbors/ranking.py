"""Search where the neighbours are a large share of the rows, so that few rows can be passed over.

A query keeps the rough totals of all rows. Bisection finds a total with nearly k rows under it;
those are measured, and placed by counting. The other rows are offered if their totals allow.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.neighbors.float_screen import FloatScreen
from fastcls.kernels.neighbors.metrics import Norm, distance
from fastcls.kernels.neighbors.shortlists import (
    NO_ROW,
    Heaps,
    Neighbors,
    SortedLists,
    new_shortlists,
)
from fastcls.kernels.neighbors.sweep import scattered
from fastcls.runtime import GROUP, Array, Threads, aligned, inline, worker
from fastcls.runtime.simd.access import element, load, own, store
from fastcls.runtime.simd.lanes import (
    bits,
    count_bits,
    lane_count,
    lane_max,
    lane_min,
    lane_sum,
    lowest_bit,
)
from fastcls.runtime.simd.vectors import fill, maximum, minimum, where
from fastcls.runtime.tile import group_from

_LANES = 32


class _Scratch(NamedTuple):
    totals: Array  # (GROUP, places in the panels)
    distances: Array  # of the rows under the first limit
    indices: Array


@inline
def _bracket(totals: Array, k: int) -> tuple[float, float]:
    """A limit with at most k totals under or at it, and a close one with at least k."""
    least, most = fill(totals, np.inf), fill(totals, 0.0)
    for at in range(0, len(totals), lane_count(least)):
        least = minimum(load(totals, at), least)
        most = maximum(load(totals, at), most)
    low = np.float64(lane_min(least))
    high = np.float64(lane_max(most))
    sure, n_sure, n_high = -1.0, 0, len(totals)
    for _ in range(24):
        middle, count = (low + high) / 2, 0
        for at in range(0, len(totals), lane_count(least)):
            count += count_bits(bits(load(totals, at) <= middle))
        if count <= k:
            low, sure, n_sure = middle, middle, count
        if count >= k:
            high, n_high = middle, count
        if n_high - n_sure <= k // 32 + 1:
            break
    return sure, high


@inline
def _place(scratch: _Scratch, count: int, best: SortedLists | Heaps, query: int) -> None:
    """Each measured row goes behind those that are nearer, and among its ties by number."""
    distances, zeros = scratch.distances, fill(scratch.indices, 0, _LANES)
    store(distances, count, fill(distances, np.inf, _LANES))
    for at in range(count):
        length, row, nearer = element(distances, at), element(scratch.indices, at), zeros
        for other in range(0, count, _LANES):
            nearer = where(load(distances, other, _LANES) < length, nearer + 1, nearer)
        place = lane_sum(nearer)
        while row != NO_ROW:
            tie = element(best.indices, (query, place))
            best.distances[query, place], best.indices[query, place] = length, minimum(row, tie)
            row, place = maximum(row, tie), place + 1


@worker
def _rank(
    task: int,
    thread: int,
    metric: Norm,
    screen: FloatScreen,
    rows: Array,
    order: Array,
    queries: Array,
    scratches: _Scratch,
    best: SortedLists | Heaps,
) -> None:
    scratch, width = own(scratches, thread), screen.panels.shape[2]
    first = task * GROUP
    stop = minimum((task + 1) * GROUP, len(queries))
    for panel in range(len(screen.panels)):
        scores = screen.scores(metric, panel, group_from(first, stop))
        for member in range(GROUP):
            store(scratch.totals, (member, panel * width), scores[member])
    for query in range(first, stop):
        totals, count = scratch.totals[query - first], 0
        for at in range(len(rows), len(totals)):
            totals[at] = np.nan
        limit, enough = _bracket(totals, best.k)
        best.clear(query)
        for stage in range(3):
            for at in range(0, len(totals), width):
                values = load(totals, at)
                lanes = bits(values <= limit)
                if lanes:
                    store(totals, at, where(values <= limit, np.nan, values))
                while lanes:
                    row = element(order, at + lowest_bit(lanes))
                    lanes &= lanes - 1
                    length = distance(metric, rows[row], queries[query])
                    if stage:
                        best.offer(query, length, row)
                    else:
                        scratch.distances[count], scratch.indices[count] = length, row
                        count += 1
            if stage == 0:
                _place(scratch, count, best, query)
            limit = screen.limit(metric, query, best.radius(query)) if stage else enough


def search(
    metric: Norm, screen: FloatScreen, rows: Array, queries: Array, k: int, threads: Threads
) -> Neighbors:
    """k must be at most MOST_SORTED."""
    best, (n_panels, _, width) = new_shortlists(len(queries), k), screen.panels.shape
    scratch = _Scratch(
        aligned((threads.size, GROUP, n_panels * width), screen.panels.dtype),
        np.empty((threads.size, k + 2 * _LANES)),
        np.empty((threads.size, k + 2 * _LANES), np.intp),
    )
    arguments = metric, screen, rows, scattered(len(rows)), queries, scratch, best
    threads.run(_rank, -(-len(queries) // GROUP), *arguments)
    return best.merged()
