"""The decision values of trained machines."""

import numpy as np

from fastcls.kernels.embedding import Embedding
from fastcls.kernels.kernel_functions import lookup, overflow
from fastcls.kernels.kernel_sums import KernelSums
from fastcls.runtime.memory import frozen
from fastcls.runtime.threads import Team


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
        team: Team,
    ) -> None:
        self._parts = embedding, rows, picks, starts, coefs, intercepts
        self.sums, self.intercepts = (
            KernelSums(embedding, rows, picks, starts, coefs, team),
            intercepts,
        )
        n_classes = len(starts) - 1
        self.cells = pair_cells(n_classes) if len(coefs) < n_classes else None

    def __call__(self, queries: np.ndarray, team: Team) -> np.ndarray:
        """Shape (queries, machines)."""
        sums = self.sums(queries, team)
        if not np.isfinite(sums).all():
            return self._in_float64(queries, np.isfinite(sums).all(axis=(1, 2)), team)
        return self._collect(sums)

    def look_up(self, matrix: np.ndarray, team: Team) -> np.ndarray:
        """The same from precomputed kernel values, whose columns the support vectors number."""
        function, numbers = lookup(matrix)
        return self._collect(self.sums(numbers, team, function))

    def _collect(self, sums: np.ndarray) -> np.ndarray:
        if self.cells is None:
            return sums.sum(axis=1) + self.intercepts
        first, second = sums.reshape(len(sums), -1).take(self.cells, axis=1).transpose(1, 0, 2)
        return first + second + self.intercepts

    def _in_float64(self, queries: np.ndarray, is_fine: np.ndarray, team: Team) -> np.ndarray:
        """Redo only the rows that overflowed, so that a row's result does not depend on its batch."""
        embedding, *rest = self._parts
        if embedding.dtype == np.float64:
            raise overflow(embedding.function, np.float64)
        values = np.empty((len(queries), len(self.intercepts)))
        wider = Predictor(embedding._replace(dtype=np.float64), *rest, team)  # type: ignore[call-arg, arg-type]
        values[~is_fine] = wider(frozen(queries[~is_fine]), team)
        if is_fine.any():
            values[is_fine] = self(frozen(queries[is_fine]), team)
        return values
