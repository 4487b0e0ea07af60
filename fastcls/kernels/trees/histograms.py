"""Filling the table of class weights that `impurity.scan_bins` reads."""

import numpy as np

from fastcls.kernels.trees.impurity import LANES, Members
from fastcls.runtime import Array, inline
from fastcls.runtime.simd.access import element, prefetch
from fastcls.runtime.simd.vectors import maximum, minimum

_AHEAD = 12


@inline
def count_codes(
    codes: Array, node: Members, features: Array, shape: tuple[int, int], table: Array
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
def count_about_a_draw(
    rows: Array, node: Members, feature: int, lane: int, share: float, table: Array, width: int
) -> float:
    """In two bins, parted at this share of the node's range. Returns that threshold."""
    low, high = np.inf, -np.inf
    for row in node.rows:
        value = np.float64(element(rows, (row, feature)))
        low, high = minimum(value, low), maximum(value, high)
    limit = minimum(maximum(low * (1 - share) + high * share, low), np.nextafter(high, -np.inf))
    for c in range(len(node.totals)):
        for row in node.rows[node.starts[c] : node.starts[c + 1]]:
            value = element(rows, (row, feature))
            line = width * (int(value > limit) if value == value else 2)
            table[line + c, lane] += element(node.weights, row)
            if width > len(node.totals):
                table[line + width - 1, lane] += 1
    return limit
