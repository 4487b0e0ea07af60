"""The rule of classification trees (Breiman, Friedman, Olshen and Stone, 1984).

A node is first split between the bins of the whole data. A bound then shows which bins could hold a
better split, and only their rows are sorted: see `inside`.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.trees.bins import Bins, threshold_between
from fastcls.kernels.trees.grower import BY_VALUE, CUT, Grower, Limits, Nodes
from fastcls.kernels.trees.histograms import count_about_draws, count_codes
from fastcls.kernels.trees.impurity import (
    ABOVE,
    BELOW,
    BOUND,
    BY_BINS,
    HOW,
    LANES,
    N_LINES,
    SCORE,
    SIDE,
    TIE,
    Entropy,
    Gini,
    Members,
    compare_pairs,
    scan_bins,
)
from fastcls.kernels.trees.inside import Sorting, mark_bins, search_inside
from fastcls.kernels.trees.tree import (
    FEATURE,
    IMPURITY,
    MISSING_LEFT,
    THRESHOLD,
    VALUES,
    WEIGHT,
    Tree,
)
from fastcls.runtime import SERIAL, Array, PoolHandle, Threads, aligned, inline, parallel_for
from fastcls.runtime.random import below
from fastcls.runtime.simd.access import element, load, own, store
from fastcls.runtime.simd.lanes import bits, lane_numbers
from fastcls.runtime.simd.vectors import Lanes, fill, maximum, minimum, where

_FEW = 40  # rows, up to which comparing all pairs is the fastest


class TreeOptions(NamedTuple):
    limits: Limits
    criterion: Gini | Entropy
    is_random: bool  # one threshold for each feature, drawn evenly
    min_gain: float
    max_features: int


class _Scratch(NamedTuple):
    """For each thread."""

    table: Array
    sums: Array
    values: Array
    scores: Array
    starts: Array
    totals: Array
    places: Array  # each class's number in the node
    results: Array  # (batches of features, N_LINES, LANES)
    marks: Array  # (batches, bins): a bit for each lane
    doubts: Array  # the places of the features to look inside


class ClassRule(NamedTuple):
    rows: Array
    bins: Bins
    labels: Array
    by_class: Array  # the row numbers
    options: TreeOptions
    weights: Array  # (trees, rows)
    seeds: Array
    features: Array  # (trees, those it may use), shuffled as it goes
    scratch: _Scratch
    sorting: Sorting

    @inline
    def start(self, nodes: Nodes, number: int, thread: int) -> int:
        count = 0
        for row in self.by_class:
            nodes.order[np.uintp(count)] = row
            count += element(self.weights, (number, row)) > 0
        return count

    @inline
    def column(self, nodes: Nodes, node: int, number: int) -> tuple[Array, Array, int]:
        return self.rows, self.bins.codes, nodes.links[node, FEATURE]

    @inline
    def finish(self, pool: PoolHandle, nodes: Nodes, number: int) -> None:
        pass

    @inline
    def _describe(self, nodes: Nodes, node: int, weights: Array, scratch: _Scratch) -> Members:
        rows = nodes.order[nodes.span(node)]
        numbers = nodes.numbers[node]
        n_classes = 0
        weight = 0.0
        at = 0
        for column in range(VALUES, len(numbers)):
            numbers[column] = 0
        while at < len(rows):
            label, total = element(self.labels, element(rows, at)), 0.0
            scratch.starts[n_classes], scratch.places[label] = at, n_classes
            while at < len(rows) and element(self.labels, element(rows, at)) == label:
                total = total + element(weights, element(rows, at))
                at = at + 1
            numbers[VALUES + label] = scratch.totals[n_classes] = total
            n_classes, weight = n_classes + 1, weight + total
        scratch.starts[n_classes], impurity, criterion = at, 0.0, self.options.criterion
        for c in range(n_classes):
            share = numbers[VALUES + self.labels[rows[scratch.starts[c]]]] = (
                scratch.totals[c] / weight
            )
            impurity += criterion.impurity(share)
        numbers[IMPURITY], numbers[WEIGHT] = impurity, weight
        least = criterion.min_weight_share * nodes.numbers[0, WEIGHT]
        totals = scratch.totals[:n_classes]
        return Members(rows, weights, scratch.starts, totals, scratch.places, weight, least)

    @inline
    def _best_place(
        self, pool: PoolHandle, thread: int, node: Members, drawn: Array, seed: int
    ) -> int:
        """Which of the drawn features has the best split in the thread's results, or -1."""
        scratch = own(self.scratch, thread)
        n_batches = (len(drawn) + LANES - 1) // LANES
        helpers = pool if len(node.rows) * n_batches > 400 else SERIAL
        _search(helpers, n_batches, (self, thread, node, drawn, seed))
        results, n_doubts = scratch.results, 0
        best = _leader(results, len(drawn), TIE * node.weight)
        floor = results[best // LANES, SCORE, best % LANES] - TIE * node.weight
        for at in range(len(drawn)):
            scratch.doubts[n_doubts] = at
            n_doubts += element(results, (at >> 3, BOUND, at & 7)) > floor
        if n_doubts:
            helpers = pool if len(node.rows) * n_doubts > 1000 else SERIAL
            _look_inside(helpers, n_doubts, (self, thread, node, drawn))
            best = _leader(results, len(drawn), TIE * node.weight)
        return best if results[best // LANES, SCORE, best % LANES] > -np.inf else -1

    @inline
    def _propose(self, nodes: Nodes, node: int, feature: int, found: Array, gain: float) -> None:
        low, high, cut = found[BELOW], found[ABOVE], int(found[HOW])
        if cut == BY_BINS:
            cut, is_missing = int(low), high >= self.bins.sizes[feature]
            low = np.inf if is_missing else self.bins.highs[feature, cut]  # against all others
            high = self.bins.lows[feature, int(high)]
        nodes.gains[node], nodes.numbers[node, THRESHOLD] = gain, threshold_between(low, high)
        nodes.links[node, FEATURE], nodes.links[node, CUT] = feature, cut
        nodes.links[node, MISSING_LEFT] = found[SIDE]

    @inline
    def open(
        self, pool: PoolHandle, nodes: Nodes, number: int, thread: int, first: int, stop: int
    ) -> None:
        """A node draws further features while none has a split."""
        scratch = own(self.scratch, thread)
        options = self.options
        features = self.features[number]
        for node in range(first, stop):
            members = self._describe(nodes, node, self.weights[number], scratch)
            if len(members.totals) < 2 or not nodes.may_split(node):
                continue
            seed = self.seeds[number] + (node << 32)
            for tried in range(0, len(features), options.max_features):
                drawn = features[tried : tried + options.max_features]
                for at in range(tried, tried + len(drawn)):
                    other = at + below(seed, at, len(features) - at)
                    features[at], features[other] = features[other], features[at]
                best = self._best_place(pool, thread, members, drawn, seed)
                if best < 0:
                    continue
                found = scratch.results[best // LANES, :, best % LANES]
                risk = members.weight * nodes.numbers[node, IMPURITY]
                gain = risk - options.criterion.risk(found[SCORE], members.weight)
                is_enough = gain / nodes.numbers[0, WEIGHT] + 1e-14 >= options.min_gain
                if is_enough or options.min_gain == 0:
                    self._propose(nodes, node, drawn[best], found, gain)
                break


@inline
def _leader(results: Array, count: int, tie: float) -> int:
    best, highest = 0, -np.inf
    for at in range(count):
        score = element(results, (at >> 3, SCORE, at & 7))
        if score > highest + tie:
            best, highest = at, score
    return best


assert LANES == 8, "places are split into batches and lanes by shifts"


@inline
def _compare_rows(
    rule: ClassRule, node: Members, features: Array, scratch: _Scratch, out: Array
) -> None:
    for at in range(len(node.rows)):
        row = element(node.rows, at)
        for lane in range(len(features)):
            value = element(rule.rows, (row, element(features, lane)))
            scratch.values[np.uintp(at), np.uintp(lane)] = value
        scratch.values[at, LANES] = element(node.weights, row)
    compare_pairs(rule.options.criterion, node, scratch.values, out)


@inline
def _floors(rule: ClassRule, node: Members, features: Array, out: Array) -> Lanes:
    """From the batch's own best. No bin of a feature is looked into if each holds one value."""
    best = -np.inf
    for lane in range(len(features)):
        best = maximum(best, out[SCORE, lane])
    floors = fill(out, np.inf, LANES)
    for lane in range(len(features)):
        if rule.bins.is_lossy[features[lane]]:
            floors = where(lane_numbers(floors) == lane, best - TIE * node.weight, floors)
    return floors


@parallel_for
def _search(
    batch: int, helper: int, rule: ClassRule, thread: int, node: Members, drawn: Array, seed: int
) -> None:
    """The best split on each of LANES features. Either `thread` or `helper` is 0."""
    scratch, out = own(rule.scratch, thread + helper), rule.scratch.results[thread, batch]
    features, bins = drawn[batch * LANES : (batch + 1) * LANES], rule.bins
    criterion, is_random = rule.options.criterion, rule.options.is_random
    width = len(node.totals) + (criterion.min_leaf > 1)
    zeros = fill(out, 0.0, LANES)
    n_bins, is_lossy, has_missing = 1, False, False
    for feature in features:
        n_bins, is_lossy = maximum(n_bins, bins.sizes[feature]), is_lossy | bins.is_lossy[feature]
        has_missing |= bins.has_missing[feature]
    store(out, (BOUND, 0), zeros - np.inf)
    store(out, (HOW, 0), zeros + BY_VALUE)
    if len(node.rows) <= (_FEW if is_lossy else minimum(_FEW, n_bins)) and not (
        has_missing or is_random
    ):
        return _compare_rows(rule, node, features, scratch, out)
    if is_random:
        n_bins, is_lossy = 2, False
        limits = count_about_draws(rule.rows, node, features, seed, scratch.table, width)
        store(scratch.values, (0, 0), limits)
    else:
        count_codes(bins.codes, node, features, (n_bins, width), scratch.table)
        store(out, (HOW, 0), zeros + BY_BINS)
    scores = scratch.scores[: 2 if is_lossy else 0]
    scan_bins(criterion, node, scratch.table, n_bins, scratch.sums, scores, out)
    if is_random:
        is_missing = load(out, (ABOVE, 0), LANES) == n_bins
        limits = where(is_missing, np.inf, load(scratch.values, (0, 0), LANES))
        store(out, (BELOW, 0), limits)
        store(out, (ABOVE, 0), limits)
    elif is_lossy:
        marks = rule.scratch.marks[thread, batch, :n_bins]
        floors = _floors(rule, node, features, out)
        bounds = mark_bins(criterion, node, scratch.table, scores, floors, scratch.sums, marks)
        # A threshold lies midway between the values beside it, not the bins.
        contenders = load(out, (SCORE, 0), LANES) > floors
        store(
            out,
            (BOUND, 0),
            where(contenders, maximum(bounds, load(out, (SCORE, 0), LANES)), bounds),
        )
        for lane in range(len(features)):
            if bits(contenders) >> lane & 1:
                marks[int(out[BELOW, lane])] |= 1 << lane
                marks[minimum(int(out[ABOVE, lane]), n_bins - 1)] |= 1 << lane


@parallel_for
def _look_inside(
    doubt: int, helper: int, rule: ClassRule, thread: int, node: Members, drawn: Array
) -> None:
    scratch, at = own(rule.scratch, thread + helper), rule.scratch.doubts[thread, doubt]
    memory = scratch.table.reshape(-1), scratch.sums.reshape(-1), own(rule.sorting, thread + helper)
    marks, out = rule.scratch.marks[thread, at // LANES], rule.scratch.results[thread, at // LANES]
    search_inside(rule, node, drawn[at], at % LANES, marks, memory, out)


def in_range(weights: Array) -> Array:
    """So that their cubes neither overflow nor vanish."""
    heaviest = weights.max()
    return weights if 1e-50 < heaviest < 1e50 else weights / heaviest


class ClassGrower:
    """Grows trees on the same binned rows, `batch_size` at a time."""

    def __init__(
        self,
        rows: Array,
        bins: Bins,
        labels: Array,
        n_classes: int,
        options: TreeOptions,
        n_trees: int,
        threads: Threads,
    ) -> None:
        """`n_trees` are due in all, or 1 if each waits for the one before."""
        n_rows, n = len(rows), threads.size
        self.batch_size = min(n_trees, n * int(np.clip(2**19 // (n_rows * (n_classes + 8)), 1, 16)))
        self.grower = Grower(
            n_rows,
            rows.size,
            options.limits,
            options.criterion.min_leaf,
            self.batch_size,
            (n_classes, 0, 0),
            threads,
        )
        n_batches = -(-options.max_features // LANES)
        scratch = _Scratch(
            table=aligned((n, 256 * (n_classes + 1), LANES), float, zeroed=True),
            sums=aligned((n, n_classes + 1, LANES), float),
            values=aligned((n, _FEW, 2 * LANES), float, zeroed=True),
            scores=aligned((n, 2, 256, LANES), float),
            # The spares keep threads off each other's cache lines.
            starts=np.empty((n, n_classes + 17), np.intp),
            totals=np.empty((n, n_classes + 16)),
            places=np.empty((n, n_classes + 16), np.intp),
            results=aligned((n, n_batches, N_LINES, LANES), float),
            marks=aligned((n, n_batches, 256), np.uint8),
            doubts=np.empty((n, options.max_features + 16), np.intp),
        )
        sorting = Sorting(  # only the pages that come to be used take memory
            slots=aligned((n, 256), np.intp),
            ends=aligned((n, 256), np.intp),
            picks=np.empty((n, 2, n_rows + 16), np.int32),
            values=np.empty((n, 2, n_rows), rows.dtype),
            entries=np.empty((n, 2, n_rows), np.int64),
            starts=np.empty((n, 4, 256), np.int32),
        )
        keys, nothing = labels.astype(np.min_scalar_type(n_classes)), np.empty(0)
        self.rule = ClassRule(
            rows=rows,
            bins=bins,
            labels=labels.astype(np.int32),
            by_class=np.argsort(keys, kind="stable").astype(np.int32),
            options=options,
            weights=nothing,
            seeds=nothing,
            features=nothing,
            scratch=scratch,
            sorting=sorting,
        )

    def grow(self, weights: Array, seeds: Array, features: Array | None = None) -> list[Tree]:
        """Each argument has a line for each tree. Some weight of each must be positive."""
        if features is None:
            features = np.tile(np.arange(self.rule.rows.shape[1]), (len(seeds), 1))
        rule = self.rule._replace(
            weights=in_range(weights),
            seeds=np.array(seeds, np.int64),
            features=np.array(features, np.intp),
        )
        return self.grower.grow(rule, len(seeds))
