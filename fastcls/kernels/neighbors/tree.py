"""Search in a k-d tree whose nodes are WIDTH children wide, so that each visit is vector code.

Level 0 holds the rows in k-d order, WIDTH to a node. Each higher level holds the boxes round the
nodes below. A query always enters the nearest child that could still hold a neighbour.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.neighbors.metrics import Norm, Rounded, distance, round_queries
from fastcls.kernels.neighbors.ordering import kd_order
from fastcls.kernels.neighbors.shortlists import Heaps, Neighbors, SortedLists, new_shortlists
from fastcls.runtime import Array, Threads, aligned, inline, task_range, worker
from fastcls.runtime.simd.access import element, load, prefetch, store
from fastcls.runtime.simd.lanes import bits, lane_max, lane_min, lane_numbers, lowest_bit
from fastcls.runtime.simd.vectors import Lanes, by_precision, fill, maximum, minimum, where

WIDTH = 32
_PER_TASK = 128  # nodes or queries
_LARGEST_32, _LARGEST_64 = float(np.finfo(np.float32).max), float(np.finfo(np.float64).max)


class KDTree(NamedTuple):
    corners: Array  # (nodes, features, WIDTH): a corner of each child's box
    lowest_rows: Array  # (nodes, WIDTH): the lowest row number under each child
    counts: Array  # per level: the number of children,
    lows: Array  # where its nodes start in both arrays,
    highs: Array  # and where its upper corners start; a row is both its own corners


@worker
def _fill_level(task: int, _: int, rows: Array, order: Array, tree: KDTree, level: int) -> None:
    corners, count = tree.corners, tree.counts[level]
    for node in task_range(task, _PER_TASK, (count - 1) // WIDTH + 1):
        low, high = tree.lows[level] + node, tree.highs[level] + node
        for lane in range(WIDTH):
            child = minimum(node * WIDTH + lane, count - 1)
            if level == 0:
                row = tree.lowest_rows[low, lane] = order[child]
                prefetch(rows, (order[minimum(child + WIDTH, count - 1)], 0))
                for feature in range(rows.shape[1]):
                    corners[low, feature, lane] = element(rows, (row, feature))
                continue
            below = tree.lows[level - 1] + child
            above = tree.highs[level - 1] + child
            tree.lowest_rows[low, lane] = lane_min(load(tree.lowest_rows, (below, 0), WIDTH))
            for feature in range(rows.shape[1]):
                corners[low, feature, lane] = lane_min(load(corners, (below, feature, 0), WIDTH))
                corners[high, feature, lane] = lane_max(load(corners, (above, feature, 0), WIDTH))


def build(rows: Array, threads: Threads) -> KDTree:
    order, counts = kd_order(rows, WIDTH, threads), [len(rows)]
    while counts[-1] > WIDTH:
        counts.append(-(-counts[-1] // WIDTH))
    nodes = np.array([*counts[1:], 1])
    lows = nodes.cumsum() - nodes
    highs = np.where(lows > 0, lows + nodes[1:].sum(), 0)
    corners = aligned((int(highs[-1]) + 1, rows.shape[1], WIDTH), rows.dtype)
    tree = KDTree(
        corners, aligned((int(nodes.sum()), WIDTH), np.int64), np.array(counts), lows, highs
    )
    for level, count in enumerate(nodes.tolist()):
        threads.run(_fill_level, -(-count // _PER_TASK), rows, order, tree, level)
    return tree


@inline
def _child_bounds(metric: Norm, tree: KDTree, level: int, node: int, query: Array) -> Lanes:
    """A total for each child that nothing in it undercuts; infinity only for missing children."""
    corners, low, high = tree.corners, tree.lows[level] + node, tree.highs[level] + node
    totals = fill(corners, 0.0, WIDTH)
    if level == 0:
        for feature in range(len(query)):
            totals = metric.fold(totals, load(corners, (low, feature, 0), WIDTH), query[feature])
    else:
        for feature in range(len(query)):
            nearest = maximum(load(corners, (low, feature, 0), WIDTH), query[feature])
            nearest = minimum(load(corners, (high, feature, 0), WIDTH), nearest)
            totals = metric.fold(totals, nearest, query[feature])
    totals = minimum(totals, by_precision(corners, _LARGEST_32, _LARGEST_64))
    return where(lane_numbers(totals) < tree.counts[level] - node * WIDTH, totals, np.inf)


@inline
def _search_one(
    metric: Norm,
    tree: KDTree,
    queries: Array,
    rounded: Rounded,
    query: int,
    best: SortedLists | Heaps,
    scratch: tuple[Array, Array],
) -> None:
    (waiting, point), top = scratch, len(tree.counts) - 1
    exact, rough = queries[query], rounded.queries[query]
    largest = limit = tied = by_precision(waiting, _LARGEST_32, _LARGEST_64)
    level, node, is_new = top, 0, True
    while level <= top:
        if is_new:
            bounds = _child_bounds(metric, tree, level, node, rough)
        else:
            bounds = load(waiting, (level, 0), WIDTH)
        is_new = False
        if bits(bounds <= limit) == 0:
            level, node = level + 1, node // WIDTH
            continue
        least = lane_min(bounds)
        lane = lowest_bit(bits(bounds == least))
        store(waiting, (level, 0), where(lane_numbers(bounds) == lane, np.inf, bounds))
        if level == 0 or least >= tied:
            # Measure a row; or a box at the very radius, which may hold only losing ties.
            low, high = tree.lows[level] + node, tree.highs[level] + node
            for feature in range(len(exact)):
                nearest = maximum(element(tree.corners, (low, feature, lane)), exact[feature])
                point[feature] = minimum(element(tree.corners, (high, feature, lane)), nearest)
            length, row = distance(metric, point, exact), element(tree.lowest_rows, (low, lane))
            if level == 0 and best.offer(query, length, row):
                radius = best.radius(query)
                limit = minimum(rounded.limit(metric, query, radius), largest)
                tied = metric.power(radius) * (1 - rounded.tolerance)
            if level == 0 or not best.admits(query, length, row):
                continue
        level, node, is_new = level - 1, node * WIDTH + lane, True


@worker
def _search_block(
    task: int,
    thread: int,
    metric: Norm,
    tree: KDTree,
    queries: Array,
    rounded: Rounded,
    order: Array,
    best: SortedLists | Heaps,
    scratch: tuple[Array, Array],
) -> None:
    own = scratch[0][thread], scratch[1][thread, : queries.shape[1]]
    for at in task_range(task, _PER_TASK, len(order)):
        best.clear(order[at])
        _search_one(metric, tree, queries, rounded, order[at], best, own)
        best.finish(order[at])


def search(metric: Norm, tree: KDTree, queries: Array, k: int, threads: Threads) -> Neighbors:
    (n_queries, n_features), dtype = queries.shape, tree.corners.dtype
    rounded, best = round_queries(metric, queries, dtype), new_shortlists(n_queries, k)
    # Queries that follow each other in k-d order find the same nodes in the cache.
    is_large = tree.corners.nbytes > 2**20
    order = kd_order(rounded.queries, WIDTH, threads) if is_large else np.arange(n_queries)
    scratch = (  # the spare room keeps threads off each other's cache lines
        np.empty((threads.size, len(tree.counts) + 1, WIDTH), dtype),
        np.empty((threads.size, n_features + 16)),
    )
    n_tasks = -(-n_queries // _PER_TASK)
    threads.run(_search_block, n_tasks, metric, tree, queries, rounded, order, best, scratch)
    return best.merged()
