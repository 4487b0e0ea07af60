"""Growing trees: take the next node that has a split, divide its rows, and open its children.

A `Rule` says how nodes are described and split.
The tables have more columns than a `Tree`'s while it grows, and a rule may add its own.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from fastcls.kernels.data.parameters import check_integer
from fastcls.kernels.trees.bins import MISSING
from fastcls.kernels.trees.tree import (
    COUNT,
    FEATURE,
    IMPURITY,
    LEFT,
    MISSING_LEFT,
    N_LINKS,
    RIGHT,
    THRESHOLD,
    VALUES,
    WEIGHT,
    Tree,
)
from fastcls.runtime import (
    SERIAL,
    Array,
    PoolHandle,
    Schedule,
    Threads,
    driver,
    inline,
    new_result,
    parallel_for,
    require_memory,
    worker,
)
from fastcls.runtime.simd.access import element, load, load_rest, own, prefetch, store, store_rest
from fastcls.runtime.simd.vectors import maximum, minimum

# A node has the rows order[FIRST : FIRST + COUNT]. CUT is the last bin that goes left, or else:
FIRST, DEPTH, PARENT, CUT, PLACE, N_GROWING = range(N_LINKS, N_LINKS + 6)
BY_VALUE, BY_CATEGORY = -1, -2
INSIDE_BIN = 256  # plus the bin that the threshold parts
UNSEEN = -1  # as MISSING_LEFT: the node has no missing value, so they will follow the majority
_N_NODES, _N_WAITING, _MOST_LEAVES, _MOST_DEPTH, _LEAST_SPLIT, _N_KEPT = range(6)
_PART_ROWS, _MOST_PARTS = 2048, 64
_AHEAD = 32
_DIVISIBLE_CELLS = 80_000  # rows times features, from which one tree has work for several threads


class Limits(NamedTuple):
    max_leaves: int  # 0 for no limit, and then the tree grows depth first
    max_depth: int
    min_split: int
    ccp_alpha: float


class Nodes(NamedTuple):
    """One growing tree; or, with a first axis more, a batch of them."""

    links: Array
    numbers: Array
    gains: Array
    categories: Array
    order: Array
    spare: Array  # (2, rows), for the two sides of a split
    n_left: Array  # for each part of the rows
    goes_left: Array  # for each code
    waiting: Array  # a heap of the nodes that have a split
    tallies: Array

    @inline
    def may_split(self, node: int) -> bool:
        tallies, links = self.tallies, self.links
        has_room = tallies[_MOST_LEAVES] == 0 or tallies[_N_NODES] < 2 * tallies[_MOST_LEAVES] - 1
        return (
            has_room
            and links[node, DEPTH] < tallies[_MOST_DEPTH]
            and links[node, COUNT] >= tallies[_LEAST_SPLIT]
        )

    @inline
    def size(self) -> int:
        return self.tallies[_N_NODES]

    @inline
    def span(self, node: int) -> slice:
        first = self.links[node, FIRST]
        return slice(first, first + self.links[node, COUNT])

    @inline
    def _is_sooner(self, node: int, other: int) -> bool:
        if self.tallies[_MOST_LEAVES] == 0:
            return node > other
        return self.gains[node] > self.gains[other] or (
            self.gains[node] == self.gains[other] and node < other
        )

    @inline
    def _push(self, node: int) -> None:
        at = self.tallies[_N_WAITING]
        self.tallies[_N_WAITING] += 1
        while at and self._is_sooner(node, self.waiting[(at - 1) >> 1]):
            self.waiting[at] = self.waiting[(at - 1) >> 1]
            at = (at - 1) >> 1
        self.waiting[at] = node

    @inline
    def _pop(self) -> int:
        self.tallies[_N_WAITING] -= 1
        size, heap, at = self.tallies[_N_WAITING], self.waiting, 0
        best, last = heap[0], heap[size]
        while 2 * at + 1 < size:
            child = 2 * at + 1
            child += child + 1 < size and self._is_sooner(heap[child + 1], heap[child])
            if not self._is_sooner(heap[child], last):
                break
            heap[at], at = heap[child], child
        heap[at] = last
        return best

    @inline
    def _add(self, parent: int, first: int, count: int) -> None:
        node, links = self.tallies[_N_NODES], self.links
        self.tallies[_N_NODES] += 1
        links[node, LEFT], links[node, FEATURE], links[node, PARENT] = -1, -1, parent
        links[node, FIRST], links[node, COUNT] = first, count
        links[node, DEPTH] = links[parent, DEPTH] + 1 if node else 0


class Rule(Protocol):
    """A NamedTuple that grows tree `number` of a batch, with the scratch memory of `thread`."""

    def start(self, nodes: Nodes, number: int, thread: int) -> int:
        """Put the tree's rows in `order`, and return their count."""

    def open(
        self, pool: PoolHandle, nodes: Nodes, number: int, thread: int, first: int, stop: int
    ) -> None:
        """Describe the root or two new siblings, and propose a split for each that may split."""

    def column(self, nodes: Nodes, node: int, number: int) -> tuple[Array, Array, int]:
        """Rows, their codes, and the column of these that divides a node."""

    def finish(self, pool: PoolHandle, nodes: Nodes, number: int) -> None:
        """See the whole tree."""


@parallel_for
def _sort_out(
    part: int, _: int, nodes: Nodes, node: int, n_parts: int, column: tuple[Array, Array, int]
) -> None:
    (rows, codes, feature), members = column, nodes.order[nodes.span(node)]
    first = len(members) * part // n_parts
    stop = len(members) * (part + 1) // n_parts
    left, lefts, rights = first, nodes.spare[0], nodes.spare[1]
    threshold, missing_left = nodes.numbers[node, THRESHOLD], nodes.links[node, MISSING_LEFT] == 1
    is_by_value, parted = nodes.links[node, CUT] == BY_VALUE, nodes.links[node, CUT] - INSIDE_BIN
    for at in range(first, stop):
        row = element(members, at)
        lefts[np.uintp(left)] = rights[np.uintp(first + at - left)] = row
        if is_by_value:
            value = element(rows, (row, feature))
            left += (value <= threshold) | (missing_left & (value != value))
        else:
            prefetch(codes, (element(members, minimum(at + _AHEAD, stop - 1)), feature))
            code = element(codes, (row, feature))
            if code == parted:
                left += element(rows, (row, feature)) <= threshold
            else:
                left += element(nodes.goes_left, code)
    nodes.n_left[part] = left - first


@parallel_for
def _put_back(part: int, _: int, nodes: Nodes, node: int, n_parts: int, n_left: int) -> None:
    members, before = nodes.order[nodes.span(node)], 0
    first = len(members) * part // n_parts
    stop = len(members) * (part + 1) // n_parts
    for earlier in range(part):
        before += nodes.n_left[earlier]
    for side in range(2):
        start = n_left + first - before if side else before
        count = stop - first - nodes.n_left[part] if side else nodes.n_left[part]
        source, target = nodes.spare[side, first : first + count], members[start : start + count]
        for at in range(0, count, 16):
            store_rest(target, at, load_rest(source, at, 16))


@inline
def _divide(pool: PoolHandle, nodes: Nodes, node: int, column: tuple[Array, Array, int]) -> None:
    """The rows keep their order on either side."""
    links, n_left = nodes.links, 0
    first, count, cut = links[node, FIRST], links[node, COUNT], links[node, CUT]
    if cut == BY_CATEGORY:
        for code in range(256):
            nodes.goes_left[code] = nodes.categories[node, code >> 6] >> (code & 63) & 1
    elif cut != BY_VALUE:
        for code in range(256):
            nodes.goes_left[code] = code <= cut % INSIDE_BIN
    nodes.goes_left[MISSING] = links[node, MISSING_LEFT] == 1
    n_parts = maximum(1, minimum(count // _PART_ROWS, minimum(pool.size, _MOST_PARTS)))
    _sort_out(pool, n_parts, (nodes, node, n_parts, column))
    for part in range(n_parts):
        n_left += nodes.n_left[part]
    _put_back(pool, n_parts, (nodes, node, n_parts, n_left))
    if links[node, MISSING_LEFT] == UNSEEN:
        links[node, MISSING_LEFT] = 2 * n_left > count
    links[node, LEFT] = nodes.size()
    nodes._add(node, first, n_left)
    nodes._add(node, first + n_left, count - n_left)


@inline
def _prune(nodes: Nodes, alpha: float) -> None:
    """To the least subtree that minimises risk + alpha leaves (Breiman), noting subtrees' sizes."""
    links, numbers, costs, sizes = nodes.links, nodes.numbers, nodes.gains, nodes.waiting
    for node in range(nodes.size() - 1, -1, -1):
        left = links[node, LEFT]
        costs[node] = numbers[node, IMPURITY] * numbers[node, WEIGHT] / numbers[0, WEIGHT] + alpha
        if left >= 0 and (alpha == 0 or costs[left] + costs[left + 1] < costs[node] * (1 - 1e-13)):
            costs[node] = costs[left] + costs[left + 1]
            sizes[node] = 1 + sizes[left] + sizes[left + 1]
        else:
            links[node, LEFT], sizes[node] = -1, 1
        links[node, PLACE] = -1 if node else 0
    nodes.tallies[_N_KEPT] = sizes[0]


@worker
def _copy_out(number: int, _: int, batch: Nodes, starts: Array, trees: Tree) -> None:
    """One pruned tree, in preorder, from line starts[number] on."""
    nodes, kept_numbers = own(batch, number), trees.numbers[starts[number] :]
    links, numbers, sizes = nodes.links, nodes.numbers, nodes.waiting
    for node in range(nodes.size()):
        place, left = links[node, PLACE], links[node, LEFT]
        if place >= 0:
            kept = trees.links[starts[number] + place]
            for column in range(kept_numbers.shape[1]):
                kept_numbers[place, column] = numbers[node, column]
            if len(trees.categories):
                store(
                    trees.categories,
                    (starts[number] + place, 0),
                    load(nodes.categories, (node, 0), 4),
                )
            kept[LEFT], kept[RIGHT], kept[FEATURE], kept[MISSING_LEFT] = -1, -1, -2, 0
            kept[COUNT] = links[node, COUNT]
            if left >= 0:
                kept[LEFT] = links[left, PLACE] = place + 1
                kept[RIGHT] = links[left + 1, PLACE] = place + 1 + sizes[left]
                kept[FEATURE], kept[MISSING_LEFT] = links[node, FEATURE], links[node, MISSING_LEFT]
            else:
                kept_numbers[place, THRESHOLD] = -2


@driver
def _grow(
    number: int,
    thread: int,
    pool: PoolHandle,
    rule: Rule,
    batch: Nodes,
    is_divisible: bool,
    alpha: float,
) -> bool:
    nodes, n_unpolled = own(batch, number), 0
    helpers = pool if is_divisible else SERIAL
    while True:
        first = nodes.size()
        if first == 0:
            nodes._add(-1, 0, rule.start(nodes, number, thread))
        elif nodes.tallies[_N_WAITING] and first != 2 * nodes.tallies[_MOST_LEAVES] - 1:
            chosen = nodes._pop()
            _divide(helpers, nodes, chosen, rule.column(nodes, chosen, number))
        else:
            rule.finish(helpers, nodes, number)
            _prune(nodes, alpha)
            return True
        rule.open(helpers, nodes, number, thread, first, nodes.size())
        for node in range(first, nodes.size()):
            n_unpolled += nodes.links[node, COUNT]
            if nodes.links[node, FEATURE] >= 0:
                nodes._push(node)
        if n_unpolled > _PART_ROWS:  # the clock would be a large part of a small node's time
            if pool.is_due():
                return False
            n_unpolled = 0


def schedule_trees(n_trees: int, n_values: int, threads: Threads) -> Schedule:
    return threads.schedule(n_trees, is_divisible=n_values > _DIVISIBLE_CELLS)


class Grower:
    """The memory for a batch of trees."""

    def __init__(
        self,
        n_rows: int,
        n_cells: int,
        limits: Limits,
        min_leaf: int,
        n_trees: int,
        widths: tuple[int, int, int],
        threads: Threads,
    ) -> None:
        """`widths`: a node's values, the rule's further links, and its further numbers."""
        self.n_cells, self.limits, self.threads = n_cells, limits, threads
        n_values, more_links, more_numbers = widths
        n_leaves = min(
            max(1, n_rows // min_leaf), limits.max_leaves or n_rows, 2 ** min(limits.max_depth, 40)
        )
        shape, self.n_columns = (n_trees, 2 * n_leaves), VALUES + n_values
        # Only the nodes that come to be touch their memory: in practice under a fifth of these.
        require_memory(
            n_trees * (12 * n_rows + 0.4 * n_leaves * (160 + 16 * n_values)), "Growing the trees"
        )
        self.batch = Nodes(
            links=np.empty((*shape, N_GROWING + more_links), np.int64),
            numbers=np.empty((*shape, VALUES + n_values + more_numbers)),
            gains=np.empty(shape),
            categories=np.zeros((n_trees, shape[1] if more_links else 1, 4), np.int64),
            order=np.empty((n_trees, n_rows), np.int32),
            spare=np.empty((n_trees, 2, n_rows), np.int32),
            n_left=np.empty((n_trees, _MOST_PARTS), np.intp),
            goes_left=np.empty((n_trees, 256), np.uint8),
            waiting=np.empty(shape, np.intp),
            tallies=np.empty((n_trees, 16), np.intp),
        )

    def grow(self, rule: Rule, n_trees: int, has_categories: bool = False) -> list[Tree]:
        tallies, limits, threads = self.batch.tallies[:n_trees], self.limits, self.threads
        tallies[:, :6] = 0, 0, limits.max_leaves, limits.max_depth, limits.min_split, 0
        arguments = rule, self.batch, self.n_cells > _DIVISIBLE_CELLS, float(limits.ccp_alpha)
        threads.run_driver(
            _grow, *arguments, schedule=schedule_trees(n_trees, self.n_cells, threads)
        )
        starts = list(accumulate(tallies[:, _N_KEPT].tolist(), initial=0))
        trees = Tree(
            np.empty((starts[-1], N_LINKS), np.int32),
            new_result((starts[-1], self.n_columns)),
            np.empty((starts[-1] if has_categories else 0, 4), np.int64),
        )
        threads.run(_copy_out, n_trees, self.batch, np.array(starts), trees)
        return [Tree(*(table[a:b] for table in trees)) for a, b in pairwise(starts)]


def size_limits(
    max_leaf_nodes: int | None, max_depth: int | None, min_split: int, ccp_alpha: float = 0.0
) -> Limits:
    leaves = 0 if max_leaf_nodes is None else check_integer("max_leaf_nodes", max_leaf_nodes, 2)
    depth = 2**31 if max_depth is None else check_integer("max_depth", max_depth, 1)
    return Limits(min(leaves, 2**31), depth, min_split, ccp_alpha)
