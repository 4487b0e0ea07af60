"""The scores x.w + b of any linear model, and the class of the highest."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastcls.kernels.data.checks import all_finite, as_csr, as_dtype, float_dtype, require_finite
from fastcls.kernels.data.design import LANES, Dense, Design, Sparse, design, padded_width
from fastcls.kernels.data.products import project
from fastcls.kernels.data.types import Rows, SparseMatrix
from fastcls.runtime import GROUP, Array, Threads, aligned, inline, new_result, task_range, worker
from fastcls.runtime.simd.access import load, load_rest, spill, store_rest
from fastcls.runtime.simd.lanes import bits, lane_count, lane_max, lane_numbers, lowest_bit
from fastcls.runtime.simd.vectors import Lanes, convert, fill, fma, minimum, where
from fastcls.runtime.tile import OUTER_LANES, Product, group_from, tile, tile_of

_PER_TASK = 512
_WIDE = max(LANES, OUTER_LANES)
_PACKED_ROWS, _PACKED_STEPS = 12, 8000  # of dense rows, from which packing the weights pays


class Answers(NamedTuple):
    """Either all scores or only each row's arg-max, and whether every score was finite."""

    scores: Array
    winners: Array
    highest: Array  # (threads, rows of a task): the best so far
    is_finite: Array

    @inline
    def record(self, scores: Lanes, row: int, first: int, count: int, thread: int) -> None:
        """Take a row's scores for `count` outputs from `first` on. Spare lanes are finite."""
        if bits(abs(scores) < np.inf) != 2**LANES - 1:
            self.is_finite[0] = False
        elif len(self.scores):
            store_rest(self.scores, (row, first), scores)
        else:
            scores = where(lane_numbers(scores) < count, scores, -np.inf)
            best, at = lane_max(scores), (thread, row & (_PER_TASK - 1))
            is_better = (best > self.highest[at]) | (first == 0)
            self.highest[at] = best if is_better else self.highest[at]
            winner = first + lowest_bit(bits(scores == best))
            self.winners[row] = winner if is_better else self.winners[row]

    @inline
    def record_all(self, scores: Array, row: int, first: int, thread: int) -> None:
        """The same for whole vectors' worth."""
        for at in range(first, minimum(first + len(scores), self.scores.shape[1]), LANES):
            self.record(load(scores, at - first, LANES), row, at, self.scores.shape[1] - at, thread)


def answers(n_rows: int, n_outputs: int, only_winners: bool, threads: Threads) -> Answers:
    scores = new_result((0 if only_winners else n_rows, n_outputs))
    winners = np.empty(n_rows if only_winners else 0, np.intp)
    return Answers(scores, winners, np.empty((threads.size, _PER_TASK)), np.array([True]))


@inline
def _score_entries(
    rows: Design, task: int, thread: int, model: tuple[Array, ...], zeros: Lanes, out: Answers
) -> None:
    table, intercept = model
    for row in task_range(task, _PER_TASK, rows.n_rows):
        for first in range(0, len(intercept), lane_count(zeros)):
            scores = load_rest(intercept, first, zeros)
            for at in rows.entries(row):
                weights = convert(load_rest(table, (rows.column(at), first), zeros), zeros)
                scores = fma(weights, rows.value(row, at), scores)
            out.record_all(spill((scores,))[0], row, first, thread)


@worker
def _score_in_place(
    task: int, thread: int, rows: Design, model: tuple[Array, ...], out: Answers
) -> None:
    """A row at a time, from weights that are not packed. The bits are those of the tile."""
    if len(model[1]) <= LANES:
        _score_entries(rows, task, thread, model, fill(model[1], 0.0, LANES), out)
    else:
        _score_entries(rows, task, thread, model, fill(model[1], 0.0, _WIDE), out)


@inline
def _score_rows(
    rows: Dense, task: int, thread: int, weights: Array, zeros: Lanes, out: Answers
) -> None:
    stop = minimum((task + 1) * _PER_TASK, rows.n_rows)
    n_features = rows.n_features
    width = lane_count(zeros)
    for row in range(task * _PER_TASK, stop, GROUP):
        for part in range(len(weights)):
            start = tile_of(load(weights, (part, n_features, 0), zeros))
            group = group_from(row, stop)
            scores = spill(tile(Product(), start, weights[part], rows.matrix, group, 0, n_features))
            for member in range(minimum(GROUP, stop - row)):
                out.record_all(scores[member], row + member, part * width, thread)


@worker
def _score(task: int, thread: int, rows: Dense, weights: Array, out: Answers) -> None:
    if weights.shape[2] == LANES:
        _score_rows(rows, task, thread, weights, fill(weights, 0.0, LANES), out)
    else:  # each value of a row is then read and widened once for twice the outputs
        _score_rows(rows, task, thread, weights, fill(weights, 0.0, _WIDE), out)


class LinearScores:
    """Computes in float64 whatever the rows' dtype, at a cost that follows their entries.

    Weights in Fortran order are not copied. A NaN or infinity in a row always reaches its scores,
    so the rows need no check of their own.
    """

    def __init__(self, coef: ArrayLike, intercept: ArrayLike, narrow: Any = None) -> None:
        """`narrow` maps rows to the columns that `coef` has, if it has only some."""
        table = np.asarray(coef).T
        self.table, self.narrow = as_dtype(table, float_dtype(table.dtype)), narrow
        self.n_outputs = self.table.shape[1]
        self.intercept = np.empty(self.n_outputs)
        self.intercept[:] = intercept

    def _design(self, matrix: Rows) -> Any:
        rows = design(matrix if self.narrow is None else self.narrow(matrix))
        _require_width(rows.n_features, len(self.table))
        return rows

    def _packed(self) -> Array:
        """(parts, features + 1, lanes), the intercepts last."""
        n_vectors = -(-self.n_outputs // LANES)
        width = _WIDE if n_vectors % 2 == 0 or n_vectors > 8 else LANES
        n_whole, rest = divmod(self.n_outputs, width)
        weights = aligned((n_whole + (rest > 0), len(self.table) + 1, width), float, zeroed=True)
        for target, source in (
            (weights[:, :-1], self.table),
            (weights[:, -1:], self.intercept[None]),
        ):
            whole = source[:, : n_whole * width].reshape(len(source), n_whole, width)
            target[:n_whole] = whole.transpose(1, 0, 2)
            target[n_whole:, :, :rest] = source[:, n_whole * width :]
        return weights

    def _run(self, matrix: Rows, only_winners: bool, threads: Threads) -> Answers:
        rows = self._design(matrix)
        out = answers(rows.n_rows, self.n_outputs, only_winners, threads)
        n_tasks = -(-rows.n_rows // _PER_TASK)
        n_steps = (rows.size + 10 * rows.n_rows) * -(-self.n_outputs // LANES)
        if isinstance(rows, Sparse) or rows.n_rows < _PACKED_ROWS or n_steps < _PACKED_STEPS:
            threads.run(_score_in_place, n_tasks, rows, (self.table, self.intercept), out)
        else:
            threads.run(_score, n_tasks, rows, self._packed(), out)
        if not out.is_finite[0]:
            raise not_finite(matrix)
        return out

    def scores(self, matrix: Rows, threads: Threads) -> Array:
        if self.n_outputs > 1:
            return self._run(matrix, False, threads).scores
        rows, weights = self._design(matrix), self.table.T
        if isinstance(rows, Sparse) and weights.dtype == np.float32:
            return self._run(matrix, False, threads).scores
        if not isinstance(rows, Sparse):
            weights = np.zeros((1, padded_width(rows)))
            weights[:, : rows.n_features] = self.table.T
        scores = project(rows, weights, threads).T
        scores += self.intercept
        if not all_finite(scores):
            raise not_finite(matrix)
        return scores

    def winners(self, matrix: Rows, threads: Threads) -> Array:
        """The arg-max of the scores; for a single score, whether it is positive."""
        if self.n_outputs == 1:
            return (self.scores(matrix, threads)[:, 0] > 0).view(np.int8)
        return self._run(matrix, True, threads).winners


def _require_width(n_features: int, n_weights: int) -> None:
    if n_features != n_weights:
        raise ValueError(f"X has {n_features} features, but the model has weights for {n_weights}.")


class SparseWeights:
    """CSR weights as dense ones on the features in use, and a last weight of 0 for all others."""

    def __init__(self, coef: SparseMatrix) -> None:
        coef, self.n_features = as_csr(coef, "coef_"), coef.shape[1]
        self.used, places = np.unique(coef.indices, return_inverse=True)
        self.coef = np.zeros((coef.shape[0], len(self.used) + 1), order="F")
        self.coef[np.repeat(np.arange(coef.shape[0]), np.diff(coef.indptr)), places] = coef.data

    def _narrow(self, matrix: Rows) -> Any:
        _require_width(matrix.shape[1], self.n_features)
        if isinstance(matrix, np.ndarray):
            require_finite(matrix)
            return matrix.take(np.append(self.used, 0), axis=1)
        places = self.used.searchsorted(matrix.indices).astype(matrix.indices.dtype)
        places[np.append(self.used, -1)[places] != matrix.indices] = len(self.used)
        return type(matrix)(
            (matrix.data, places, matrix.indptr), (matrix.shape[0], len(self.used) + 1)
        )

    def scores(self, intercept: ArrayLike) -> LinearScores:
        return LinearScores(self.coef, intercept, self._narrow)


def not_finite(matrix: Rows) -> ValueError:
    """Why some score is not finite."""
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if all_finite(values):
        return ValueError("The scores overflow: X is too large, or the weights are not finite.")
    return ValueError(f"X contains {'NaN' if np.isnan(values).any() else 'infinity'}.")
