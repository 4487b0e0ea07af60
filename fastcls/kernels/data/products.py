"""Products of a design X with a few vectors at once, summed over fixed blocks of rows."""

import numpy as np

from fastcls.kernels.data.design import LANES, Design, padded_width
from fastcls.runtime import (
    GROUP,
    Array,
    Reduction,
    Threads,
    aligned,
    frozen,
    reduction,
    task_range,
    worker,
)
from fastcls.runtime.simd.access import element
from fastcls.runtime.simd.arrays import clear
from fastcls.runtime.simd.vectors import sqrt
from fastcls.runtime.tile import OUTER_LANES, add_outer_products

_ROW_CELLS = 20  # what starting a row costs
_TASK_CELLS = 2**16
_STAGE = 96  # rows gathered for each pass of the tile


def _count_cells(rows: Design) -> int:
    return rows.size + _ROW_CELLS * rows.n_rows


@worker
def _project(task: int, _: int, rows: Design, per_task: int, vectors: Array, out: Array) -> None:
    for row in task_range(task, per_task, rows.n_rows):
        for v in range(len(vectors)):
            out[v, row] = rows.dot(row, vectors[v])


def project(rows: Design, vectors: Array, threads: Threads) -> Array:
    """vectors X', shape (vectors, rows)."""
    out = np.empty((len(vectors), rows.n_rows))
    per_task = 8 + _TASK_CELLS * rows.n_rows // (1 + _count_cells(rows) * len(vectors))
    threads.run(_project, -(-rows.n_rows // per_task), rows, per_task, frozen(vectors), out)
    return out


@worker
def _combine(
    part: int, _: int, sums: Reduction, rows: Design, amounts: Array, squared: bool
) -> None:
    clear(sums.parts[part])
    for row in sums.rows(part):
        for v in range(len(amounts)):
            if element(amounts, (v, row)) != 0:
                rows.add_to(row, element(amounts, (v, row)), squared, sums.parts[part, v])


def combine(rows: Design, amounts: Array, threads: Threads, squared: bool = False) -> Array:
    """amounts X, or with X squared, shape (vectors, padded width)."""
    cost = _count_cells(rows) * len(amounts) / 4
    sums = reduction(rows.n_rows, cost, (len(amounts), padded_width(rows)))
    return threads.reduce(_combine, sums, rows, amounts, squared).copy()


@worker
def _scatter(
    task: int, thread: int, sums: Reduction, rows: Design, weights: Array, stages: Array
) -> None:
    """The lower triangle of one part's share, and a little more."""
    part, v = divmod(task, len(weights))
    stage, total, members = stages[thread], sums.parts[part, v], sums.rows(part)
    size, count = rows.n_features + 1, 0
    clear(total)
    for row in members:
        if element(weights, (v, row)) > 0:
            clear(stage[count])
            rows.add_to(row, sqrt(element(weights, (v, row))), False, stage[count])
            count += 1
        if count == _STAGE or (count and row == members.stop - 1):
            add_outer_products(stage, count, size, (0, 1), total)
            count = 0


def scatter(rows: Design, weights: Array, threads: Threads) -> Array:
    """X' diag(w) X for each row w of weights, negative ones as 0; the constant feature is last."""
    size = rows.n_features + 1
    width = max(LANES, OUTER_LANES)
    shape = len(weights), size + GROUP, -(-size // width) * width
    cost = np.count_nonzero(weights > 0) * (size + _ROW_CELLS) ** 2 / 48 + weights.size
    sums = reduction(rows.n_rows, float(cost), shape)
    stages = aligned(
        (threads.size, _STAGE, shape[2] | LANES), float
    )  # odd, against cache conflicts
    lower = threads.reduce(_scatter, sums, rows, weights, stages, n_bands=len(weights))
    lower = lower[:, :size, :size]
    return np.where(np.tri(size, dtype=bool), lower, lower.transpose(0, 2, 1))
