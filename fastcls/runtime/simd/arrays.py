"""Vector loops over whole rows."""

import numpy as np

from fastcls.runtime.compiler.jit import inline
from fastcls.runtime.memory import CACHE_LINE
from fastcls.runtime.simd.access import load, prefetch, store
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.vectors import fill, fma, minimum


@inline
def clear(array: np.ndarray) -> None:
    """Zero a contiguous array whose size is a multiple of 8."""
    cells = array.reshape(-1)
    for at in range(0, len(cells), 8):
        store(cells, at, fill(cells, 0, 8))


@inline
def prefetch_row(rows: np.ndarray, row: int) -> None:
    """Start loading the head of a row that is needed soon. The CPU then fetches the rest itself."""
    for j in range(0, minimum(rows.shape[1], 128), CACHE_LINE // rows.itemsize):
        prefetch(rows, (row, j))


@inline
def dot(x: np.ndarray, y: np.ndarray) -> float:
    """Of float64 vectors that are padded to a multiple of 16."""
    totals = fill(x, 0.0, 16)
    for at in range(0, len(x), 16):
        totals = fma(load(x, at, 16), load(y, at, 16), totals)
    return lane_sum(totals)
