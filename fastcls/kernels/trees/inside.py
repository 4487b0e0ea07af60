"""The splits inside bins, which make a search on bins as good as one on all values.

Let a bin of weight m hold m_c of class c, with the class weights L below it and R above. A side's
score f is convex and grows in proportion, so no split inside the bin scores more than

    the sum over c of (m_c / m) max(f(L + m e_c) + f(R), f(L) + f(R + m e_c)),

where e_c is a unit of class c. `mark_bins` finds the bins whose bound could beat the best split so
far, and `search_inside` sorts their rows alone.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.data.sorting import shell_sort, sort_values
from fastcls.kernels.trees.bins import MISSING
from fastcls.kernels.trees.grower import INSIDE_BIN
from fastcls.kernels.trees.impurity import (
    ABOVE,
    BELOW,
    HOW,
    LANES,
    SCORE,
    SIDE,
    TIE,
    Entropy,
    Gini,
    Members,
)
from fastcls.runtime import Array, inline
from fastcls.runtime.simd.access import element, load, prefetch, store
from fastcls.runtime.simd.lanes import bits, lane_sum
from fastcls.runtime.simd.vectors import Lanes, fill, fma, maximum, minimum, where

_AHEAD = 16
_RADIX_ROWS = 80  # of a bin, from which a radix sort is the faster


class Sorting(NamedTuple):
    """One thread's memory for the rows of a feature's marked bins."""

    slots: Array  # for each code: where `search_inside` counts its rows
    ends: Array  # of each marked bin's rows
    picks: Array  # (2, rows): their numbers as they are found, and bin by bin
    values: Array  # (2, rows): before and after a radix sort
    entries: Array
    starts: Array


@inline
def _bound(criterion: Gini | Entropy, node: Members, table: Array, line: int, sums: Array) -> Lanes:
    """Of the bin that starts at this line of the table. `sums` is L."""
    inside = left = right = left_terms = right_terms = total = fill(table, 0.0, LANES)
    for c in range(len(node.totals)):
        held, more = load(sums, (c, 0), LANES), load(table, (line + c, 0), LANES)
        rest = maximum(element(node.totals, c) - held - more, 0.0)
        inside, left, right = inside + more, left + held, right + rest
        left_terms += criterion.term(held)
        right_terms += criterion.term(rest)
    left_score, right_score = criterion.side(left, left_terms), criterion.side(right, right_terms)
    for c in range(len(node.totals)):
        held, more = load(sums, (c, 0), LANES), load(table, (line + c, 0), LANES)
        rest = maximum(element(node.totals, c) - held - more, 0.0)
        with_left = left_terms - criterion.term(held) + criterion.term(held + inside)
        with_right = right_terms - criterion.term(rest) + criterion.term(rest + inside)
        best = maximum(
            criterion.side(left + inside, with_left) + right_score,
            criterion.side(right + inside, with_right) + left_score,
        )
        total = fma(more, best, total)
    return total / inside


@inline
def mark_bins(
    criterion: Gini | Entropy,
    node: Members,
    table: Array,
    scores: Array,
    floors: Lanes,
    sums: Array,
    marks: Array,
) -> Lanes:
    """After `scan_bins`: set a lane's bit in `marks` for each bin whose bound is above its floor.

    Returns each lane's highest such bound, and clears the table.
    """
    zeros, n_classes, n_bins = fill(table, 0.0, LANES), len(node.totals), len(marks)
    width, highest, missing = n_classes + (criterion.min_leaf > 1), zeros - np.inf, zeros
    # The best split of a bin of one class is at its edge, unless a limit on the leaves bars that.
    is_limited = criterion.min_leaf > 1 or node.min_weight > 0
    for c in range(n_classes):
        missing += load(table, (n_bins * width + c, 0), LANES)
    first_pass = int(lane_sum(missing) == 0)
    for is_last in range(first_pass, 2):
        for c in range(n_classes):
            store(sums, (c, 0), zeros if is_last else load(table, (n_bins * width + c, 0), LANES))
        for b in range(n_bins):
            inside = largest = zeros
            for c in range(n_classes):
                more = load(table, (b * width + c, 0), LANES)
                inside, largest = inside + more, maximum(largest, more)
            rough = load(scores, (is_last, b, 0), LANES) + criterion.reach(inside, node)
            lanes = bits(inside > (zeros if is_limited else largest)) & ~bits(rough <= floors)
            if lanes:
                bound = _bound(criterion, node, table, b * width, sums)
                lanes &= bits(bound > floors)
                highest = where(bound > floors, maximum(bound, highest), highest)
            marks[b] = lanes if is_last == first_pass else lanes | marks[b]
            for c in range(n_classes):
                at = b * width + c, 0
                store(sums, (c, 0), load(sums, (c, 0), LANES) + load(table, at, LANES))
            if is_last:
                for c in range(width):
                    store(table, (b * width + c, 0), zeros)
    for c in range(width):
        store(table, (n_bins * width + c, 0), zeros)
    return highest


@inline
def _gather(
    rule: Any, node: Members, feature: int, n_marked: int, cells: Array, sorting: Sorting
) -> None:
    """Count the node's rows by slot, and list those of the marked bins with their values."""
    codes, found, count, last = rule.bins.codes, sorting.picks[0], 0, len(node.rows) - 1
    width = len(node.totals) + 1
    for c in range(len(node.totals)):
        for at in range(node.starts[c], node.starts[c + 1]):
            row = element(node.rows, at)
            prefetch(codes, (element(node.rows, minimum(at + _AHEAD, last)), feature))
            slot = element(sorting.slots, element(codes, (row, feature)))
            cells[np.uintp(slot * width + c)] += element(node.weights, row)
            cells[np.uintp(slot * width + width - 1)] += 1
            found[np.uintp(count)] = row
            count += slot & 1
    total = 0
    for marked in range(n_marked):
        sorting.ends[marked] = total
        total += int(cells[(2 * marked + 2) * width - 1])
    for at in range(count):
        row = element(found, at)
        prefetch(rule.rows, (element(found, minimum(at + _AHEAD, count - 1)), feature))
        own = np.uintp(element(sorting.slots, element(codes, (row, feature))) >> 1)
        place = np.uintp(sorting.ends[own])
        sorting.picks[1, place], sorting.values[1, place] = row, element(rule.rows, (row, feature))
        sorting.ends[own] += 1


@inline
def _sort_bins(n_marked: int, sorting: Sorting) -> None:
    first = 0
    for stop in sorting.ends[:n_marked]:
        values, picks = sorting.values[1, first:stop], sorting.picks[1, first:stop]
        if stop - first < _RADIX_ROWS:
            shell_sort(values, picks)
        else:
            order, ordered = sorting.picks[0], sorting.values[0]
            sort_values(values, order, sorting.entries, sorting.starts, ordered)
            for at in range(len(picks)):
                order[at] = element(picks, element(order, at))
            for at in range(len(picks)):
                values[at], picks[at] = element(ordered, at), element(order, at)
        first = int(stop)


@inline
def _score(criterion: Gini | Entropy, node: Members, sums: Array) -> float:
    """Of a split with these class weights on the left, and after them the count."""
    left = right = left_terms = right_terms = fill(sums, 0.0, 1)
    for c in range(len(node.totals)):
        held = load(sums, c, 1)
        rest = maximum(element(node.totals, c) - held, 0.0)
        left, left_terms = left + held, left_terms + criterion.term(held)
        right, right_terms = right + rest, right_terms + criterion.term(rest)
    count = element(sums, len(node.totals))
    is_valid = criterion.min_leaf <= count <= len(node.rows) - criterion.min_leaf
    if not (is_valid and lane_sum(minimum(left, right)) >= node.min_weight):
        return -np.inf
    return lane_sum(criterion.combine(left, left_terms, right, right_terms))


@inline
def search_inside(
    rule: Any,
    node: Members,
    feature: int,
    lane: int,
    marks: Array,
    memory: tuple[Array, Array, Sorting],
    out: Array,
) -> None:
    """Improve a lane's split in `out` by the values in its marked bins.

    Marked bin i has slot 2 i + 1, the bins between two such share the slot between, and the missing
    values have the next even one.
    """
    cells, sums, sorting = memory
    criterion, width, n_marked = rule.options.criterion, len(node.totals) + 1, 0
    for code in range(rule.bins.sizes[feature]):
        is_marked = marks[code] >> lane & 1
        sorting.slots[code] = 2 * n_marked + is_marked
        n_marked += is_marked
    missing = sorting.slots[MISSING] = 2 * n_marked + 2
    _gather(rule, node, feature, n_marked, cells, sorting)
    _sort_bins(n_marked, sorting)
    values, picks, tie = sorting.values[1], sorting.picks[1], TIE * node.weight
    has_missing = cells[(missing + 1) * width - 1] > 0
    best = -np.inf
    chosen = 0
    side = 0
    for is_last in range(0 if has_missing else 1, 2):
        for c in range(width):
            sums[c] = 0.0 if is_last else cells[missing * width + c]
        first = run = 0
        for marked in range(n_marked):
            for c in range(width):
                sums[c] += cells[2 * marked * width + c]
            if cells[(2 * marked + 1) * width - 1] > 0:
                run = first  # of the rows that follow each other in the node too
            for at in range(first, sorting.ends[marked]):
                if at > run and element(values, at) > element(values, at - 1):
                    score = _score(criterion, node, sums)
                    if score > best + tie:
                        best, chosen, side = score, at, 1 - is_last
                row = element(picks, at)
                place = np.uintp(element(node.places, element(rule.labels, row)))
                sums[place] += element(node.weights, row)
                sums[np.uintp(width - 1)] += 1
            first = int(sorting.ends[marked])
    for at in range((missing + 1) * width):
        cells[at] = 0.0
    if best > -np.inf:
        code = rule.bins.codes[picks[chosen - 1], feature]
        if best > out[SCORE, lane] + (tie if code > out[BELOW, lane] else -tie):
            out[SCORE, lane], out[SIDE, lane] = best, side if has_missing else -1
            out[BELOW, lane], out[ABOVE, lane] = values[chosen - 1], values[chosen]
            out[HOW, lane] = INSIDE_BIN + code
