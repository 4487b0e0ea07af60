"""The decision values of trained machines."""

import math
from functools import partial
from typing import Any

import numpy as np

from fastcls.kernels.pairwise.embedding import Embedding
from fastcls.kernels.pairwise.kernel_functions import lookup, overflow
from fastcls.kernels.pairwise.kernel_sums import KernelSums
from fastcls.kernels.pairwise.numbered import row_numbers
from fastcls.runtime.memory import frozen
from fastcls.runtime.parallel.threads import Threads


def pair_cells(n_classes: int) -> np.ndarray:
    """Each pair's two cells in a flattened (classes, outputs) array, such as `KernelSums` gives."""
    i, j = np.triu_indices(n_classes, 1)
    return np.stack([i * (n_classes - 1) + j - 1, j * (n_classes - 1) + i])


class Predictor:
    """Support vectors rows[picks], class by class, with `coefs` laid out as in `Machines`."""

    def __init__(
        self,
        embedding: Embedding,
        rows: np.ndarray,
        picks: np.ndarray,
        starts: np.ndarray,
        coefs: np.ndarray,
        intercepts: np.ndarray,
        threads: Threads,
    ) -> None:
        self._embedding = embedding
        self._wider: Any = None
        self._rebuild: Any = partial(
            Predictor, rows=rows, picks=picks, starts=starts, coefs=coefs, intercepts=intercepts
        )
        self.sums, self.intercepts = (
            KernelSums(embedding, rows, picks, starts, coefs, threads),
            intercepts,
        )
        n_classes = len(starts) - 1
        self.cells = pair_cells(n_classes) if len(coefs) < n_classes else None

    def __call__(self, queries: np.ndarray, threads: Threads) -> np.ndarray:
        """Shape (queries, machines)."""
        sums = self.sums(queries, threads)
        if math.isfinite(np.abs(sums).max()):
            return self._collect(sums)
        is_fine = np.isfinite(sums).all(axis=(1, 2))
        values = self._collect(np.where(is_fine[:, None, None], sums, 0))
        values[~is_fine] = self._in_float64(queries, is_fine, threads)
        return values

    def look_up(self, matrix: np.ndarray, threads: Threads) -> np.ndarray:
        """The same from precomputed kernel values, whose columns the support vectors number."""
        function, numbers = lookup(matrix)
        return self._collect(self.sums(numbers, threads, function))

    def by_number(self, function: Any, count: int, threads: Threads) -> np.ndarray:
        """The same from a `Numbered` kernel between the support vectors and `count` queries."""
        if not np.isfinite(sums := self.sums(row_numbers(count), threads, function)).all():
            raise overflow(function, np.float64)
        return self._collect(sums)

    def _collect(self, sums: np.ndarray) -> np.ndarray:
        if self.cells is None:
            return sums.sum(axis=1) + self.intercepts
        first, second = sums.reshape(len(sums), -1).take(self.cells, axis=1).transpose(1, 0, 2)
        return first + second + self.intercepts

    def _in_float64(self, queries: np.ndarray, is_fine: np.ndarray, threads: Threads) -> np.ndarray:
        """Redo only the rows that overflowed or left the grid: a row's batch must not matter."""
        form = self._embedding.form
        if form.dtype == "float64" and not form.grid:
            raise overflow(self._embedding.kernel, np.float64)
        if self._wider is None:
            self._wider = self._rebuild(self._embedding.in_float64(), threads=threads)
        return self._wider(frozen(queries[~is_fine]), threads)
