"""The rule of classification trees (Breiman, Friedman, Olshen and Stone, 1984).

A large node is split between the bins of the whole data. A small one, or one that those bins cannot
split, gets a bin for each of its own values, so any two distinct values can be separated. A tree
that may stop early also looks inside the two bins beside each cut.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.trees.bins import MISSING, Bins, threshold_between
from fastcls.kernels.trees.grower import BY_VALUE, CUT, Grower, Limits, Nodes
from fastcls.kernels.trees.histograms import count_afresh, count_codes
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
from fastcls.runtime.access import element, own
from fastcls.runtime.jit import inline
from fastcls.runtime.memory import aligned
from fastcls.runtime.pool import ALONE, Crew
from fastcls.runtime.random import below
from fastcls.runtime.threads import Team, subtasks
from fastcls.runtime.vectors import maximum, minimum

_FEW = 40  # rows, up to which comparing all pairs is the fastest
EXACT_ROWS = 5000  # a lone tree on no more rows tries every threshold; also the most fresh bins
_ALL = 0, MISSING  # as the bins in focus
_FEATURE, _THRESHOLD, _CUT, _NEXT, _SIDE = range(1, 6)  # after SCORE, in a batch's best split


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


class ClassRule(NamedTuple):
    rows: np.ndarray
    bins: Bins
    labels: np.ndarray
    by_class: np.ndarray  # the row numbers
    settings: Settings
    exact_rows: int  # the largest node that gets fresh bins
    refines: bool  # whether a cut between bins is tried again within those two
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
        return Members(
            rows, weights, scratch.starts, scratch.totals[:n_classes], scratch.places, weight, least
        )

    @inline
    def _find(
        self,
        crew: Crew,
        thread: int,
        node: Members,
        features: np.ndarray,
        seed: int,
        bests: np.ndarray,
    ) -> int:
        """The line of `bests` that holds the best split, or -1.

        It draws further features while none has a split, and then all again with fresh bins.
        """
        is_fresh = self.settings.is_random or len(node.rows) <= self.exact_rows
        focus = _ALL
        tried = 0
        while True:
            count = (
                minimum(self.settings.max_features, len(features) - tried) if focus == _ALL else 1
            )
            for at in range(tried, tried + count * (focus == _ALL)):
                other = at + below(seed, at, len(features) - at)
                features[at], features[other] = features[other], features[at]
            n_batches, drawn = (count + LANES - 1) // LANES, features[tried : tried + count]
            helpers = crew if len(node.rows) * n_batches > 400 else ALONE
            _search(helpers, n_batches, (self, thread, node, drawn, is_fresh, focus, seed, bests))
            best, score = -1, -np.inf
            for batch in range(n_batches):
                if bests[batch, SCORE] > score + TIE * node.weight:
                    best, score = batch, bests[batch, SCORE]
            if best < 0 and tried + count == len(features):
                if is_fresh:
                    return -1
                tried, is_fresh = 0, True
            elif best < 0:
                tried += count
            elif (
                self.refines
                and bests[best, _CUT] != BY_VALUE
                and self.bins.is_lossy[int(bests[best, _FEATURE])]
            ):
                while features[tried] != bests[best, _FEATURE]:
                    tried += 1
                is_fresh = True
                focus = (int(bests[best, _CUT]), minimum(int(bests[best, _NEXT]), MISSING - 1))
            else:
                return best

    @inline
    def open(
        self, crew: Crew, nodes: Nodes, number: int, thread: int, first: int, stop: int
    ) -> None:
        scratch, settings = own(self.scratch, thread), self.settings
        for node in range(first, stop):
            members = self._describe(nodes, node, self.weights[number], scratch)
            if len(members.totals) < 2 or not nodes.may_split(node):
                continue
            best = self._find(
                crew,
                thread,
                members,
                self.features[number],
                self.seeds[number] + (node << 32),
                scratch.bests,
            )
            if best < 0:
                continue
            found, risk = scratch.bests[best], members.weight * nodes.numbers[node, IMPURITY]
            gain = risk - settings.criterion.risk(found[SCORE], members.weight)
            if (
                gain / nodes.numbers[0, WEIGHT] + 1e-14 >= settings.min_gain
                or settings.min_gain == 0
            ):
                nodes.gains[node], nodes.numbers[node, THRESHOLD] = gain, found[_THRESHOLD]
                nodes.links[node, FEATURE], nodes.links[node, CUT] = found[_FEATURE], found[_CUT]
                nodes.links[node, MISSING_LEFT] = found[_SIDE]


@subtasks
def _search(
    batch: int,
    helper: int,
    rule: ClassRule,
    thread: int,
    node: Members,
    drawn: np.ndarray,
    is_fresh: bool,
    focus: tuple[int, int],
    seed: int,
    bests: np.ndarray,
) -> None:
    """The best split on LANES features. Either `thread` or `helper` is 0."""
    scratch = own(rule.scratch, thread + helper)
    bins = rule.bins
    features = drawn[batch * LANES : (batch + 1) * LANES]
    criterion = rule.settings.criterion
    found = scratch.found
    n_rows = len(node.rows)
    width = len(node.totals) + (criterion.min_leaf > 1)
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
            n_bins = 2 + minimum(
                n_rows if focus == _ALL else n_rows // 32 + 8, scratch.lows.shape[1] - 3
            )
            n_bins = 4 if rule.settings.is_random else n_bins
            for lane in range(len(features)):
                count_afresh(
                    rule, node, features[lane], focus, (lane, n_bins, width), seed, scratch
                )
        else:
            count_codes(bins.codes, node, features, (n_bins, width), scratch.table)
        scan_bins(criterion, node, scratch.table, n_bins, scratch.sums, found)
    lane, best = 0, bests[batch]
    for other in range(1, len(features)):
        lane = other if found[SCORE, other] > found[SCORE, lane] + TIE * node.weight else lane
    best[SCORE], best[_FEATURE], best[_SIDE] = found[SCORE, lane], features[lane], found[SIDE, lane]
    low, high, best[_CUT] = found[BELOW, lane], found[ABOVE, lane], BY_VALUE
    best[_NEXT] = high
    if not by_pairs:
        left, right = int(low), int(high)
        if is_fresh:
            low, high = scratch.highs[lane, left], scratch.lows[lane, right]
        else:
            low = bins.highs[features[lane], left]
            high = bins.lows[features[lane], right]
            best[_CUT] = left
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
        self.batch_size = min(n_trees, n * int(np.clip(2**19 // (n_rows * (n_classes + 8)), 1, 16)))
        self.grower = Grower(
            rows,
            bins,
            settings.limits,
            settings.criterion.min_leaf,
            self.batch_size,
            (n_classes, 0, 0),
            team,
        )
        n_fresh = max(256, min(n_rows, EXACT_ROWS)) + 3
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
            # The spares keep threads off each other's cache lines.
            np.empty((n, n_classes + 17), np.intp),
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
            n_trees == 1 or settings.limits.max_leaves > 0 or settings.limits.max_depth < 2**31,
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
