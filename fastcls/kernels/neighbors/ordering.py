"""The k-d order of rows: every aligned run of 2^h leaves is a cell of a k-d tree."""

import numpy as np

from fastcls.kernels.data.sorting import ROW, entry, select
from fastcls.runtime import Array, Threads, inline, worker
from fastcls.runtime.simd.access import element
from fastcls.runtime.simd.vectors import maximum, minimum

_SAMPLES = 16
_TASK_ROWS = 2**13  # a task finishes a cell of this size, which stays in its cache


@inline
def _widest_feature(rows: Array, entries: Array) -> tuple[int, float, float]:
    """The feature that spreads most in a sample of a cell, its lowest value and its spread."""
    best, origin, widest = 0, 0.0, 0.0
    step = len(entries) // _SAMPLES + 1
    for feature in range(rows.shape[1]):
        low, high = np.inf, -np.inf
        for at in range(0, len(entries), step):
            value = element(rows, (element(entries, at) & ROW, feature))
            low, high = minimum(low, value), maximum(high, value)
        if high - low > widest:
            best, origin, widest = feature, low, high - low
    return best, origin, widest


@worker
def _split_cells(task: int, _: int, rows: Array, order: Array, size: int, least: int) -> None:
    """Halve one cell of `size` rows again and again, down to cells of `least` rows."""
    cell = order[task * size : (task + 1) * size]
    while size > least:
        for start in range(0, len(cell) - size // 2, size):
            entries = cell[start : start + size]
            feature, origin, spread = _widest_feature(rows, entries)
            scale = 1 / spread if spread > 0 else 1.0
            for at in range(len(entries)):
                # A rough key will do: boxes are drawn round whatever lands in a cell.
                row = entries[at] & ROW
                entries[at] = entry((element(rows, (row, feature)) - origin) * scale, row)
            select(entries, size // 2)
        size //= 2


def kd_order(rows: Array, leaf: int, threads: Threads) -> Array:
    """Row numbers in k-d order, for leaves of `leaf` rows, a power of two."""
    order = np.arange(len(rows), dtype=np.int64)
    size = 1 << (len(rows) - 1).bit_length()
    while size > leaf:
        least = size // 2 if size > _TASK_ROWS else leaf
        threads.run(_split_cells, -(-len(rows) // size), rows, order, size, least)
        size = least
    order &= ROW
    return order
