"""The decision values of trained machines."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastcls.kernels.data.checks import as_dense_or_sparse, as_dtype, as_rows
from fastcls.kernels.data.types import Matrix, Rows
from fastcls.kernels.pairwise.choice import KernelChoice
from fastcls.kernels.pairwise.embedding import Embedding, Form
from fastcls.kernels.pairwise.kernel_functions import TileRule, lookup, overflow
from fastcls.kernels.pairwise.kernel_sums import KernelSums
from fastcls.kernels.pairwise.numbered import row_numbers
from fastcls.kernels.stats.model import Model
from fastcls.runtime import Array, Outcome, Threads, cached, frozen

_FEW_ROWS, _BATCH_CELLS, _SPARSE_CELLS = 64, 2**21, 500


def pair_cells(n_classes: int) -> Array:
    """Each pair's two cells in a flattened (classes, outputs) array, such as `KernelSums` gives."""
    i, j = np.triu_indices(n_classes, 1)
    return np.stack([i * (n_classes - 1) + j - 1, j * (n_classes - 1) + i])


class SVMPredictor:
    """Support vectors rows[picks], class by class, with `coefs` laid out as in `Machines`."""

    def __init__(
        self,
        embedding: Embedding,
        rows: Array,
        picks: Array,
        starts: Array,
        coefs: Array,
        intercepts: Array,
        threads: Threads,
    ) -> None:
        self._embedding = embedding
        self._wider: Any = None
        self._rebuild: Any = partial(
            SVMPredictor, rows=rows, picks=picks, starts=starts, coefs=coefs, intercepts=intercepts
        )
        self.sums = KernelSums(embedding, rows, picks, starts, coefs, threads)
        self.intercepts = intercepts
        n_classes = len(starts) - 1
        self.cells = pair_cells(n_classes) if len(coefs) < n_classes else None

    def __call__(self, queries: Array, threads: Threads) -> Array:
        """Shape (queries, machines)."""
        sums = self.sums(queries, threads)
        if math.isfinite(np.abs(sums).max()):
            return self._collect(sums)
        is_fine = np.isfinite(sums).all(axis=(1, 2))
        values = self._collect(np.where(is_fine[:, None, None], sums, 0))
        values[~is_fine] = self._in_float64(queries, is_fine, threads)
        return values

    def look_up(self, matrix: Array, threads: Threads) -> Array:
        """The same from precomputed kernel values, whose columns the support vectors number."""
        function, numbers = lookup(matrix)
        return self._collect(self.sums(numbers, threads, function))

    def by_number(self, function: TileRule, count: int, threads: Threads) -> Array:
        """The same from a `Numbered` kernel between the support vectors and `count` queries."""
        if not np.isfinite(sums := self.sums(row_numbers(count), threads, function)).all():
            raise overflow(function, np.float64)
        return self._collect(sums)

    def _collect(self, sums: Array) -> Array:
        if self.cells is None:
            return sums.sum(axis=1) + self.intercepts
        first, second = sums.reshape(len(sums), -1).take(self.cells, axis=1).transpose(1, 0, 2)
        return first + second + self.intercepts

    def _in_float64(self, queries: Array, is_fine: Array, threads: Threads) -> Array:
        """Redo only the rows that overflowed or left the grid: a row's batch must not matter."""
        form = self._embedding.form
        if form.dtype == "float64" and not form.grid:
            raise overflow(self._embedding.kernel, np.float64)
        if self._wider is None:
            self._wider = self._rebuild(self._embedding.in_float64(), threads=threads)
        return self._wider(frozen(queries[~is_fine]), threads)


@dataclass(frozen=True, eq=False)
class KernelModel(Model):
    """Machines of the form intercept + sum of coef_i K(x_i, x)."""

    kernel: KernelChoice
    support: Array  # the numbers of the training rows that have a coefficient
    support_vectors: Rows  # empty for a precomputed kernel
    dual_coef: Array
    intercept: Array
    mean: Array  # with `form`, of the `Embedding`
    form: Form
    outcome: Outcome

    def _terms(self) -> tuple[Array, Array, Array, Array]:
        """The picks, starts, coefficients and intercepts of an `SVMPredictor`."""
        count = len(self.support)
        return np.arange(count), np.array([0, count]), self.dual_coef, self.intercept

    @cached
    def _machines(self) -> Callable[[Rows, Threads], Array]:
        return self._prepared()

    def _prepared(self) -> Callable[[Rows, Threads], Array]:
        kernel, vectors, function = self.kernel, self.support_vectors, None
        if kernel.name == "precomputed":
            rows = as_dtype(self.support[:, None], float)
        elif kernel.name == "compiled" or not isinstance(vectors, np.ndarray):
            rows, kernel_for = row_numbers(len(self.support)), kernel.numbered(vectors)
        else:
            rows, function = as_dtype(vectors, vectors.dtype), kernel.function()
        picks, starts, coefs, intercepts = self._terms()
        embedding = Embedding(function, self.mean, self.form)
        predictor = SVMPredictor(
            embedding, rows, np.array(picks), np.array(starts), coefs, intercepts, Threads()
        )
        if kernel.name == "precomputed":
            return predictor.look_up
        if function is None:
            return lambda X, threads: predictor.by_number(
                kernel_for(X, threads), X.shape[0], threads
            )
        return lambda X, threads: predictor(
            X if isinstance(X, np.ndarray) else as_rows(X.toarray(), "X"), threads
        )

    def checked(self, X: Matrix, threads: Threads) -> Rows:
        if self.kernel.name in ("precomputed", "compiled"):
            return super().checked(X, threads)
        return as_dense_or_sparse(X, self.domain.n_features, threads)

    def apply(self, finish: Callable[[Array], Array], rows: Rows, threads: Threads) -> Array:
        """`finish` of the machines' values for checked rows, in batches."""
        machines = self._machines
        if rows.shape[0] <= _FEW_ROWS and not threads.verbose:
            return finish(machines(rows, threads))
        stays_sparse = not (
            isinstance(rows, np.ndarray) or isinstance(self.support_vectors, np.ndarray)
        )
        row_cells = len(self.domain.is_absent) ** 2 + (
            _SPARSE_CELLS if stays_sparse else rows.shape[1]
        )
        return threads.map_rows(
            lambda part, own: finish(machines(part, own)), rows, _BATCH_CELLS // row_cells
        )

    def scores_of(self, rows: Rows, threads: Threads) -> Array:
        return self.apply(np.asarray, rows, threads)
