"""The kernel perceptron: f(x) = b0 + the sum of b_i K(x_i, x), with no n x n matrix.

Rows are visited in one fixed order, a block at a time. On arrival a block's scores catch up with
the last epoch's worth of updates, by the tile on all cores. Only the block itself is sequential.
"""

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import as_floats, as_indices, as_rows
from fastcls.kernels.data.types import Matrix
from fastcls.kernels.multiclass.coding import problem_classes
from fastcls.kernels.pairwise.embedding import Embedding, Form
from fastcls.kernels.pairwise.kernel_functions import (
    Linear,
    TileRule,
    kernel_function,
    overflow,
    write_values,
)
from fastcls.kernels.pairwise.kernel_sums import KernelSums
from fastcls.runtime import Array, Threads, aligned, frozen, require_memory, worker
from fastcls.runtime.simd.access import load, store
from fastcls.runtime.simd.vectors import fma
from fastcls.runtime.tile import pack

_BLOCK = 768


@worker
def _present(
    task: int,
    _: int,
    function: TileRule,
    rows: Array,
    panels: Array,
    moves: Array,
    bias: float,
    scores: Array,
    values: Array,
) -> None:
    """`moves` has each row's update if it is mistaken, and keeps only those that are made."""
    width = panels.shape[2]
    for row in range(len(rows)):
        is_known, first = False, row // width
        for problem in range(len(moves)):
            if moves[problem, row] == 0 or moves[problem, row] * scores[problem, row] > 0:
                moves[problem, row] = 0
                continue
            if not is_known:
                at, is_known = first * width, True
                write_values(
                    function,
                    panels[first:],
                    rows,
                    (row, row, row, row, row, row),
                    values,
                    (at, at, at, at, at, at),
                )
            for at in range(first * width, len(panels) * width, width):
                store(
                    scores,
                    (problem, at),
                    fma(load(values, at) + bias, moves[problem, row], load(scores, (problem, at))),
                )


class KernelPerceptrons:
    """Problems on rows[order]. `updates` is (problems, len(order)): y times each row's rate."""

    def __init__(
        self,
        kernel: TileRule,
        rows: Array,
        order: Array,
        mean: Array,
        updates: Array,
        bias: float,
        threads: Threads,
    ) -> None:
        require_memory(32 * updates.size, f"Training {len(updates):,} kernel perceptrons")
        self.rows = rows
        self.order = order
        self.updates = updates
        self.bias = bias
        self.threads = threads
        if isinstance(kernel, Linear):  # the rule depends on the origin, so it is not centred
            mean = np.zeros_like(mean)
        for expand in True, False:
            self.embedding = Embedding(kernel, mean, Form("float64", expand))
            if self.embedding.suits(self.embedding.apply(rows, threads, order)):
                break
        self.coefs, self._scores, self._recent = np.zeros((3, *updates.shape))
        self._is_recent = np.zeros(len(order), bool)

    def start_from(self, coefs: Array) -> None:
        """Only before the first epoch."""
        self.coefs[:], queries = coefs, frozen(self.rows[self.order])
        self._scores[:] = self._sums(coefs, np.flatnonzero(coefs.any(axis=0)), queries)

    def _sums(self, coefs: Array, used: Array, queries: Array) -> Array:
        coefs = coefs[:, used]
        sums = KernelSums(
            self.embedding,
            self.rows,
            self.order[used],
            np.array([0, len(used)]),
            coefs,
            self.threads,
        )
        return sums(queries, self.threads)[:, 0].T + self.bias * coefs.sum(axis=1, keepdims=True)

    def epoch(self, is_live: Array) -> Array:
        """One pass; returns each problem's number of mistakes."""
        values, scores = aligned((_BLOCK,), float), np.zeros((len(self.updates), _BLOCK))
        for first in range(0, len(self.order), _BLOCK):
            block = slice(first, first + _BLOCK)
            picks = self.order[block]
            if len(used := np.flatnonzero(self._is_recent)):
                self._scores[:, block] += self._sums(self._recent, used, frozen(self.rows[picks]))
            moves = self.updates[:, block] * is_live[:, None]
            if ((moves * self._scores[:, block] <= 0) & (moves != 0)).any():
                rows = self.embedding.apply(self.rows, self.threads, picks)
                scores[:, : len(picks)] = self._scores[:, block]
                arguments = (
                    self.embedding.function,
                    rows,
                    pack(rows, self.threads),
                    moves,
                    self.bias,
                    scores,
                    values,
                )
                self.threads.run(_present, 1, *arguments)
            else:
                moves[:] = 0
            self._recent[:, block], self._is_recent[block] = moves, moves.any(axis=0)
            self.coefs[:, block] += moves
        if not (np.isfinite(self._scores).all() and np.isfinite(scores).all()):
            raise overflow(self.embedding.kernel, np.float64)
        return np.count_nonzero(self._recent, axis=1)


def kernel_perceptron_epoch(
    X: Matrix,
    y: ArrayLike,
    dual_coef: ArrayLike,
    kernel: str = "rbf",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    *,
    n_jobs: int | None = None,
) -> tuple[Array, Array]:
    """The new (problems, rows) coefficients after a pass in row order, and each problem's mistakes.

    Problems are as in `perceptron_epoch`. A problem's intercept is the sum of its coefficients.
    """
    rows = as_rows(X, "X", threads=Threads(n_jobs))
    coefs = as_floats(dual_coef, "dual_coef", None, len(rows))
    function = kernel_function(kernel, 1 / rows.shape[1] if gamma is None else gamma, degree, coef0)
    is_positive = (
        as_indices(y, "y", max(2, len(coefs)), len(rows)) == problem_classes(len(coefs))[:, None]
    )
    mean = rows.mean(axis=0, dtype=float)
    models = KernelPerceptrons(
        function, rows, np.arange(len(rows)), mean, 2.0 * is_positive - 1, 1.0, Threads(n_jobs)
    )
    models.start_from(coefs)
    mistakes = models.epoch(np.ones(len(coefs), bool))
    return models.coefs, mistakes
