"""Search by sweeping the register tile over all rows, with the selection fused on.

A screen gives a tile of `scores`, and a `limit` that the score of no row within a given radius
exceeds. Most tiles fail their limits in registers. The few rows that pass wait in a short queue
while their values are fetched, and are then measured exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.neighbors.heap import Heaps, merge, new_heaps
from fastcls.kernels.neighbors.metrics import Norm, distance
from fastcls.runtime.access import element, load, prefetch, spill
from fastcls.runtime.jit import inline
from fastcls.runtime.memory import CACHE_LINE
from fastcls.runtime.target import GROUP
from fastcls.runtime.threads import Team, worker
from fastcls.runtime.tile import Tile, group_from
from fastcls.runtime.vectors import bits, lowest_bit, minimum, register_min

_QUEUE = 512  # a power of two with room for a whole tile and the lag
_LAG = 8
_RUN_BYTES = 2**15  # panels are read in runs, for the hardware's prefetcher
_MOST_QUERIES = 64 * GROUP  # in a task: enough to hide the reading of the panels
_TASK_NANOSECONDS = 40e6
_PART_NANOSECONDS = 25e3
_NEVER = -(2**31)  # a limit under every score


class _Plan(NamedTuple):
    """A task takes `block` queries through one of `n_parts` shares of the runs of panels."""

    block: int
    n_parts: int
    run: int
    stride: int  # between runs: scattered visits keep sorted data from improving at every step


class _Work(NamedTuple):
    heaps: Heaps
    limits: np.ndarray  # a heap's limit on scores
    budgets: np.ndarray  # how many more rows may pass it; the query is given up under 0
    queue: np.ndarray  # (threads, _QUEUE, 3): query, row and score


@inline
def _any_within(scores: Tile, limits: np.ndarray, group: tuple[int, ...]) -> bool:
    return 0 != bits(
        (register_min(scores[0]) <= element(limits, group[0]))
        | (register_min(scores[1]) <= element(limits, group[1]))
        | (register_min(scores[2]) <= element(limits, group[2]))
        | (register_min(scores[3]) <= element(limits, group[3]))
        | (register_min(scores[4]) <= element(limits, group[4]))
        | (register_min(scores[5]) <= element(limits, group[5]))
    )


@inline
def _enqueue(
    scores: np.ndarray,
    limits: np.ndarray,
    queries: tuple[int, int],
    rows: np.ndarray,
    first_row: int,
    queue: np.ndarray,
    tail: int,
) -> int:
    """Queue each pair of a spilled tile that is within its limit; return the new tail."""
    first, stop = queries
    members = 0
    for member in range(minimum(GROUP, stop - first)):
        within = register_min(load(scores, (member, 0))) <= element(limits, first + member)
        members |= np.intp(bits(within) != 0) << member
    while members:
        member = lowest_bit(members)
        members &= members - 1
        lanes = bits(load(scores, (member, 0)) <= element(limits, first + member))
        while lanes and first_row + lowest_bit(lanes) < len(rows):
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            slot = tail & (_QUEUE - 1)
            queue[slot, 0] = first + member
            queue[slot, 1] = first_row + lane
            queue[slot, 2] = element(scores, (member, lane))
            tail += 1
            for feature in range(0, minimum(rows.shape[1], 128), CACHE_LINE // rows.itemsize):
                prefetch(rows, (first_row + lane, feature))
    return tail


@worker
def _sweep(
    task: int,
    thread: int,
    metric: Any,
    screen: Any,
    rows: np.ndarray,
    queries: np.ndarray,
    plan: _Plan,
    work: _Work,
) -> None:
    block, part = divmod(task, plan.n_parts)
    first, stop = block * plan.block, minimum((block + 1) * plan.block, len(queries))
    heaps, base = work.heaps, part * len(queries)
    limits, budgets, queue = work.limits[part], work.budgets[part], work.queue[thread]
    for query in range(first, stop):
        heaps.clear(base + query)
        limits[query] = screen.limit(metric, query, np.inf)

    n_panels, _, width = screen.panels.shape
    n_runs = (n_panels + plan.run - 1) // plan.run
    head = tail = given_up = 0
    for visit in range(part, n_runs, plan.n_parts):
        run = visit * plan.stride % n_runs * plan.run
        end = minimum(run + plan.run, n_panels)
        for panel in range(run, end):
            is_last = panel == end - 1 and visit + plan.n_parts >= n_runs
            for start in range(first, stop, GROUP):
                group = group_from(start, stop)
                scores = screen.scores(metric, panel, group)
                if not (_any_within(scores, limits, group) | is_last):
                    continue
                tail = _enqueue(
                    spill(scores), limits, (start, stop), rows, panel * width, queue, tail
                )
                while head < tail - (0 if is_last else _LAG):
                    slot = head & (_QUEUE - 1)
                    head += 1
                    query, row = int(queue[slot, 0]), int(queue[slot, 1])
                    if queue[slot, 2] > limits[query]:
                        continue
                    if heaps.offer(base + query, distance(metric, rows[row], queries[query]), row):
                        limits[query] = screen.limit(metric, query, heaps.radius(base + query))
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
        heaps.sort(base + query)


def _plan(panels: np.ndarray, n_queries: int, nanoseconds: float, team: Team) -> _Plan:
    """`nanoseconds` is the time of one group of queries over all panels."""
    run = max(1, _RUN_BYTES // panels.strides[0])
    n_runs, n_groups = -(-len(panels) // run), -(-n_queries // GROUP)
    stride = int(n_runs * 0.618) + 1
    while math.gcd(stride, n_runs) != 1:
        stride += 1
    most = min(_MOST_QUERIES // GROUP, max(16, int(_TASK_NANOSECONDS / nanoseconds)))
    if n_groups < 8 * team.size and nanoseconds > 2 * _PART_NANOSECONDS:
        # Few queries, many rows: share out the rows, so that each is read once.
        groups, n_parts = min(most, n_groups), min(team.size, int(nanoseconds / _PART_NANOSECONDS))
    else:
        n_blocks = team.size * -(-n_groups // (most * team.size))
        groups, n_parts = -(-n_groups // n_blocks), 1
    n_parts *= int(groups * nanoseconds / n_parts / (2 * _TASK_NANOSECONDS)) + 1
    return _Plan(groups * GROUP, min(n_parts, n_runs), run, stride)


def search(
    metric: Norm,
    screen: Any,
    rows: np.ndarray,
    queries: np.ndarray,
    k: int,
    budget: int,
    team: Team,
) -> tuple[Heaps, np.ndarray]:
    """The neighbours, and a mask of the queries given up after `budget` needless measurements."""
    panels, n_queries = screen.panels, len(queries)
    nanoseconds = panels.nbytes / 32 + len(rows) / 8
    plan = _plan(panels, n_queries, nanoseconds, team)
    shape = plan.n_parts, n_queries
    work = _Work(
        new_heaps(plan.n_parts * n_queries, k),
        np.empty(shape, panels.dtype),
        np.full(shape, budget),
        np.empty((team.size, _QUEUE, 3)),
    )
    n_tasks = plan.n_parts * -(-n_queries // plan.block)
    total = -(-n_queries // GROUP) * nanoseconds + n_queries * k * 150
    team.run(_sweep, n_tasks, total, metric, screen, rows, queries, plan, work)
    return merge(work.heaps, plan.n_parts), work.budgets.min(axis=0) < 0
