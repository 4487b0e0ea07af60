"""Sums over rows whose bits do not depend on the threads.

The rows are cut into parts by the job's sizes alone. A task sums one part, and the parts' sums are
then added in pairs, over a fixed tree, with the threads sharing out the cells.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastcls.runtime.compiler.jit import inline
from fastcls.runtime.memory import aligned
from fastcls.runtime.parallel.pool import PoolHandle
from fastcls.runtime.parallel.tasks import even_range, parallel_for, task_range, worker
from fastcls.runtime.simd.access import as_matrix, load, store

_MOST_PARTS, _MOST_CELLS = 256, 2**25
_LEAST_COST, _MOST_COST = 5e4, 1e8  # of a part
_MERGED_CELLS = 2**14  # of all parts, in a task
_LANES = 8


def count_parts(cost: float, n_cells: int) -> int:
    """A power of two, for a sum of `n_cells`. `cost` counts its work in units of adding one cell.

    p parts on as many threads take cost / p + p n_cells, which is least at the root of their ratio.
    """
    most = min(max(_MOST_PARTS, cost / _MOST_COST), max(2, _MOST_CELLS / n_cells))
    count = min(most, cost / _LEAST_COST, max(2, (cost / n_cells) ** 0.5))
    return 1 << max(0, int(count).bit_length() - 1)


def _add_pairs(task: int, _: int, parts: np.ndarray, per_task: int) -> None:
    cells, gap = task_range(task, per_task, parts.shape[1]), 1
    while gap < len(parts):
        for part in range(0, len(parts), 2 * gap):
            for at in range(cells.start, cells.stop, _LANES):
                total = load(parts, (part, at), _LANES) + load(parts, (part + gap, at), _LANES)
                store(parts, (part, at), total)
        gap *= 2


add_pairs, _add_pairs_shared = worker(_add_pairs), parallel_for(_add_pairs)


class Reduction(NamedTuple):
    """A task writes the sum over `rows(part)` to `parts[part]`. Merging leaves the total first."""

    parts: np.ndarray
    n_rows: int
    n_merges: int  # the tasks of the merging,
    per_merge: int  # and the cells of each

    @inline
    def rows(self, part: int) -> range:
        return even_range(part, len(self.parts), self.n_rows)

    @inline
    def merge(self, pool: PoolHandle) -> None:
        """For a driver. Python calls `Threads.reduce`."""
        n_parts = len(self.parts)
        flat = as_matrix(self.parts.reshape(-1), (0, n_parts, self.parts.size // n_parts))
        _add_pairs_shared(pool, self.n_merges, (flat, self.per_merge))


def reduction(
    n_rows: int, cost: float, shape: tuple[int, ...], dtype: DTypeLike = float
) -> Reduction:
    """For a sum of this shape, whose size is a multiple of 8. `cost` is as in `count_parts`."""
    n_cells = math.prod(shape)
    n_parts = min(count_parts(cost, n_cells), 1 << max(0, n_rows.bit_length() - 1))
    per_merge = max(128, _MERGED_CELLS // n_parts)
    n_merges = -(-n_cells // per_merge) if n_parts > 1 else 0
    return Reduction(aligned((n_parts, *shape), dtype), n_rows, n_merges, per_merge)
