"""Taking rows down many trees, in one of three ways with the same result.

Large trees: a list of (row, tree) pairs goes down a level at a time, so that the waits for their
nodes overlap. Small trees: a vector of rows tries every fork, which needs no loads by index.
Sparse rows: a row runs down the chain of left children until a fork reads one of its values.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.checks import refuse_infinity
from fastcls.kernels.data.types import Rows, SparseMatrix
from fastcls.kernels.trees.tree import FEATURE, LEFT, MISSING_LEFT, RIGHT, VALUES, Tree
from fastcls.runtime import (
    Array,
    Threads,
    aligned,
    cached,
    frozen,
    inline,
    new_result,
    task_range,
    worker,
)
from fastcls.runtime.compiler.target import PANEL_BYTES
from fastcls.runtime.simd.access import element, load, load_rest, prefetch, store
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import convert, fill, fma, maximum, minimum, where
from fastcls.runtime.tile import panel_width, transpose

_PAIRS = 512
_BLOCK_BYTES = 2**19  # of a task's rows, which stay in the L2 cache beside a tree
_CHILDREN, _FEATURE, _MISSING_RIGHT, _WORDS = 2, 4, 5, 6  # a fork's int32, after its threshold
_LANES = 4
_MOST_SLOTS = 2**22
_ALWAYS = 16  # the slot that holds 1; those before take turns at the values that no fork reads


class _Forks(NamedTuple):
    """A reference to a fork is its number, and to a leaf the complement of its number."""

    thresholds: Array  # the same memory as `links`
    links: Array
    categories: Array
    roots: Array


class _Answers(NamedTuple):
    """Tree t adds its leaf's values to `sums`; a lone value to column t, cyclically."""

    values: Array  # for each leaf
    places: Array  # its number in its tree
    sums: Array
    leaves: Array  # if it has lines, it takes the places instead
    is_odd: Array  # for each task: whether its rows hold NaN or infinity

    @inline
    def record(self, tree: int, first: int, found: Array) -> None:
        """From references to the leaves of the rows from `first` on."""
        sums, values, width = self.sums[first:], self.values, self.values.shape[1]
        if len(self.leaves):
            for row in range(len(found)):
                self.leaves[first + row, tree] = element(self.places, ~element(found, row))
        elif width == 1:
            column = np.uintp(tree % sums.shape[1])
            for row in range(len(found)):
                sums[np.uintp(row), column] += element(values, (~element(found, row), 0))
        elif width == 2:
            for row in range(len(found)):
                store(
                    sums,
                    (row, 0),
                    load(sums, (row, 0), 2) + load(values, (~element(found, row), 0), 2),
                )
        else:
            for row in range(len(found)):
                for j in range(0, width, _LANES):
                    added = load(values, (~element(found, row), j), _LANES)
                    store(sums, (row, j), load(sums, (row, j), _LANES) + added)


@inline
def _is_finite(cells: Array) -> bool:
    probe = fill(cells, 0.0, 16)
    for at in range(0, len(cells), 16):
        probe = fma(load_rest(cells, at, 16), 0.0, probe)
    return lane_sum(probe) == 0


@inline
def _category_side(forks: _Forks, fork: int, value: float) -> int:
    """An unknown category is a missing value."""
    if not 0 <= value < 256:
        return int(element(forks.links, fork + _MISSING_RIGHT))
    return ~forks.categories[fork // _WORDS, int(value) >> 6] >> (int(value) & 63) & 1


@inline
def _step(forks: _Forks, cells: Array, is_plain: bool, count: int, lists: Array) -> int:
    """Take the moving pairs down a level, and return how many move on."""
    offsets, references, moving, n_moving = lists[0], lists[1], lists[2], 0
    for at in range(count):
        pair = element(moving, at)
        fork = _WORDS * np.intp(element(references, pair))
        value = element(cells, element(offsets, pair) + element(forks.links, fork + _FEATURE))
        threshold = element(forks.thresholds, fork >> 1)
        side = np.intp(value > threshold)
        if not is_plain:
            if value != value:
                side = np.intp(element(forks.links, fork + _MISSING_RIGHT))
            elif threshold != threshold:
                side = np.intp(_category_side(forks, int(fork), value))
        child = element(forks.links, fork + _CHILDREN + side)
        references[np.uintp(pair)] = child
        prefetch(forks.links, _WORDS * maximum(child, 0) + _FEATURE)
    # Apart, as later loads would wait for each store whose address hangs on a whole step.
    for at in range(count):
        moving[np.uintp(n_moving)] = pair = element(moving, at)
        n_moving += element(references, pair) >= 0
    return n_moving


@worker
def _descend(
    task: int,
    thread: int,
    forks: _Forks,
    cells: Array,
    shape: tuple[int, int, int],
    scratch: Array,
    out: _Answers,
) -> None:
    """The lists hold each pair's offset in `cells`, its reference, and the pairs that move."""
    (n_rows, size, per_task), lists = shape, scratch[thread]
    start = task * per_task
    stop = minimum((task + 1) * per_task, n_rows)
    out.is_odd[task] = not _is_finite(cells[start * size : stop * size])
    n_together = maximum(1, _PAIRS // (stop - start))
    for lead in range(0, len(forks.roots), n_together):
        trees = range(lead, minimum(lead + n_together, len(forks.roots)))
        for first in range(start, stop, _PAIRS):
            count, n_moving = minimum(_PAIRS, stop - first), 0
            for tree in trees:
                for row in range(count):
                    pair = np.uintp((tree - lead) * count + row)
                    lists[0, pair], lists[1, pair] = (first + row) * size, forks.roots[tree]
                    lists[2, np.uintp(n_moving)] = pair
                    n_moving += forks.roots[tree] >= 0
            while n_moving:
                if out.is_odd[task] or len(forks.categories):
                    n_moving = _step(forks, cells, False, n_moving, lists)
                else:  # a loop of its own, without the tests
                    n_moving = _step(forks, cells, True, n_moving, lists)
            for tree in trees:
                out.record(tree, first, lists[1, (tree - lead) * count : (tree - lead + 1) * count])


@worker
def _sweep(
    task: int,
    thread: int,
    forks: _Forks,
    skips: tuple[Array, Array],
    rows: Array,
    per_task: int,
    scratch: tuple[Array, Array],
    out: _Answers,
) -> None:
    """A lane holds the first leaf that its row may still reach.

    A fork's line of `table` has its threshold, its first leaf, and its right side's first leaf.
    """
    (starts, table), panel, found = skips, scratch[0][thread], scratch[1][thread]
    for first in range(task * per_task, minimum((task + 1) * per_task, len(rows)), len(found)):
        count = minimum(len(found), len(rows) - first)
        transpose(rows, (first, 0), (count, len(panel)), panel, (0, 0))
        is_odd = not _is_finite(panel.reshape(-1))
        out.is_odd[task] |= is_odd
        for tree in range(len(starts) - 1):
            leaf = fill(panel, 0.0)
            for fork in range(starts[tree], starts[tree + 1]):
                values = load(panel, (element(forks.links, _WORDS * fork + _FEATURE), 0))
                if is_odd and element(forks.links, _WORDS * fork + _MISSING_RIGHT):
                    values = minimum(values, np.inf)  # for NaN
                goes_right = (values > element(table, (fork, 0))) & (
                    leaf == element(table, (fork, 1))
                )
                leaf = where(goes_right, element(table, (fork, 2)), leaf)
            store(found, 0, ~(starts[tree] + tree) - convert(leaf, found))
            out.record(tree, first, found[:count])


class _Chains(NamedTuple):
    """The nodes of all trees in preorder, so that a fork's left child follows it.

    A row's values are scattered to the slots of the features that any fork reads.
    """

    slots: Array  # of each feature, up to one past the last that is read
    stops: Array  # the slot that ends a run at each node, unless it holds 0
    nodes: Array  # (nodes, 2): its own slot and its right child, or a leaf's reference
    thresholds: Array
    roots: Array


@worker
def _run_down(
    task: int,
    thread: int,
    chains: _Chains,
    rows: tuple[Array, Array, Array],
    per_task: int,
    scratch: tuple[Array, Array],
    out: _Answers,
) -> None:
    (values, features, starts), cells, found = rows, scratch[0][thread], scratch[1][thread, :1]
    cells[_ALWAYS], last = 1, len(chains.slots) - 1
    for row in task_range(task, per_task, len(starts) - 1):
        entries = range(starts[row], starts[row + 1])
        for at in entries:
            slot = element(chains.slots, minimum(np.intp(element(features, at)), last))
            cells[np.uintp(maximum(np.intp(slot), at & 15))] += element(values, at)
        for tree, root in enumerate(chains.roots):
            node = np.intp(root)
            while True:
                while element(cells, element(chains.stops, node)) == 0:
                    node += 1
                right = element(chains.nodes, (node, 1))
                if right < 0:
                    break
                value = element(cells, element(chains.nodes, (node, 0)))
                node = np.intp(right) if value > element(chains.thresholds, node) else node + 1
            found[0] = right
            out.record(tree, row, found)
        for at in entries:
            cells[
                np.uintp(element(chains.slots, minimum(np.intp(element(features, at)), last)))
            ] = 0


def _chains(trees: list[Tree]) -> tuple[_Chains, Array]:
    """And the features that are read. If they lie far apart, `slots` goes by their places."""
    links = np.concatenate([tree.links for tree in trees])
    thresholds = np.concatenate([tree.threshold for tree in trees])
    sizes, is_fork = [len(tree.links) for tree in trees], links[:, LEFT] >= 0
    roots, used = np.cumsum(sizes) - sizes, np.unique(links[is_fork, FEATURE])
    keys = used if used.max(initial=0) < _MOST_SLOTS else np.arange(len(used))
    slots = np.zeros(keys.max(initial=0) + 2, np.int32)
    slots[keys] = _ALWAYS + 1 + np.arange(len(used))
    own = _ALWAYS + is_fork * (1 + used.searchsorted(links[:, FEATURE]))
    rights = np.where(is_fork, links[:, RIGHT] + np.repeat(roots, sizes), -(~is_fork).cumsum())
    stops = np.where(is_fork & (thresholds >= 0), own, _ALWAYS).astype(np.int32)
    nodes = np.stack([own, rights], axis=1, dtype=np.int32)
    return _Chains(slots, stops, nodes, thresholds, roots), used


class TreePredictor:
    def __init__(self, trees: list[Tree]) -> None:
        """The trees' leaves have one value each, or one for every column of the sums."""
        self.trees = trees
        parts = ((tree.links, tree.threshold, tree.categories) for tree in trees)
        links, thresholds, categories = map(np.concatenate, zip(*parts, strict=True))
        sizes = [len(tree.links) for tree in trees]
        starts, is_fork = np.cumsum(sizes) - sizes, links[:, LEFT] >= 0
        offsets, ranks = np.repeat(starts, sizes), is_fork.cumsum()
        references = np.where(is_fork, ranks - 1, ranks - 1 - np.arange(len(links)))
        forks, leaves = np.flatnonzero(is_fork), np.flatnonzero(~is_fork)
        table, chosen = np.empty((len(forks), 3)), links.take(forks, axis=0)
        table[:, 0], words = thresholds[forks], table.view(np.int32)
        words[:, _CHILDREN:_FEATURE] = references[chosen[:, :2] + offsets[forks, None]]
        words[:, _FEATURE] = chosen[:, FEATURE]
        words[:, _MISSING_RIGHT] = 1 - chosen[:, MISSING_LEFT]
        self.forks = _Forks(
            table.ravel(),
            words.ravel(),
            categories[forks] if len(categories) else categories,
            references[starts],
        )
        width, self.places = trees[0].numbers.shape[1] - VALUES, leaves - offsets[leaves]
        self.values = np.zeros((len(leaves), width if width <= 2 else -(-width // _LANES) * _LANES))
        first = 0
        for tree in trees:
            own = slice(first, first := first + tree.n_leaves)
            self.values[own, :width] = tree.numbers.take(self.places[own], axis=0)[:, VALUES:]
        self.skips = {}
        if len(forks) < PANEL_BYTES * len(trees) * 0.6 and not len(categories):
            before = np.arange(len(links)) - ranks + is_fork
            firsts = (
                before[np.c_[forks, chosen[:, RIGHT] + offsets[forks]]]
                - before[offsets[forks], None]
            )
            ends = np.append(ranks[starts] - is_fork[starts], len(forks))
            self.skips = {
                dtype: (ends, np.c_[_rounded_down(table[:, 0], dtype), firsts.astype(dtype)])
                for dtype in "fd"
            }

    @cached
    def _chains(self) -> tuple[_Chains, Array]:
        return _chains(self.trees)

    def _run_sparse(self, rows: SparseMatrix, sums: Array, leaves: Array, threads: Threads) -> None:
        if len(self.forks.categories):
            raise ValueError("Categorical features need dense X.")
        (chains, used), per_task = self._chains, max(8, 128 // len(self.trees))
        features = rows.indices
        if len(used) and used[-1] >= _MOST_SLOTS:
            places = used.searchsorted(features)
            features = np.where(used.take(places, mode="clip") == features, places, len(used))
        n_tasks = -(-rows.shape[0] // per_task)
        n = threads.size if n_tasks > 1 else 1
        scratch = np.zeros((n, len(used) + 48), rows.dtype), np.empty((n, 16), np.intp)
        out = _Answers(self.values, self.places, sums, leaves, np.empty(0, bool))
        arrays = tuple(
            frozen(np.ascontiguousarray(own)) for own in (rows.data, features, rows.indptr)
        )
        threads.run(_run_down, n_tasks, chains, arrays, per_task, scratch, out)

    def _run(self, rows: Rows, sums: Array, leaves: Array, threads: Threads) -> None:
        if not isinstance(rows, np.ndarray):
            return self._run_sparse(rows, sums, leaves, threads)
        (n_rows, size), width = rows.shape, panel_width(rows.dtype)
        most = min(2048, max(_PAIRS, _BLOCK_BYTES // (size * rows.itemsize)))
        per_task = -(-min(most, -(-n_rows // (4 * threads.size))) // 64) * 64
        out = _Answers(
            self.values, self.places, sums, leaves, np.zeros(-(-n_rows // per_task), bool)
        )
        n_tasks = len(out.is_odd)
        if self.skips and n_rows > width // 4:
            scratch = (
                aligned((threads.size, size, width), rows.dtype, zeroed=True),
                aligned((threads.size, width), np.int32),
            )
            threads.run(
                _sweep,
                n_tasks,
                self.forks,
                self.skips[rows.dtype.char],
                rows,
                per_task,
                scratch,
                out,
            )
        else:
            lists = np.empty((threads.size, 3, _PAIRS + 168), np.intp)  # not 4 KiB apart
            threads.run(
                _descend,
                n_tasks,
                self.forks,
                rows.reshape(-1),
                (n_rows, size, per_task),
                lists,
                out,
            )
        if out.is_odd.any():
            refuse_infinity(rows)

    def add_to(self, sums: Array, rows: Rows, threads: Threads) -> Array:
        """Add the values of each row's leaves. Rows may hold NaN; it finds infinity itself."""
        self._run(rows, sums, np.empty((0, 0), np.intp), threads)
        return sums

    def sums(self, rows: Rows, start: Array, threads: Threads) -> Array:
        """The same, onto `start` in every row, with a progress bar if the threads are verbose."""

        def add(part: Rows, threads: Threads) -> Array:
            sums = new_result((part.shape[0], max(len(start), self.values.shape[1])), make=np.zeros)
            if start.any():
                sums[:, : len(start)] = start
            return self.add_to(sums, part, threads)[:, : len(start)]

        return threads.map_rows(add, rows)

    def leaves(self, rows: Rows, threads: Threads) -> Array:
        """(rows, trees)."""
        leaves = new_result((rows.shape[0], len(self.forks.roots)), np.intp)
        self._run(rows, np.empty((0, 0)), leaves, threads)
        return leaves


def _rounded_down(thresholds: Array, dtype: str) -> Array:
    """A finite value of this dtype is above one only if above the threshold; infinity always is."""
    limits = np.finfo(dtype)
    near = np.clip(thresholds, limits.min, limits.max).astype(dtype)
    with np.errstate(over="ignore"):
        return np.where(near > thresholds, np.nextafter(near, -np.inf), near)
