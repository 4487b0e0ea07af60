"""The rule of classification trees on sorted columns, for all that bins do not serve.

That is sparse rows, several outputs, monotonic features and categories. Its splits are exact, and
its time and memory follow the non-zero values.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.types import Rows
from fastcls.kernels.trees.classes import TreeOptions, in_range
from fastcls.kernels.trees.columns import sort_entries, sorted_columns
from fastcls.kernels.trees.grower import BY_CATEGORY, BY_VALUE, CUT, PARENT, Grower, Nodes
from fastcls.kernels.trees.scans import (
    COLUMN,
    GOES_LEFT,
    LIMIT,
    MIDDLE,
    RANK,
    SCORE,
    SIDE,
    SPLIT_CELLS,
    Node,
    Scanner,
    Scratch,
)
from fastcls.kernels.trees.tree import (
    COUNT,
    FEATURE,
    IMPURITY,
    LEFT,
    MISSING_LEFT,
    THRESHOLD,
    VALUES,
    WEIGHT,
    Tree,
)
from fastcls.runtime import Array, PoolHandle, Threads, inline, parallel_for
from fastcls.runtime.parallel.tasks import even_range
from fastcls.runtime.random import below
from fastcls.runtime.simd.access import element, own, prefetch
from fastcls.runtime.simd.vectors import maximum, minimum

_HEAVIEST, _LOWER, _UPPER, _MIDDLE = range(-4, 0)  # a node's further numbers
_MARK, _N_ENTRIES = range(-2, 0)  # and links
# Costs, in units of reading one entry of a column.
_COLUMN_COST, _SORT_COST, _TASK_COST = 12, 10, 8000
_TASKS_A_THREAD = 2
_AHEAD = 8
_MOST_SORTED = 2**22  # entries, in a thread's memory


class _PerTree(NamedTuple):
    marks: Array  # of each row's node. The larger of two children may keep its parent's
    is_drawn: Array
    values: Array  # (rows, 1): of the column that last divided a node
    codes: Array
    shown: Array  # that column, first


class _PerThread(NamedTuple):
    entries: Array  # (2, as many as a node may sort)
    digits: Array
    totals: Array
    best: Array  # (tasks, SPLIT_CELLS)


class _Search(NamedTuple):
    node: Node
    mark: int
    tree: _PerTree
    drawn: Array  # the columns; none for all
    is_by_rows: bool
    best: Array  # for each task


class SortedRule(NamedTuple):
    scanner: Scanner
    min_gain: float
    n_drawn: int
    takes_all: bool  # whether each node tries every column
    is_whole: bool  # whether all weights are, so that their sums can be subtracted
    weights: Array  # (trees, rows)
    seeds: Array
    choices: Array  # (trees, the columns that it may use), shuffled as it goes
    trees: _PerTree
    threads: _PerThread
    scratch: Scratch

    @inline
    def start(self, nodes: Nodes, number: int, thread: int) -> int:
        count = 0
        for row in range(len(nodes.order)):
            self.trees.marks[number, row] = -1
            nodes.order[np.uintp(count)] = row
            count += element(self.weights, (number, row)) > 0
        return count

    @inline
    def finish(self, pool: PoolHandle, nodes: Nodes, number: int) -> None:
        for node in range(nodes.size()):
            if nodes.links[node, LEFT] >= 0:
                nodes.links[node, FEATURE] = self.scanner.columns.features[
                    nodes.links[node, FEATURE]
                ]

    @inline
    def column(self, nodes: Nodes, node: int, number: int) -> tuple[Array, Array, int]:
        columns, tree = self.scanner.columns, own(self.trees, number)
        for entry in range(columns.starts[tree.shown[0]], columns.starts[tree.shown[0] + 1]):
            tree.values[np.uintp(element(columns.rows, entry)), 0] = 0
        column = tree.shown[0] = nodes.links[node, FEATURE]
        for entry in range(columns.starts[column], columns.starts[column + 1]):
            tree.values[np.uintp(element(columns.rows, entry)), 0] = element(columns.values, entry)
        if nodes.links[node, CUT] == BY_CATEGORY:
            for row in nodes.order[nodes.span(node)]:
                tree.codes[row, 0] = minimum(tree.values[row, 0], 255.0)  # for NaN too
        return tree.values, tree.codes, 0

    @inline
    def _bound(self, nodes: Nodes, node: int) -> None:
        """Below a split on a monotonic feature, each side stays on its side of their middle."""
        numbers, parent = nodes.numbers, nodes.links[node, PARENT]
        lower, upper = -np.inf, np.inf
        if node:
            lower, upper = numbers[parent, _LOWER], numbers[parent, _UPPER]
            sign = self.scanner.signs[nodes.links[parent, FEATURE]]
            if sign and (sign > 0) == (node == nodes.links[parent, LEFT]):
                upper = numbers[parent, _MIDDLE]
            elif sign:
                lower = numbers[parent, _MIDDLE]
        numbers[node, _LOWER], numbers[node, _UPPER] = lower, upper
        numbers[node, VALUES + 1] = minimum(maximum(numbers[node, VALUES + 1], lower), upper)
        numbers[node, VALUES] = 1 - numbers[node, VALUES + 1]

    @inline
    def _add_up(self, nodes: Nodes, node: int, number: int, totals: Array) -> None:
        labels, starts = self.scanner.labels, self.scanner.columns.row_starts
        weight, heaviest, n_entries = 0.0, 0.0, 0
        for place in range(len(totals)):
            totals[place] = 0
        for row in nodes.order[nodes.span(node)]:
            self.trees.marks[number, np.uintp(row)] = node
            own_weight = element(self.weights, (number, row))
            weight, heaviest = weight + own_weight, maximum(heaviest, own_weight)
            n_entries += element(starts, row + 1) - element(starts, row)
            for output in range(labels.shape[1]):
                totals[np.uintp(element(labels, (row, output)))] += own_weight
        nodes.numbers[node, WEIGHT], nodes.numbers[node, _HEAVIEST] = weight, heaviest
        nodes.links[node, _MARK], nodes.links[node, _N_ENTRIES] = node, n_entries

    @inline
    def _subtract(self, nodes: Nodes, node: int, sibling: int, totals: Array) -> None:
        """`totals` comes as the sibling's. A split of text mostly takes off only a few rows."""
        numbers, links, parent = nodes.numbers, nodes.links, nodes.links[node, PARENT]
        for place in range(len(totals)):
            whole = np.rint(numbers[parent, VALUES + place] * numbers[parent, WEIGHT])
            totals[place] = whole - totals[place]
        numbers[node, WEIGHT] = numbers[parent, WEIGHT] - numbers[sibling, WEIGHT]
        numbers[node, _HEAVIEST], links[node, _MARK] = (
            numbers[parent, _HEAVIEST],
            links[parent, _MARK],
        )
        links[node, _N_ENTRIES] = links[parent, _N_ENTRIES] - links[sibling, _N_ENTRIES]

    @inline
    def _describe(self, nodes: Nodes, node: int, number: int, totals: Array) -> tuple[Node, int]:
        """Also the count of its rows' entries, or 0 if it is pure."""
        scanner, numbers, labels = self.scanner, nodes.numbers[node], self.scanner.labels
        weight, terms, impurity, n_present = numbers[WEIGHT], 0.0, 0.0, 0
        for place, total in enumerate(totals):
            numbers[VALUES + place] = total / weight
            if total > 0:
                terms += scanner.term(total)
                impurity += scanner.criterion.impurity(total / weight)
                n_present += 1
        numbers[IMPURITY] = impurity / labels.shape[1]
        if len(scanner.signs):
            self._bound(nodes, node)
        least = scanner.criterion.min_weight_share * nodes.numbers[0, WEIGHT]
        described = Node(
            rows=nodes.order[nodes.span(node)],
            weights=self.weights[number],
            totals=totals,
            weight=weight,
            heaviest=numbers[_HEAVIEST],
            terms=terms,
            score=scanner.score(weight, terms),
            min_weight=least,
            lower=numbers[_LOWER],
            upper=numbers[_UPPER],
            seed=self.seeds[number] + (node << 32),
        )
        return described, nodes.links[node, _N_ENTRIES] if n_present > labels.shape[1] else 0

    @inline
    def _draw(self, seed: int, choices: Array, tried: int) -> tuple[Array, int]:
        """The next columns to try, and their entries in all rows."""
        columns = self.scanner.columns
        if self.takes_all:
            return choices[:0], len(columns.rows)
        drawn, n_entries = choices[tried : tried + self.n_drawn], 0
        for at in range(tried, tried + len(drawn)):
            other = np.uintp(at + below(seed, at, len(choices) - at))
            choices[at], choices[other] = choices[other], choices[at]
        for column in drawn:
            n_entries += columns.length(column)
        return drawn, n_entries

    @inline
    def _propose(self, nodes: Nodes, node: int, described: Node, best: Array) -> None:
        gain = described.weight * nodes.numbers[node, IMPURITY]
        gain -= self.scanner.criterion.risk(best[SCORE], described.weight)
        if self.min_gain == 0 or gain / nodes.numbers[0, WEIGHT] + 1e-14 >= self.min_gain:
            links, numbers = nodes.links[node], nodes.numbers[node]
            nodes.gains[node], numbers[THRESHOLD], numbers[_MIDDLE] = (
                gain,
                best[LIMIT],
                best[MIDDLE],
            )
            links[FEATURE], links[MISSING_LEFT], links[CUT] = best[COLUMN], best[SIDE], BY_VALUE
            if np.isnan(best[LIMIT]):
                links[CUT] = BY_CATEGORY
                for word in range(4):
                    nodes.categories[node, word] = 0
                for code in range(256):
                    nodes.categories[node, code >> 6] |= int(best[GOES_LEFT + code]) << (code & 63)

    @inline
    def open(
        self, pool: PoolHandle, nodes: Nodes, number: int, thread: int, first: int, stop: int
    ) -> None:
        """A node draws further columns while none has a split."""
        tree, columns, choices = own(self.trees, number), self.scanner.columns, self.choices[number]
        totals = self.threads.totals[thread, : nodes.numbers.shape[1] - VALUES + _HEAVIEST]
        smaller = first if nodes.links[first, COUNT] < nodes.links[stop - 1, COUNT] else stop - 1
        for turn in range(stop - first):
            node = first + stop - 1 - smaller if turn else smaller
            if turn and self.is_whole:
                self._subtract(nodes, node, smaller, totals)
            else:
                self._add_up(nodes, node, number, totals)
            described, n_own = self._describe(nodes, node, number, totals)
            if not (n_own and nodes.may_split(node)):
                continue
            for tried in range(0, len(choices), self.n_drawn):
                drawn, n_entries = self._draw(described.seed, choices, tried)
                by_columns = n_entries + _COLUMN_COST * self.n_drawn
                by_rows = int(n_own * (1 + _SORT_COST * n_entries / len(columns.rows)))
                is_by_rows = by_rows < by_columns and n_own < self.threads.entries.shape[2]
                n_tasks = minimum(by_rows, by_columns) // _TASK_COST if pool.size > 1 else 1
                best = self.threads.best[thread, : maximum(1, n_tasks)]
                for column in drawn:
                    tree.is_drawn[np.uintp(column)] = 1
                _search(
                    pool,
                    len(best),
                    (
                        self,
                        thread,
                        _Search(described, nodes.links[node, _MARK], tree, drawn, is_by_rows, best),
                    ),
                )
                for column in drawn:
                    tree.is_drawn[np.uintp(column)] = 0
                leader = best[0]
                for task in range(1, len(best)):
                    if (best[task, SCORE], best[task, RANK]) > (leader[SCORE], leader[RANK]):
                        leader = best[task]
                if leader[SCORE] > -np.inf:
                    self._propose(nodes, node, described, leader)
                    break


@inline
def _share_of(owners: Array, n_columns: int, task: int, n_tasks: int) -> range:
    """Columns that hold about a task's share of the entries."""
    entries = even_range(task, n_tasks, len(owners))
    first = owners[entries.start] if task else 0
    return range(first, owners[entries.stop] if task + 1 < n_tasks else n_columns)


@parallel_for
def _search(task: int, helper: int, rule: SortedRule, thread: int, search: _Search) -> None:
    """The best split on a share of the drawn columns. Either `thread` or `helper` is 0."""
    scanner, node, columns, best = (
        rule.scanner,
        search.node,
        rule.scanner.columns,
        search.best[task],
    )
    memory, scratch = own(rule.threads, thread + helper), own(rule.scratch, thread + helper)
    scratch = Scratch(scratch.near[: len(node.totals)], scratch.table, scratch.keys, scratch.order)
    share = _share_of(columns.owners, len(columns.features), task, len(search.best))
    best[SCORE], best[RANK] = -np.inf, -1
    found, at, stop = memory.entries[0], share.start, share.stop
    if search.is_by_rows:
        at, stop = 0, columns.of_rows(node.rows, share, search.tree.is_drawn, found)
        found = memory.entries[sort_entries(memory.entries, stop, len(columns.rows), memory.digits)]
    elif len(search.drawn):
        places = even_range(task, len(search.best), len(search.drawn))
        at, stop = places.start, places.stop
    while at < stop:
        first, at = at, at + 1
        if search.is_by_rows:
            column = int(element(columns.owners, element(found, first)))
            while at < stop and element(found, at) < element(columns.starts, column + 1):
                at += 1
            entries = found[first:at]
        else:
            column = int(element(search.drawn, first)) if len(search.drawn) else first
            if first + _AHEAD < len(search.drawn):
                ahead = element(search.drawn, first + _AHEAD)
                for entry in range(minimum(columns.length(ahead), 64), -1, -16):
                    prefetch(columns.rows, element(columns.starts, ahead) + entry)
                prefetch(columns.values, element(columns.starts, ahead))
            if not scanner.could_win(node, columns.length(column), best):
                continue
            entries = found[: columns.in_node(column, search.tree.marks, search.mark, found)]
        scanner.scan(node, column, entries, scratch, best)


class SortedGrower:
    """As `ClassGrower`. With several outputs, `labels` numbers their classes one after another."""

    def __init__(
        self,
        rows: Rows,
        labels: Array,
        n_classes: int,
        options: TreeOptions,
        n_trees: int,
        threads: Threads,
        signs: Array,
        is_categorical: Array,
    ) -> None:
        """The last two have an entry for each feature, or none."""
        (n_rows, self.n_features), n = rows.shape, threads.size
        self.batch_size = size = min(n_trees, n * int(np.clip(2**18 // n_rows, 1, 8)))
        self.columns = columns = sorted_columns(rows, threads)
        self.max_features, self.has_categories = options.max_features, len(is_categorical) > 0
        widths = n_classes, -_MARK, -_HEAVIEST
        self.grower = Grower(
            n_rows, rows.size, options.limits, options.criterion.min_leaf, size, widths, threads
        )
        n_entries = max(n_rows + 1, min(len(columns.rows) + 1, _MOST_SORTED))
        nothing = np.empty(0)
        self.rule = SortedRule(
            scanner=Scanner(
                columns=columns,
                labels=labels.reshape(n_rows, -1).astype(np.int32, order="C"),
                criterion=options.criterion,
                is_random=options.is_random,
                signs=self._by_column(signs, float),
                is_categorical=self._by_column(is_categorical, bool),
            ),
            min_gain=options.min_gain,
            n_drawn=0,
            takes_all=False,
            is_whole=False,
            weights=nothing,
            seeds=nothing,
            choices=nothing,
            trees=_PerTree(
                marks=np.empty((size, n_rows + 16), np.int32),
                is_drawn=np.zeros((size, len(columns.features) + 64), np.uint8),
                values=np.zeros((size, n_rows + 8, 1)),
                codes=np.empty((size, n_rows, 1), np.uint8),
                shown=np.zeros((size, 16), np.intp),
            ),
            threads=_PerThread(
                entries=np.empty((n, 2, n_entries), np.int32),
                digits=np.empty((n, 256 + 16), np.int32),
                totals=np.empty((n, n_classes + 16)),
                best=np.zeros((n, _TASKS_A_THREAD * n, SPLIT_CELLS)),
            ),
            scratch=Scratch(
                near=np.zeros((n, n_classes + 16)),
                table=np.zeros((n, 256 if self.has_categories else 0, n_classes + 2)),
                keys=np.empty((n, 256)),
                order=np.empty((n, 256), np.intp),
            ),
        )

    def _by_column(self, values: Array, dtype: type) -> Array:
        return (np.append(values, 0)[self.columns.features] if len(values) else values).astype(
            dtype
        )

    def grow(self, weights: Array, seeds: Array, features: Array | None = None) -> list[Tree]:
        known = self.columns.features
        if features is None:
            # Features without an entry would have taken their share of the draws.
            choices = np.tile(np.arange(len(known) - 1, dtype=np.int32), (len(seeds), 1))
            n_drawn = max(1, -(-self.max_features * choices.shape[1] // self.n_features))
        else:
            places = known.searchsorted(features)
            choices = np.where(known[places] == features, places, len(known) - 1).astype(np.int32)
            n_drawn = self.max_features
        takes_all = features is None and n_drawn >= choices.shape[1]
        self.rule.trees.is_drawn[:] = takes_all
        is_whole = weights.max() * weights.shape[1] < 2**40 and (weights == np.rint(weights)).all()
        rule = self.rule._replace(
            n_drawn=n_drawn,
            takes_all=takes_all,
            is_whole=bool(is_whole) and not len(self.rule.scanner.signs),
            weights=in_range(weights),
            seeds=np.array(seeds, np.int64),
            choices=choices,
        )
        return self.grower.grow(rule, len(seeds), self.has_categories)
