"""The rule of classification trees (Breiman, Friedman, Olshen and Stone, 1984).

A large node is split between the bins of the whole data. A small one, or one that those bins cannot
split, gets a bin for each of its own values, so any two distinct values can be separated.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.trees.bins import MISSING, Bins, threshold_between
from fastcls.kernels.trees.grower import BY_VALUE, CUT, Grower, Limits, Nodes
from fastcls.kernels.trees.impurity import (
    ABOVE,
    BELOW,
    LANES,
    SCORE,
    SIDE,
    TIE,
    Members,
    compare_pairs,
    scan_bins,
)
from fastcls.kernels.trees.tree import (
    FEATURE,
    IMPURITY,
    MISSING_LEFT,
    THRESHOLD,
    VALUES,
    WEIGHT,
    Tree,
)
from fastcls.runtime.access import element, own, prefetch
from fastcls.runtime.jit import inline
from fastcls.runtime.memory import aligned
from fastcls.runtime.random import below
from fastcls.runtime.threads import Crew, Team, subtasks
from fastcls.runtime.vectors import maximum, minimum

_FEW = 40  # rows, up to which comparing all pairs is the fastest
EXACT_ROWS = 5000  # a lone tree on no more rows tries every threshold; also the most fresh bins
_AHEAD = 12
_FEATURE, _THRESHOLD, _CUT, _SIDE = range(1, 5)  # after SCORE, in a batch's best split


class Settings(NamedTuple):
    limits: Limits
    criterion: Any
    is_random: bool  # one threshold for each feature, drawn evenly
    min_gain: float
    max_features: int


class _Scratch(NamedTuple):
    """For each thread."""

    table: np.ndarray
    sums: np.ndarray
    values: np.ndarray
    found: np.ndarray
    keys: np.ndarray  # a node's values of one feature, to sort
    owners: np.ndarray  # their rows
    ends: np.ndarray  # of each code's run among them
    lows: np.ndarray  # (LANES, fresh bins)
    highs: np.ndarray
    starts: np.ndarray
    totals: np.ndarray
    places: np.ndarray  # each class's number in the node
    bests: np.ndarray  # for each batch of features


@inline
def _sort(keys: np.ndarray, owners: np.ndarray) -> None:
    """Shell's method: the runs here are mostly a few values long."""
    gap = 1
    while gap < len(keys) // 9:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(keys)):
            key, owner, at = element(keys, i), element(owners, i), np.uintp(i)
            while at >= np.uintp(gap) and keys[at - np.uintp(gap)] > key:
                keys[at], owners[at] = keys[at - np.uintp(gap)], owners[at - np.uintp(gap)]
                at -= np.uintp(gap)
            keys[at], owners[at] = key, owner
        gap //= 3


class ClassRule(NamedTuple):
    rows: np.ndarray
    bins: Bins
    labels: np.ndarray
    by_class: np.ndarray  # the row numbers
    settings: Settings
    exact_rows: int  # the largest node that gets fresh bins
    weights: np.ndarray  # (trees, rows)
    seeds: np.ndarray
    features: np.ndarray  # (trees, those it may use), shuffled as it goes
    scratch: _Scratch

    @inline
    def start(self, nodes: Nodes, number: int, thread: int) -> int:
        count = 0
        for row in self.by_class:
            nodes.order[np.uintp(count)] = row
            count += element(self.weights, (number, row)) > 0
        return count

    @inline
    def finish(self, crew: Crew, nodes: Nodes, number: int) -> None:
        pass

    @inline
    def _describe(self, nodes: Nodes, node: int, weights: np.ndarray, scratch: _Scratch) -> Members:
        rows, numbers, n_classes, weight, at = (
            nodes.order[nodes.span(node)],
            nodes.numbers[node],
            0,
            0.0,
            0,
        )
        for column in range(VALUES, len(numbers)):
            numbers[column] = 0
        while at < len(rows):
            label, total = element(self.labels, element(rows, at)), 0.0
            scratch.starts[n_classes], scratch.places[label] = at, n_classes
            while at < len(rows) and element(self.labels, element(rows, at)) == label:
                total, at = total + element(weights, element(rows, at)), at + 1
            numbers[VALUES + label] = scratch.totals[n_classes] = total
            n_classes, weight = n_classes + 1, weight + total
        scratch.starts[n_classes], impurity = at, 0.0
        for c in range(n_classes):
            share = numbers[VALUES + self.labels[rows[scratch.starts[c]]]] = (
                scratch.totals[c] / weight
            )
            impurity += self.settings.criterion.impurity(share)
        numbers[IMPURITY], numbers[WEIGHT] = impurity, weight
        least = self.settings.criterion.min_weight_share * nodes.numbers[0, WEIGHT]
        return Members(rows, weights, scratch.starts, scratch.totals[:n_classes], weight, least)

    @inline
    def open(
        self, crew: Crew, nodes: Nodes, number: int, thread: int, first: int, stop: int
    ) -> None:
        scratch, settings, features = (
            own(self.scratch, thread),
            self.settings,
            self.features[number],
        )
        for node in range(first, stop):
            members = self._describe(nodes, node, self.weights[number], scratch)
            if len(members.totals) < 2 or not nodes.may_split(node):
                continue
            whole, seed = nodes.numbers[0, WEIGHT], self.seeds[number] + (node << 32)
            best, tried, is_fresh = (
                -1,
                0,
                settings.is_random or len(members.rows) <= self.exact_rows,
            )
            # Draw further features while none has a split; then all again with fresh bins.
            while best < 0 and (tried < len(features) or not is_fresh):
                tried, is_fresh = (0, True) if tried == len(features) else (tried, is_fresh)
                count = minimum(settings.max_features, len(features) - tried)
                for at in range(tried, tried + count):
                    other = at + below(seed, at, len(features) - at)
                    features[at], features[other] = features[other], features[at]
                n_batches, drawn = (count + LANES - 1) // LANES, features[tried : tried + count]
                helpers = crew if len(members.rows) * n_batches > 400 else Crew(0, 1)
                _search(
                    helpers,
                    n_batches,
                    (self, thread, members, drawn, is_fresh, seed, scratch.bests),
                )
                tried, score = tried + count, -np.inf
                for batch in range(n_batches):
                    if scratch.bests[batch, SCORE] > score + TIE * members.weight:
                        best, score = batch, scratch.bests[batch, SCORE]
            if best >= 0:
                found, risk = scratch.bests[best], members.weight * nodes.numbers[node, IMPURITY]
                gain = risk - settings.criterion.risk(found[SCORE], members.weight)
                if gain / whole + 1e-14 >= settings.min_gain or settings.min_gain == 0:
                    nodes.gains[node], nodes.numbers[node, THRESHOLD] = gain, found[_THRESHOLD]
                    nodes.links[node, FEATURE], nodes.links[node, CUT] = (
                        found[_FEATURE],
                        found[_CUT],
                    )
                    nodes.links[node, MISSING_LEFT] = found[_SIDE]

    @inline
    def count_codes(
        self, node: Members, features: np.ndarray, n_bins: int, width: int, table: np.ndarray
    ) -> None:
        codes, last, cells = self.bins.codes, len(node.rows) - 1, table.reshape(-1)
        for c in range(width):
            is_count = c == len(node.totals)
            for at in range(
                0 if is_count else node.starts[c], last + 1 if is_count else node.starts[c + 1]
            ):
                row = element(node.rows, at)
                prefetch(codes, (element(node.rows, minimum(at + _AHEAD, last)), features[0]))
                weight = 1.0 if is_count else element(node.weights, row)
                for lane in range(LANES):  # a fixed count unrolls
                    if lane < len(features):
                        code = minimum(
                            np.intp(element(codes, (row, element(features, lane)))), n_bins
                        )
                        cells[np.uintp(code * (width * LANES) + c * LANES + lane)] += weight

    @inline
    def count_afresh(
        self,
        node: Members,
        feature: int,
        lane: int,
        shape: tuple[int, int],
        places: np.ndarray,
        seed: int,
        scratch: _Scratch,
    ) -> None:
        """Sort by code and then by value, and give each value a bin, as far as the bins go."""
        (n_bins, width), codes, keys, owners, ends = (
            shape,
            self.bins.codes,
            scratch.keys,
            scratch.owners,
            scratch.ends,
        )
        for code in range(len(ends)):
            ends[code] = 0
        for row in node.rows:
            ends[np.uintp(np.intp(element(codes, (row, feature))) + 1)] += 1
        for code in range(MISSING):
            ends[code + 1] += ends[code]
        for row in node.rows:
            code = element(codes, (row, feature))
            keys[np.uintp(ends[code])], owners[np.uintp(ends[code])] = (
                element(self.rows, (row, feature)),
                row,
            )
            ends[code] += 1
        first, n_known, n_distinct = 0, ends[MISSING - 1], 0
        for code in range(self.bins.sizes[feature] * self.bins.is_lossy[feature]):
            if ends[code] > first + 1:
                _sort(keys[first : ends[code]], owners[first : ends[code]])
            first = ends[code]
        for at in range(n_known):
            n_distinct += at == 0 or element(keys, at) != element(keys, at - 1)
        share = below(seed, ~feature, 2**50) / 2**50
        limit = keys[0] * (1 - share) + keys[maximum(n_known - 1, 0)] * share
        rank, previous = -1, -1
        for at in range(len(node.rows)):
            key, row = element(keys, at), element(owners, at)
            rank += at == 0 or key != element(keys, at - 1)
            slot = rank if n_distinct <= n_bins else rank * n_bins // n_distinct
            if self.settings.is_random:
                slot, key = (
                    int(key > limit or (rank > 0 and rank == n_distinct - 1)),
                    minimum(limit, np.nextafter(keys[maximum(n_known - 1, 0)], -np.inf)),
                )
            slot = slot if at < n_known else n_bins
            if slot != previous:
                scratch.lows[lane, slot], previous = key, slot
            scratch.highs[lane, slot] = key
            scratch.table[slot * width + places[self.labels[row]], lane] += node.weights[row]
            if width > len(node.totals):
                scratch.table[slot * width + width - 1, lane] += 1


@subtasks
def _search(
    batch: int,
    helper: int,
    rule: ClassRule,
    thread: int,
    node: Members,
    drawn: np.ndarray,
    is_fresh: bool,
    seed: int,
    bests: np.ndarray,
) -> None:
    """The best split on LANES features. Either `thread` or `helper` is 0."""
    scratch, bins, features = (
        own(rule.scratch, thread + helper),
        rule.bins,
        drawn[batch * LANES : (batch + 1) * LANES],
    )
    criterion = rule.settings.criterion
    found, n_rows, width = (
        scratch.found,
        len(node.rows),
        len(node.totals) + (criterion.min_leaf > 1),
    )
    n_bins, is_lossy, has_missing = 1, False, False
    for feature in features:
        n_bins, is_lossy = maximum(n_bins, bins.sizes[feature]), is_lossy | bins.is_lossy[feature]
        has_missing |= bins.has_missing[feature]
    is_fresh = rule.settings.is_random or (is_fresh and is_lossy)
    by_pairs = n_rows <= (_FEW if is_lossy else minimum(_FEW, n_bins)) and not (
        has_missing or rule.settings.is_random
    )
    if by_pairs:
        for at in range(n_rows):
            row = element(node.rows, at)
            for lane in range(len(features)):
                scratch.values[np.uintp(at), np.uintp(lane)] = element(
                    rule.rows, (row, element(features, lane))
                )
            scratch.values[at, LANES] = element(node.weights, row)
        compare_pairs(criterion, node, scratch.values, found)
    else:
        if is_fresh:
            n_bins = 2 if rule.settings.is_random else minimum(n_rows, scratch.lows.shape[1] - 1)
            for lane in range(len(features)):
                rule.count_afresh(
                    node,
                    features[lane],
                    lane,
                    (n_bins, width),
                    rule.scratch.places[thread],
                    seed,
                    scratch,
                )
        else:
            rule.count_codes(node, features, n_bins, width, scratch.table)
        scan_bins(criterion, node, scratch.table, n_bins, scratch.sums, found)
    lane, best = 0, bests[batch]
    for other in range(1, len(features)):
        lane = other if found[SCORE, other] > found[SCORE, lane] + TIE * node.weight else lane
    best[SCORE], best[_FEATURE], best[_SIDE] = found[SCORE, lane], features[lane], found[SIDE, lane]
    low, high, best[_CUT] = found[BELOW, lane], found[ABOVE, lane], BY_VALUE
    if not by_pairs:
        left, right = int(low), int(high)
        if is_fresh:
            low, high = scratch.highs[lane, left], scratch.lows[lane, right]
        else:
            low, high, best[_CUT] = (
                bins.highs[features[lane], left],
                bins.lows[features[lane], right],
                left,
            )
        low = np.inf if right == n_bins else low  # the missing values against all others
    best[_THRESHOLD] = threshold_between(low, high)


class ClassGrower:
    """Grows trees on the same binned rows, `batch_size` at a time."""

    def __init__(
        self,
        rows: np.ndarray,
        bins: Bins,
        labels: np.ndarray,
        n_classes: int,
        settings: Settings,
        n_trees: int,
        team: Team,
    ) -> None:
        """`n_trees` are due in all, or 1 if each must be as exact as a lone tree."""
        (n_rows, size), n = rows.shape, team.size
        self.batch_size = min(n_trees, n * int(np.clip(2**22 // (n_rows * (n_classes + 8)), 1, 16)))
        self.grower = Grower(
            rows,
            bins,
            settings.limits,
            settings.criterion.min_leaf,
            self.batch_size,
            (n_classes, 0, 0),
            team,
        )
        n_fresh = max(256, min(n_rows, EXACT_ROWS)) + 1
        table = aligned((n, n_fresh * (n_classes + 1), LANES), float, zeroed=True)
        scratch = _Scratch(
            table,
            aligned((n, n_classes + 1, LANES), float),
            aligned((n, _FEW, 2 * LANES), float, zeroed=True),
            aligned((n, 4, LANES), float),
            np.empty((n, n_rows)),
            np.empty((n, n_rows), np.int32),
            np.empty((n, 272), np.int32),
            np.empty((n, LANES, n_fresh)),
            np.empty((n, LANES, n_fresh)),
            np.empty(
                (n, n_classes + 17), np.intp
            ),  # the spare keeps threads off each other's lines
            np.empty((n, n_classes + 16)),
            np.empty((n, n_classes + 16), np.intp),
            np.empty((n, -(-size // LANES) + 2, LANES)),
        )
        keys, nothing = labels.astype(np.min_scalar_type(n_classes)), np.empty(0)
        exact_rows = _FEW if n_trees > 1 else EXACT_ROWS if n_rows <= EXACT_ROWS else 256
        by_class = np.argsort(keys, kind="stable").astype(np.int32)
        self.rule = ClassRule(
            rows,
            bins,
            labels.astype(np.int32),
            by_class,
            settings,
            exact_rows,
            nothing,
            nothing,
            nothing,
            scratch,
        )

    def grow(
        self, weights: np.ndarray, seeds: np.ndarray, features: np.ndarray | None = None
    ) -> list[Tree]:
        """Each argument has a line for each tree. Some weight of each must be positive."""
        if features is None:
            features = np.tile(np.arange(self.rule.rows.shape[1]), (len(seeds), 1))
        if not 1e-50 < (heaviest := weights.max()) < 1e50:  # cubes of weights must stay in range
            weights = weights / heaviest
        rule = self.rule._replace(
            weights=weights, seeds=np.array(seeds, np.int64), features=np.array(features, np.intp)
        )
        return self.grower.grow(rule, len(seeds))
