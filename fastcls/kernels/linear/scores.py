"""The scores x.w + b of any linear model, and the class of the highest."""

from typing import Any

import numpy as np

from fastcls.kernels.linear.design import LANES, Sparse, design
from fastcls.kernels.linear.products import project
from fastcls.runtime.access import element, load, spill, store_rest
from fastcls.runtime.jit import inline
from fastcls.runtime.memory import aligned
from fastcls.runtime.target import GROUP
from fastcls.runtime.threads import Team, worker
from fastcls.runtime.tile import Product, group_from, tile, tile_of
from fastcls.runtime.vectors import Lanes, bits, fma, lane_max, lowest_bit, minimum

_PER_TASK = 64 * GROUP


@inline
def _record(scores: Lanes, row: int, first: int, out: tuple[np.ndarray, ...]) -> None:
    all_scores, winners, highest = out
    if len(all_scores):
        store_rest(all_scores, (row, first), scores)
        return
    best = lane_max(scores)
    if best > highest[row % _PER_TASK] or first == 0:
        highest[row % _PER_TASK] = best
        winners[row] = first + lowest_bit(bits(scores == best)) % LANES  # NaN matches no lane


@worker
def _score_dense(
    task: int, thread: int, rows: Any, weights: np.ndarray, out: tuple[np.ndarray, ...]
) -> None:
    stop, n_features = minimum((task + 1) * _PER_TASK, rows.n_rows), rows.n_features
    for row in range(task * _PER_TASK, stop, GROUP):
        for part in range(len(weights)):
            start, group = (
                tile_of(load(weights, (part, n_features, 0), LANES)),
                group_from(row, stop),
            )
            scores = spill(tile(Product(), start, weights[part], rows.matrix, group, 0, n_features))
            for member in range(minimum(GROUP, stop - row)):
                own = load(scores, (member, 0), LANES)
                _record(own, row + member, part * LANES, (out[0], out[1], out[2][thread]))


@worker
def _score_sparse(
    task: int, thread: int, rows: Any, weights: np.ndarray, out: tuple[np.ndarray, ...]
) -> None:
    for part in range(len(weights)):
        for row in range(task * _PER_TASK, minimum((task + 1) * _PER_TASK, rows.n_rows)):
            scores = load(weights, (part, rows.n_features, 0), LANES)
            for at in range(rows.starts[row], rows.starts[row + 1]):
                column = load(weights, (part, element(rows.columns, at), 0), LANES)
                scores = fma(column, element(rows.values, at), scores)
            _record(scores, row, part * LANES, (out[0], out[1], out[2][thread]))


class LinearScores:
    """Computes in float64 whatever the rows' dtype."""

    def __init__(self, coef: np.ndarray, intercept: np.ndarray) -> None:
        self.n_outputs, n_parts = len(coef), -(-len(coef) // LANES)
        table = np.zeros((n_parts * LANES, coef.shape[1] + 1))
        table[: len(coef), :-1], table[: len(coef), -1], table[len(coef) :, -1] = (
            coef,
            intercept,
            -np.inf,
        )
        self.single = np.pad(table[:1], ((0, 0), (0, -table.shape[1] % LANES)))
        self.weights = aligned((n_parts, table.shape[1], LANES), float)
        self.weights[:] = table.reshape(n_parts, LANES, -1).transpose(0, 2, 1)

    def _run(self, rows: Any, scores: np.ndarray, winners: np.ndarray, team: Team) -> None:
        rows, out = design(rows), (scores, winners, np.empty((team.size, _PER_TASK)))
        work = _score_sparse if isinstance(rows, Sparse) else _score_dense
        nanoseconds = (rows.size / 2 + 5 * rows.n_rows) * len(self.weights)
        team.run(work, -(-rows.n_rows // _PER_TASK), nanoseconds, rows, self.weights, out)

    def scores(self, rows: Any, team: Team) -> np.ndarray:
        if self.n_outputs == 1:
            return project(design(rows, 1.0), self.single, team).T
        scores = np.empty((rows.shape[0], self.n_outputs))
        self._run(rows, scores, np.empty(0, np.intp), team)
        return scores

    def winners(self, rows: Any, team: Team) -> np.ndarray:
        """The arg-max of the scores; for a single score, whether it is positive."""
        if self.n_outputs == 1:
            return (self.scores(rows, team)[:, 0] > 0).view(np.int8)
        winners = np.empty(rows.shape[0], np.intp)
        self._run(rows, np.empty((0, 0)), winners, team)
        return winners
