"""Products of a design X with a few vectors at once, summed over fixed blocks of rows."""

from typing import Any

import numpy as np

from fastcls.kernels.data.design import LANES, padded_width
from fastcls.runtime.compiler.jit import inline
from fastcls.runtime.compiler.target import GROUP
from fastcls.runtime.memory import aligned, frozen
from fastcls.runtime.parallel.threads import Threads, worker
from fastcls.runtime.simd.access import element, store
from fastcls.runtime.simd.vectors import fill, sqrt
from fastcls.runtime.tile import OUTER_LANES, add_outer_products

_STAGE = 96  # rows gathered for each pass of the tile


@inline
def _block(task: int, n_tasks: int, n_rows: int) -> range:
    return range(n_rows * task // n_tasks, n_rows * (task + 1) // n_tasks)


def _count_blocks(work: float, result: int) -> int:
    """Set by the sizes alone, so that sums do not depend on the threads."""
    return int(max(1, min(work / 1e5, work / (16 * result), max(64, work / 5e7), 2**25 / result)))


@worker
def _project(
    task: int, _: int, rows: Any, n_tasks: int, vectors: np.ndarray, out: np.ndarray
) -> None:
    for row in _block(task, n_tasks, rows.n_rows):
        for v in range(len(vectors)):
            out[v, row] = rows.dot(row, vectors[v])


def project(rows: Any, vectors: np.ndarray, threads: Threads) -> np.ndarray:
    """vectors X', shape (vectors, rows)."""
    out, work = np.empty((len(vectors), rows.n_rows)), (rows.size + 20 * rows.n_rows) * len(vectors)
    n_tasks = _count_blocks(work, 1)
    threads.run(_project, n_tasks, work / 4, rows, n_tasks, frozen(vectors), out)
    return out


@worker
def _combine(
    task: int, _: int, rows: Any, amounts: np.ndarray, squared: bool, out: np.ndarray
) -> None:
    for row in _block(task, len(out), rows.n_rows):
        for v in range(len(amounts)):
            if element(amounts, (v, row)) != 0:
                rows.add_to(row, element(amounts, (v, row)), squared, out[task, v])


def combine(rows: Any, amounts: np.ndarray, threads: Threads, squared: bool = False) -> np.ndarray:
    """amounts X, or with X squared, shape (vectors, padded width)."""
    work, shape = (rows.size + 20 * rows.n_rows) * len(amounts), (len(amounts), padded_width(rows))
    out = aligned((_count_blocks(work, shape[0] * shape[1]), *shape), float)
    out.fill(0)
    threads.run(_combine, len(out), work / 4, rows, amounts, squared, out)
    return out.sum(axis=0)


@worker
def _scatter(
    task: int, thread: int, rows: Any, weights: np.ndarray, stages: np.ndarray, out: np.ndarray
) -> None:
    """The lower triangle of one block's share, and a little more."""
    v, block = divmod(task, out.shape[1])
    stage, total, size, count = stages[thread], out[v, block], rows.n_features + 1, 0
    members = _block(block, out.shape[1], rows.n_rows)
    for row in members:
        if element(weights, (v, row)) > 0:
            for j in range(0, stage.shape[1], LANES):
                store(stage, (count, j), fill(stage, 0.0, LANES))
            rows.add_to(row, sqrt(element(weights, (v, row))), False, stage[count])
            count += 1
        if count == _STAGE or (count and row == members.stop - 1):
            add_outer_products(stage, count, size, (0, 1), total)
            count = 0


def scatter(rows: Any, weights: np.ndarray, threads: Threads) -> np.ndarray:
    """X' diag(w) X for each row w of weights, negative ones as 0; the constant feature is last."""
    size = rows.n_features + 1
    shape, work = (
        (size + GROUP, -(-size // OUTER_LANES) * OUTER_LANES),
        (1 + np.count_nonzero(weights > 0) / len(weights)) * (size + 20) ** 2 / 8 + 8 * rows.n_rows,
    )
    out = aligned(
        (len(weights), _count_blocks(work / 8, len(weights) * shape[0] * shape[1]), *shape), float
    )
    out.fill(0)
    # The spare avoids cache conflicts.
    stages = aligned((threads.size, _STAGE, shape[1] + LANES), float)
    threads.run(
        _scatter, len(weights) * out.shape[1], work * len(weights) / 6, rows, weights, stages, out
    )
    sums = out.sum(axis=1)[:, :size, :size]
    return np.where(np.tri(size, dtype=bool), sums, sums.transpose(0, 2, 1))
