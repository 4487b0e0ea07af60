"""The best split of a node on each of eight features at once, by Gini impurity or entropy.

A side's score is minus its weight times its impurity, up to a sum that no split changes. A node's
classes are numbered afresh, and its rows come class by class.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from fastcls.runtime import Array, inline
from fastcls.runtime.simd.access import element, load, store
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.maths import log
from fastcls.runtime.simd.vectors import Lanes, fill, maximum, minimum, where

LANES = 8
TIE = 1e-12  # of the node's weight: a later split must be better by this, which rounding is not
# The lines of a result. A split lies between BELOW and ABOVE: two values, or if HOW is BY_BINS two
# bins. SIDE is that of the missing values, and BOUND the most that a split inside a bin may score.
SCORE, BELOW, ABOVE, SIDE, HOW, BOUND, N_LINES = range(7)
BY_BINS = 0


class Criterion(NamedTuple):
    """A subclass gives each class's `term`, and from a weight and a sum of terms a `side`'s score.

    `combine` adds two sides, and `reach` bounds what moving some weight between them can add.
    """

    min_leaf: int
    min_weight_share: float


class Gini(Criterion):
    @inline
    def term(self, weight: Lanes) -> Lanes:
        return weight * weight

    @inline
    def combine(self, left: Lanes, left_terms: Lanes, right: Lanes, right_terms: Lanes) -> Lanes:
        right = maximum(right, left * 1e-30)  # a light side can be lost to rounding
        return (left_terms * right + right_terms * left) / (left * right)

    @inline
    def side(self, weight: Lanes, terms: Lanes) -> Lanes:
        return terms / maximum(weight, 1e-300)

    @inline
    def reach(self, moved: Lanes, node: "Weighed") -> Lanes:
        return moved + moved

    @inline
    def impurity(self, share: float) -> float:
        return share * (1 - share)

    @inline
    def risk(self, score: float, weight: float) -> float:
        return weight - score


class Entropy(Criterion):
    @inline
    def term(self, weight: Lanes) -> Lanes:
        return weight * log(maximum(weight, 1e-300))

    @inline
    def combine(self, left: Lanes, left_terms: Lanes, right: Lanes, right_terms: Lanes) -> Lanes:
        return self.side(left, left_terms) + self.side(right, right_terms)

    @inline
    def side(self, weight: Lanes, terms: Lanes) -> Lanes:
        return terms - self.term(weight)

    @inline
    def reach(self, moved: Lanes, node: "Weighed") -> Lanes:
        return moved * (1 + math.log(node.weight * len(node.totals))) - self.term(moved)

    @inline
    def impurity(self, share: float) -> float:
        return -share * math.log2(maximum(share, 1e-300))

    @inline
    def risk(self, score: float, weight: float) -> float:
        return -score / math.log(2)


class Weighed(Protocol):
    """A node."""

    @property
    def weight(self) -> float: ...

    @property
    def totals(self) -> Array: ...


class Members(NamedTuple):
    """Of a node."""

    rows: Array
    weights: Array  # by row number
    starts: Array  # of each class in `rows`
    totals: Array  # each class's weight
    places: Array  # each label's number among the node's classes
    weight: float
    min_weight: float  # of a side


@inline
def compare_pairs(criterion: Gini | Entropy, node: Members, values: Array, out: Array) -> None:
    """For few rows, whose `values` are (rows, LANES) with the weights after: try each as the limit.

    That is quadratic, but has no sorting and no branch on the data.
    """
    zeros, n_rows = fill(values, 0.0, LANES), len(node.rows)
    best, chosen, top = zeros - np.inf, zeros + np.inf, load(values, (0, 0), LANES)
    for i in range(n_rows):
        top = maximum(top, load(values, (i, 0), LANES))
    for i in range(n_rows):
        limit = load(values, (i, 0), LANES)
        left = left_terms = right = right_terms = count = zeros
        for c in range(len(node.totals)):
            held = zeros
            for j in range(element(node.starts, c), element(node.starts, c + 1)):
                held = where(
                    load(values, (j, 0), LANES) <= limit, held + element(values, (j, LANES)), held
                )
            rest = maximum(element(node.totals, c) - held, 0.0)
            left, left_terms = left + held, left_terms + criterion.term(held)
            right, right_terms = right + rest, right_terms + criterion.term(rest)
        is_valid = limit < top
        if criterion.min_leaf > 1:
            for j in range(n_rows):
                count = where(load(values, (j, 0), LANES) <= limit, count + 1.0, count)
            is_valid &= (count >= criterion.min_leaf) & (count <= n_rows - criterion.min_leaf)
        is_valid &= minimum(left, right) >= node.min_weight
        score = criterion.combine(left, left_terms, right, right_terms)
        is_better = is_valid & (
            score > where(limit < chosen, best - TIE * node.weight, best + TIE * node.weight)
        )
        best, chosen = where(is_better, score, best), where(is_better, limit, chosen)
    for i in range(n_rows):
        value = load(values, (i, 0), LANES)
        top = where((value > chosen) & (value < top), value, top)
    store(out, (SCORE, 0), best)
    store(out, (BELOW, 0), chosen)
    store(out, (ABOVE, 0), top)
    store(out, (SIDE, 0), zeros - 1.0)


@inline
def scan_bins(
    criterion: Gini | Entropy,
    node: Members,
    table: Array,
    n_bins: int,
    sums: Array,
    scores: Array,
    out: Array,
) -> None:
    """Find the two occupied bins to split between. Without `scores`, clear the table.

    It has a line of LANES for each bin and class, and one more for the count if `min_leaf` needs
    it. Missing values are in bin `n_bins`: tried on the left, and then as the highest. If `scores`
    has lines, it gets the score of the cut below each bin, in both passes, for `mark_bins`.
    """
    zeros, n_classes = fill(table, 0.0, LANES), len(node.totals)
    width = n_classes + (criterion.min_leaf > 1)
    tie = zeros + TIE * node.weight
    best, below, above, side, missing = zeros - np.inf, zeros, zeros, zeros, zeros
    for c in range(n_classes):
        missing += load(table, (n_bins * width + c, 0), LANES)
    for is_last in range(1 if lane_sum(missing) == 0 else 0, 2):
        previous = zeros - 1.0
        clears = is_last == 1 and len(scores) == 0
        for c in range(width):
            store(sums, (c, 0), zeros if is_last else load(table, (n_bins * width + c, 0), LANES))
        for b in range(n_bins + is_last):
            left = left_terms = right = right_terms = inside = zeros
            for c in range(n_classes):
                held = load(sums, (c, 0), LANES)
                more = load(table, (b * width + c, 0), LANES)
                rest = maximum(element(node.totals, c) - held, 0.0)
                left, left_terms = left + held, left_terms + criterion.term(held)
                right = right + rest
                right_terms = right_terms + criterion.term(rest)
                inside = inside + more
                store(sums, (c, 0), held + more)
                if clears:
                    store(table, (b * width + c, 0), zeros)
            is_valid = (inside > 0.0) & (previous >= 0.0)
            if width > n_classes:
                count, at = load(sums, (n_classes, 0), LANES), (b * width + n_classes, 0)
                is_valid &= (count >= criterion.min_leaf) & (
                    count <= len(node.rows) - criterion.min_leaf
                )
                store(sums, (n_classes, 0), count + load(table, at, LANES))
                if clears:
                    store(table, at, zeros)
            is_valid &= minimum(left, right) >= node.min_weight
            score = criterion.combine(left, left_terms, right, right_terms)
            if len(scores):
                store(scores, (is_last, b, 0), score)
            # A tie sends the missing values right, as in scikit-learn.
            is_better = is_valid & (score > best + where(side == is_last * 2.0 - 1.0, -tie, tie))
            best, side = where(is_better, score, best), where(is_better, 1.0 - is_last, side)
            below, above = where(is_better, previous, below), where(is_better, b, above)
            previous = where(inside > 0.0, b, previous)
    store(out, (SCORE, 0), best)
    store(out, (BELOW, 0), below)
    store(out, (ABOVE, 0), above)
    store(out, (SIDE, 0), where(missing > 0.0, side, -1.0))
