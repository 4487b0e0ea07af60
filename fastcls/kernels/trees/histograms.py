"""Filling the table of class weights that `impurity.scan_bins` reads."""

import numpy as np

from fastcls.kernels.trees.impurity import LANES, Members
from fastcls.runtime import Array, inline
from fastcls.runtime.random import below
from fastcls.runtime.simd.access import element, gather, prefetch, store
from fastcls.runtime.simd.arrays import prefetch_row
from fastcls.runtime.simd.lanes import lane_numbers
from fastcls.runtime.simd.vectors import Lanes, convert, fill, maximum, minimum, where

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
def count_about_draws(
    rows: Array, node: Members, features: Array, seed: int, table: Array, width: int
) -> Lanes:
    """In two bins, parted at a random place in the node's range. Returns those thresholds."""
    zeros, last = fill(table, 0.0, LANES), len(node.rows) - 1
    columns, shares = fill(features, 0, LANES), zeros
    for lane, feature in enumerate(features):
        columns = where(lane_numbers(columns) == lane, feature, columns)
        shares = where(lane_numbers(zeros) == lane, below(seed, ~feature, 2**50) / 2**50, shares)
    low, high = zeros + np.inf, zeros - np.inf
    for at in range(last + 1):
        prefetch_row(rows, element(node.rows, minimum(at + _AHEAD, last)))
        values = convert(gather(rows, (element(node.rows, at), 0), columns), zeros)
        low, high = minimum(values, low), maximum(values, high)
    limits = maximum(low * (1.0 - shares) + high * shares, low)
    limits = where(limits < high, limits, low)
    for c in range(width):
        is_count = c == len(node.totals)
        under = over = missing = zeros
        for at in range(
            0 if is_count else node.starts[c], last + 1 if is_count else node.starts[c + 1]
        ):
            row = element(node.rows, at)
            weight = 1.0 if is_count else element(node.weights, row)
            values = convert(gather(rows, (row, 0), columns), zeros)
            under = where(values <= limits, under + weight, under)
            over = where(values > limits, over + weight, over)
            missing = where(values == values, missing, missing + weight)
        is_used = lane_numbers(zeros) < len(features)
        store(table, (c, 0), where(is_used, under, 0.0))
        store(table, (width + c, 0), where(is_used, over, 0.0))
        store(table, (2 * width + c, 0), where(is_used, missing, 0.0))
    return limits
