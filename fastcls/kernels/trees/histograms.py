"""Filling the table of class weights that `impurity.scan_bins` reads."""

from typing import Any

import numpy as np

from fastcls.kernels.sorting import shell_sort
from fastcls.kernels.trees.bins import MISSING, threshold_between
from fastcls.kernels.trees.impurity import LANES, Members
from fastcls.runtime.access import element, prefetch
from fastcls.runtime.jit import inline
from fastcls.runtime.random import below
from fastcls.runtime.vectors import maximum, minimum

_AHEAD = 12


@inline
def count_codes(
    codes: np.ndarray,
    node: Members,
    features: np.ndarray,
    shape: tuple[int, int],
    table: np.ndarray,
) -> None:
    """In the bins of the whole data. `shape` is the bins, and the lines of each."""
    (n_bins, width), last, cells = shape, len(node.rows) - 1, table.reshape(-1)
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
                    code = minimum(np.intp(element(codes, (row, element(features, lane)))), n_bins)
                    cells[np.uintp(code * (width * LANES) + c * LANES + lane)] += weight


@inline
def _add(
    node: Members, row: int, line: int, slot: int, lane: int, width: int, table: np.ndarray
) -> None:
    table[np.uintp(slot * width + line), np.uintp(lane)] += element(node.weights, row)
    if width > len(node.totals):
        table[np.uintp(slot * width + width - 1), np.uintp(lane)] += 1


@inline
def _gather(
    rule: Any,
    node: Members,
    feature: int,
    focus: tuple[int, int],
    place: tuple[int, int, int],
    scratch: Any,
) -> int:
    """Sort the values whose codes are in focus, first by code, and return their count.

    The other rows go to the first bin, the last, or that of the missing values.
    """
    (low, high), (lane, n_bins, width), codes, ends = focus, place, rule.bins.codes, scratch.ends
    for code in range(low, high + 2):
        ends[code] = 0
    for c in range(len(node.totals)):
        for row in node.rows[node.starts[c] : node.starts[c + 1]]:
            code = int(np.intp(element(codes, (row, feature))))
            if np.uintp(code - low) <= np.uintp(high - low):
                ends[np.uintp(code + 1)] += 1
            else:
                _add(
                    node,
                    row,
                    c,
                    (n_bins - 1) * (code > high) + (code == MISSING),
                    lane,
                    width,
                    scratch.table,
                )
    for code in range(low, high):
        ends[code + 1] += ends[code]
    for row in node.rows:
        code = int(np.intp(element(codes, (row, feature))))
        if np.uintp(code - low) <= np.uintp(high - low):
            at = np.uintp(element(ends, code))
            scratch.keys[at], scratch.owners[at] = element(rule.rows, (row, feature)), row
            ends[np.uintp(code)] += 1
    first = 0
    for code in range(low, (high + 1) * rule.bins.is_lossy[feature]):
        if ends[code] > first + 1:
            shell_sort(scratch.keys[first : ends[code]], scratch.owners[first : ends[code]])
        first = ends[code]
    return int(ends[high])


@inline
def count_afresh(
    rule: Any,
    node: Members,
    feature: int,
    focus: tuple[int, int],
    place: tuple[int, int, int],
    seed: int,
    scratch: Any,
) -> None:
    """Give each value in the focused bins its own bin, as far as they go.

    `place` is the lane, the bins, and their lines. The random splitter has two, about a draw.
    """
    (lane, n_bins, width), keys, bins = place, scratch.keys, rule.bins
    low, high = focus[0], minimum(focus[1], bins.sizes[feature] - 1)
    count = _gather(rule, node, feature, (low, high), place, scratch)
    n_distinct = 0
    room = n_bins - 2
    scratch.highs[lane, 0] = threshold_between(
        bins.highs[feature, maximum(low - 1, 0)], bins.lows[feature, low]
    )
    scratch.lows[lane, n_bins - 1] = np.nextafter(
        threshold_between(bins.highs[feature, high], bins.lows[feature, high + 1]), np.inf
    )
    for at in range(count):
        n_distinct += at == 0 or element(keys, at) != element(keys, at - 1)
    share, top = below(seed, ~feature, 2**50) / 2**50, keys[maximum(count - 1, 0)]
    limit = minimum(
        maximum(keys[0] * (1 - share) + top * share, keys[0]), np.nextafter(top, -np.inf)
    )
    rank, previous = -1, -1
    for at in range(count):
        key, row = element(keys, at), element(scratch.owners, at)
        rank += at == 0 or key != element(keys, at - 1)
        slot = 1 + (rank if n_distinct <= room else rank * room // n_distinct)
        if rule.settings.is_random:
            slot, key = 1 + (key > limit), limit
        if slot != previous:
            scratch.lows[lane, slot], previous = key, slot
        scratch.highs[lane, slot] = key
        _add(node, row, node.places[rule.labels[row]], slot, lane, width, scratch.table)
