"""Search by sweeping the register tile over all rows, with the selection fused on.

A screen gives a tile of `scores`, and a `limit` that the score of no row within a given radius
exceeds. Most tiles fail their limits in registers. The few rows that pass wait in a short queue
while their values are fetched, and are then measured exactly.

The panels hold the rows in scattered order, so that those seen so far are a fair sample. After a
share f of them, about k f of the final neighbours have turned up, and the radius is drawn just
beyond that many rather than k. A query that ends with too few rows inside it is searched again.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.neighbors.metrics import Norm, distance
from fastcls.kernels.neighbors.shortlists import Heaps, Neighbors, SortedLists, new_shortlists
from fastcls.runtime import GROUP, Array, Threads, frozen, inline, worker
from fastcls.runtime.simd.access import element, load, spill
from fastcls.runtime.simd.arrays import prefetch_row
from fastcls.runtime.simd.lanes import bits, lowest_bit, register_min
from fastcls.runtime.simd.vectors import minimum, sqrt
from fastcls.runtime.tile import Tile, group_from

_QUEUE = 512  # a power of two with room for a whole tile and the lag
_LAG = 8
_MOST_QUERIES = 64 * GROUP  # in a task: enough to hide the reading of the panels
_TASK_BYTES = 1.3e9  # of panels, times the groups that pass over them
_PART_BYTES = 8e5
_NEVER = -(2**31)  # a limit under every score


class _Plan(NamedTuple):
    """A task takes `block` queries through one of `n_parts` shares of the panels."""

    block: int
    n_parts: int
    stride: int
    spare: int  # neighbours that the radius admits beyond those expected


class _Work(NamedTuple):
    best: SortedLists | Heaps
    radii: Array  # (parts, queries), as are the next two
    limits: Array
    budgets: Array  # how many more rows may pass in vain; the query is given up under 0
    queue: Array  # (threads, _QUEUE, 3): query, row and score


@functools.lru_cache(64)
def _stride(n_rows: int) -> int:
    """The golden section of the rows, which spreads any run of them evenly."""
    stride = min(int(n_rows * 0.6180339887), 2**62 // n_rows) + 1
    while math.gcd(stride, n_rows) != 1:
        stride += 1
    return stride


def scattered(n_rows: int) -> Array:
    """The order in which a screen's panels must hold the rows."""
    return np.arange(n_rows) * _stride(n_rows) % n_rows


@inline
def _any_within(scores: Tile, limits: Array, group: tuple[int, ...]) -> bool:
    return (
        bits(
            (register_min(scores[0]) <= element(limits, group[0]))
            | (register_min(scores[1]) <= element(limits, group[1]))
            | (register_min(scores[2]) <= element(limits, group[2]))
            | (register_min(scores[3]) <= element(limits, group[3]))
            | (register_min(scores[4]) <= element(limits, group[4]))
            | (register_min(scores[5]) <= element(limits, group[5]))
        )
        != 0
    )


@inline
def _enqueue(
    scores: Array,
    limits: Array,
    queries: tuple[int, int],
    rows: Array,
    first_place: int,
    stride: int,
    queue: Array,
    tail: int,
) -> int:
    """Queue each pair of a spilled tile that is within its limit; return the new tail."""
    first, stop = queries
    members = 0
    for member in range(minimum(GROUP, stop - first)):
        within = register_min(load(scores, (member, 0))) <= element(limits, first + member)
        members |= int(bits(within) != 0) << member
    while members:
        member = lowest_bit(members)
        members &= members - 1
        lanes = bits(load(scores, (member, 0)) <= element(limits, first + member))
        while lanes and first_place + lowest_bit(lanes) < len(rows):
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            slot = tail & (_QUEUE - 1)
            row = np.intp(np.uintp((first_place + lane) * stride) % np.uintp(len(rows)))
            queue[slot, 0] = first + member
            queue[slot, 1] = row
            queue[slot, 2] = element(scores, (member, lane))
            tail += 1
            prefetch_row(rows, int(row))
    return tail


@worker
def _sweep(
    task: int,
    thread: int,
    metric: Norm,
    screen: Any,
    rows: Array,
    queries: Array,
    plan: _Plan,
    work: _Work,
) -> None:
    block, part = divmod(task, plan.n_parts)
    first = block * plan.block
    stop = minimum((block + 1) * plan.block, len(queries))
    best, base, queue = work.best, part * len(queries), work.queue[thread]
    radii, limits, budgets = work.radii[part], work.limits[part], work.budgets[part]
    for query in range(first, stop):
        best.clear(base + query)
        radii[query] = np.inf
        limits[query] = screen.limit(metric, query, np.inf)

    n_panels, _, width = screen.panels.shape
    begin = n_panels * part // plan.n_parts
    end = n_panels * (part + 1) // plan.n_parts
    head = tail = given_up = 0
    for panel in range(begin, end):
        is_last = panel == end - 1
        expected = best.k * (panel + 1 - begin) * width / len(rows)
        count = int(expected + 3.5 * sqrt(expected)) + plan.spare
        for start in range(first, stop, GROUP):
            group = group_from(start, stop)
            scores = screen.scores(metric, panel, group)
            if not (_any_within(scores, limits, group) | is_last):
                continue
            tail = _enqueue(
                spill(scores), limits, (start, stop), rows, panel * width, plan.stride, queue, tail
            )
            while head < tail - (0 if is_last else _LAG):
                slot = head & (_QUEUE - 1)
                head += 1
                query, row = int(queue[slot, 0]), int(queue[slot, 1])
                if queue[slot, 2] > limits[query]:
                    continue
                length = distance(metric, rows[row], queries[query])
                if length <= radii[query] and best.offer(base + query, length, row):
                    radii[query] = minimum(radii[query], best.radius_of(base + query, count))
                    limits[query] = screen.limit(metric, query, radii[query])
                    continue
                budgets[query] -= 1
                if budgets[query] < 0:
                    limits[query] = _NEVER
                    given_up += 1
            if 2 * given_up > stop - first:
                for query in range(first, stop):
                    budgets[query] = -1
                return
    for query in range(first, stop):
        best.finish(base + query)


def _divide(n_panels: int, n_groups: int, n_bytes: float, threads: Threads) -> tuple[int, int]:
    """A plan's block and parts. A group reads `n_bytes` from all panels."""
    most = min(_MOST_QUERIES // GROUP, max(16, int(_TASK_BYTES / n_bytes)))
    if n_groups < 8 * threads.size and n_bytes > 2 * _PART_BYTES:
        # Few queries, many rows: share out the rows, so that each is read once.
        groups = min(most, n_groups)
        n_parts = min(threads.size, int(n_bytes / _PART_BYTES))
    else:
        n_blocks = threads.size * -(-n_groups // (most * threads.size))
        groups, n_parts = -(-n_groups // n_blocks), 1
    n_parts *= int(groups * n_bytes / n_parts / (2 * _TASK_BYTES)) + 1
    return groups * GROUP, min(n_parts, n_panels)


def search(
    metric: Norm,
    screen_for: Callable[[Array], Any],
    rows: Array,
    queries: Array,
    k: int,
    budget: int,
    threads: Threads,
    spare: int = 5,
) -> tuple[Neighbors, Array]:
    """The neighbours, and a mask of the queries given up after `budget` needless measurements."""
    screen, n_groups = screen_for(queries), -(-len(queries) // GROUP)
    n_bytes = screen.panels.nbytes + 4 * len(rows)
    block, n_parts = _divide(len(screen.panels), n_groups, n_bytes, threads)
    plan = _Plan(block, n_parts, _stride(len(rows)), spare)
    shape = (n_parts, len(queries))
    work = _Work(
        best=new_shortlists(n_parts * len(queries), k),
        radii=np.empty(shape),
        limits=np.empty(shape, screen.panels.dtype),
        budgets=np.full(shape, budget),
        queue=np.empty((threads.size, _QUEUE, 3)),
    )
    n_tasks = n_parts * -(-len(queries) // block)
    threads.run(_sweep, n_tasks, metric, screen, rows, queries, plan, work)
    found, given_up = work.best.merged(n_parts), work.budgets.min(axis=0) < 0
    if k > spare and (short := (found.distances[:, -1] > work.radii.min(axis=0)) & ~given_up).any():
        again = search(metric, screen_for, rows, frozen(queries[short]), k, budget, threads, k)
        (found.distances[short], found.indices[short]), given_up[short] = again
    return found, given_up
