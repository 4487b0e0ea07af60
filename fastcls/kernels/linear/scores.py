"""The scores x.w + b of any linear model, and the class of the highest."""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.checks import all_finite
from fastcls.kernels.linear.design import LANES, Sparse, design
from fastcls.kernels.linear.products import project
from fastcls.runtime.access import element, load, spill, store_rest
from fastcls.runtime.jit import by_kind, inline
from fastcls.runtime.memory import aligned, new_result
from fastcls.runtime.target import GROUP
from fastcls.runtime.threads import Team, worker
from fastcls.runtime.tile import OUTER_LANES, Product, group_from, tile, tile_of
from fastcls.runtime.vectors import (
    Lanes,
    bits,
    fill,
    fma,
    lane_count,
    lane_max,
    lane_numbers,
    lowest_bit,
    minimum,
    where,
)

_PER_TASK = 512
_WIDE = max(LANES, OUTER_LANES)


class Answers(NamedTuple):
    """Either all scores or only each row's arg-max, and whether every score was finite."""

    scores: np.ndarray
    winners: np.ndarray
    highest: np.ndarray  # (threads, rows of a task): the best so far
    is_finite: np.ndarray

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
    def record_all(self, scores: np.ndarray, row: int, first: int, thread: int) -> None:
        """The same for whole vectors' worth."""
        for at in range(first, minimum(first + len(scores), self.scores.shape[1]), LANES):
            self.record(load(scores, at - first, LANES), row, at, self.scores.shape[1] - at, thread)


def answers(n_rows: int, n_outputs: int, only_winners: bool, team: Team) -> Answers:
    scores = new_result((0 if only_winners else n_rows, n_outputs))
    winners = np.empty(n_rows * only_winners, np.intp)
    return Answers(scores, winners, np.empty((team.size, _PER_TASK)), np.array([True]))


def _score_sparse_rows(
    rows: Any, task: int, thread: int, weights: np.ndarray, zeros: Lanes, out: Answers
) -> None:
    for part in range(len(weights)):
        for row in range(task * _PER_TASK, minimum((task + 1) * _PER_TASK, rows.n_rows)):
            scores = load(weights, (part, rows.n_features, 0), zeros)
            for at in rows.entries(row):
                column = load(weights, (part, rows.column(at), 0), zeros)
                scores = fma(column, element(rows.values, at), scores)
            out.record_all(spill((scores,))[0], row, part * lane_count(zeros), thread)


@by_kind(Sparse, _score_sparse_rows)
def _score_rows(
    rows: Any, task: int, thread: int, weights: np.ndarray, zeros: Lanes, out: Answers
) -> None:
    stop, n_features, width = (
        minimum((task + 1) * _PER_TASK, rows.n_rows),
        rows.n_features,
        lane_count(zeros),
    )
    for row in range(task * _PER_TASK, stop, GROUP):
        for part in range(len(weights)):
            start, group = (
                tile_of(load(weights, (part, n_features, 0), zeros)),
                group_from(row, stop),
            )
            scores = spill(tile(Product(), start, weights[part], rows.matrix, group, 0, n_features))
            for member in range(minimum(GROUP, stop - row)):
                out.record_all(scores[member], row + member, part * width, thread)


@worker
def _score(task: int, thread: int, rows: Any, weights: np.ndarray, out: Answers) -> None:
    if weights.shape[2] == LANES:
        _score_rows(rows, task, thread, weights, fill(weights, 0.0, LANES), out)
    else:  # each value of a row is then read and widened once for twice the outputs
        _score_rows(rows, task, thread, weights, fill(weights, 0.0, _WIDE), out)


class LinearScores:
    """Computes in float64 whatever the rows' dtype.

    A NaN or infinity in a row always reaches its scores, so the rows need no check of their own.
    """

    def __init__(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        n_vectors = -(-len(coef) // LANES)
        width = _WIDE if n_vectors % 2 == 0 or n_vectors > 8 else LANES
        self.n_outputs, n_parts = len(coef), -(-len(coef) // width)
        table = np.zeros((n_parts * width, coef.shape[1] + 1))
        table[: len(coef), :-1], table[: len(coef), -1] = coef, intercept
        self.single = np.zeros((1, coef.shape[1] // LANES * LANES + LANES))
        self.single[0, : table.shape[1]] = table[0]
        self.weights = aligned((n_parts, table.shape[1], width), float)
        self.weights[:] = table.reshape(n_parts, width, -1).transpose(0, 2, 1)

    def _run(self, matrix: Any, only_winners: bool, team: Team) -> Answers:
        rows, out = design(matrix), answers(matrix.shape[0], self.n_outputs, only_winners, team)
        nanoseconds = (rows.size / 2 + 5 * rows.n_rows) * -(-self.n_outputs // LANES)
        team.run(_score, -(-rows.n_rows // _PER_TASK), nanoseconds, rows, self.weights, out)
        if not out.is_finite[0]:
            raise not_finite(matrix)
        return out

    def scores(self, matrix: Any, team: Team) -> np.ndarray:
        if self.n_outputs > 1:
            return self._run(matrix, False, team).scores
        if not all_finite(scores := project(design(matrix, 1.0), self.single, team).T):
            raise not_finite(matrix)
        return scores

    def winners(self, matrix: Any, team: Team) -> np.ndarray:
        """The arg-max of the scores; for a single score, whether it is positive."""
        if self.n_outputs == 1:
            return (self.scores(matrix, team)[:, 0] > 0).view(np.int8)
        return self._run(matrix, True, team).winners


def not_finite(matrix: Any) -> ValueError:
    """Why some score is not finite."""
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    if all_finite(values):
        return ValueError("X is so large that the model's scores overflow.")
    return ValueError(f"X contains {'NaN' if np.isnan(values).any() else 'infinity'}.")
