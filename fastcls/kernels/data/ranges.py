"""The range of each column."""

from typing import Any

import numpy as np

from fastcls.kernels.data.checks import as_dtype, float_dtype, require_finite
from fastcls.runtime import Array, Threads, frozen, worker
from fastcls.runtime.simd.access import load, load_rest, store
from fastcls.runtime.simd.lanes import lane_max, lane_min, lane_sum
from fastcls.runtime.simd.vectors import fma, maximum, minimum

_LANES, _COLUMN_LANES = 8, 32
_TASK_CELLS = 2**18


def rows_to_fold(rows: Array) -> int:
    """How many rows to treat as one, so that narrow rows fill whole vectors."""
    return (
        _LANES * (128 // _LANES // min(rows.shape[1], 16))
        if rows.shape[1] < 256 and len(rows) > 256
        else 1
    )


@worker
def _bound(task: int, _: int, cells: Array, period: int, length: int, out: Array) -> None:
    """The least, the greatest, and a sum that is NaN unless all are finite."""
    stop = minimum((task + 1) * length, len(cells))
    for first in range(task * length, stop, period):
        for j in range(0, period, _LANES):
            values = load_rest(cells, first + j, _LANES)
            is_first = first == task * length
            low = values if is_first else minimum(values, load(out, (0, task, j), _LANES))
            high = values if is_first else maximum(values, load(out, (1, task, j), _LANES))
            store(out, (0, task, j), low)
            store(out, (1, task, j), high)
            store(out, (2, task, j), fma(values, 0.0, load(out, (2, task, j), _LANES)))


@worker
def _bound_column(task: int, _: int, columns: Array, out: Array) -> None:
    """The same for a stretch of one column. Its last vector overlaps the one before."""
    part, j = divmod(task, len(columns))
    last = minimum((part + 1) * _TASK_CELLS, columns.shape[1]) - _COLUMN_LANES
    low = high = load(columns, (j, last), _COLUMN_LANES)
    probe = low * 0.0
    for at in range(part * _TASK_CELLS, last, _COLUMN_LANES):
        values = load(columns, (j, at), _COLUMN_LANES)
        low, high, probe = minimum(values, low), maximum(values, high), fma(values, 0.0, probe)
    out[0, part, j] = lane_min(low)
    out[1, part, j] = lane_max(high)
    out[2, part, j] = lane_sum(probe)


def _bounds_by_column(rows: Array, threads: Threads) -> Array:
    out = np.empty((3, -(-len(rows) // _TASK_CELLS), rows.shape[1]))
    threads.run(_bound_column, out[0].size, frozen(rows.T), out)
    return out


def _bounds_by_row(rows: Array, threads: Threads) -> list[Any]:
    fold, size = rows_to_fold(rows), rows.shape[1]
    whole = len(rows) // fold * fold
    period = fold * size
    length = period * max(32, _TASK_CELLS // period)
    out = np.zeros((3, -(-whole * size // length), period + _LANES), rows.dtype)
    threads.run(_bound, out.shape[1], rows[:whole].reshape(-1), period, length, out)
    ends = [np.concatenate([part[:, :period].reshape(-1, size), rows[whole:]]) for part in out[:2]]
    return [*ends, out[2].any() or not np.isfinite(rows[whole:]).all()]


def column_ranges(rows: Array, threads: Threads) -> Array:
    """The least and the greatest of real rows, (2, features). It finds NaN and infinity itself."""
    dtype = float_dtype(rows.dtype)
    if rows.flags.fnc and rows.flags.aligned and rows.dtype == dtype and len(rows) >= _COLUMN_LANES:
        lows, highs, probes = _bounds_by_column(rows, threads)
    else:
        lows, highs, probes = _bounds_by_row(as_dtype(rows, dtype), threads)
    if np.any(probes):
        require_finite(rows)
    return np.array([lows.min(axis=0), highs.max(axis=0)], float)
