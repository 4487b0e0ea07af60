"""The log loss and its gradient on dense rows, for too few classes to fill a vector.

Scores are taken relative to the first class. Their products run along the features, and the softmax
has a lane for each row.
"""

from typing import NamedTuple

import numpy as np

from fastcls.kernels.data.design import LANES
from fastcls.kernels.stats.softmax import softmax_lanes
from fastcls.kernels.stats.training_set import Part
from fastcls.runtime import Array, Reduction, Threads, aligned, frozen, inline, reduction, worker
from fastcls.runtime.simd.access import element, load, load_rest, store
from fastcls.runtime.simd.arrays import clear
from fastcls.runtime.simd.lanes import lane_sum
from fastcls.runtime.simd.maths import log
from fastcls.runtime.simd.vectors import Lanes, convert, fill, fma, minimum, where

_ROWS = 16


class _Examples(NamedTuple):
    rows: Array
    centre: Array
    labels: Array
    weights: Array

    @inline
    def four_rows(self, first: int, j: int) -> tuple[Lanes, ...]:
        """Centred features from j on. The last row repeats as needed."""
        rows, last, centre = self.rows, len(self.rows) - 1, load(self.centre, j, LANES)
        return (
            convert(load_rest(rows, (first, j), LANES), centre) - centre,
            convert(load_rest(rows, (minimum(first + 1, last), j), LANES), centre) - centre,
            convert(load_rest(rows, (minimum(first + 2, last), j), LANES), centre) - centre,
            convert(load_rest(rows, (minimum(first + 3, last), j), LANES), centre) - centre,
        )


@inline
def _errors(examples: _Examples, first: int, scores: Array) -> Lanes:
    """Turn the scores into weight (probability - target), and return the rows' losses."""
    labels = load_rest(examples.labels, first, _ROWS)
    weights = load_rest(examples.weights, first, _ROWS)
    own = zeros = fill(weights, 0.0)
    store(scores, (0, 0), zeros)
    for c in range(1, len(scores)):
        own = where(labels == c, load(scores, (c, 0), _ROWS), own)
    top, total = softmax_lanes(scores, scores, zeros)
    factors = weights / total
    for c in range(1, len(scores)):
        errors = load(scores, (c, 0), _ROWS) * factors - where(labels == c, weights, 0.0)
        store(scores, (c, 0), errors)
    return weights * ((top - own) + log(total))


@worker
def _accumulate(
    task: int,
    thread: int,
    sums: Reduction,
    examples: _Examples,
    table: Array,
    scratch: Array,
    losses: Array,
) -> None:
    """A line of `table` or of a gradient has the padded features, then the padded intercept."""
    scores, gradient = scratch[thread, 1:], sums.parts[task]
    n_rows, width = len(examples.rows), len(examples.centre)
    loss = fill(table, 0.0, _ROWS)
    clear(gradient)
    for run in sums.rows(task):
        first = run * _ROWS
        for c in range(len(table)):
            for at in range(0, _ROWS, 4):
                t0 = t1 = t2 = t3 = load(table, (c, width), LANES)
                for j in range(0, width, LANES):
                    x0, x1, x2, x3 = examples.four_rows(minimum(first + at, n_rows - 1), j)
                    w = load(table, (c, j), LANES)
                    t0 = fma(x0, w, t0)
                    t1 = fma(x1, w, t1)
                    t2 = fma(x2, w, t2)
                    t3 = fma(x3, w, t3)
                scores[c, at], scores[c, at + 1] = lane_sum(t0), lane_sum(t1)
                scores[c, at + 2], scores[c, at + 3] = lane_sum(t2), lane_sum(t3)
        loss += _errors(examples, first, scratch[thread])
        for c in range(len(table)):
            gradient[c, width] += lane_sum(load(scores, (c, 0), _ROWS))
            for at in range(0, _ROWS, 4):
                e0, e1 = element(scores, (c, at)), element(scores, (c, at + 1))
                e2 = element(scores, (c, at + 2))
                e3 = element(scores, (c, at + 3))
                for j in range(0, width, LANES):
                    x0, x1, x2, x3 = examples.four_rows(minimum(first + at, n_rows - 1), j)
                    added = fma(x0, e0, x1 * e1) + fma(x2, e2, x3 * e3)
                    store(gradient, (c, j), load(gradient, (c, j), LANES) + added)
    losses[task] = lane_sum(loss)


def _row_cost(n_features: int, n_classes: int) -> float:
    return 4 + (n_classes - 1) * (3 + n_features / 5)


def are_few(n_classes: int, n_features: int) -> bool:
    """Whether this beats a lane for each class."""
    return _row_cost(n_features, n_classes) < 40 + n_features * -(-n_classes // LANES)


class FewClassLoss:
    """A function of (features + 1, classes) weights on rows - centre, the intercepts last."""

    def __init__(self, part: Part, centre: Array, threads: Threads) -> None:
        rows, labels, weights, n_classes, _ = part
        (n_rows, size), self.threads = rows.shape, threads
        padded = np.zeros(-(-size // LANES) * LANES)
        padded[:size] = centre
        self.examples = _Examples(
            frozen(rows), padded, labels.astype(np.intp, copy=False), frozen(weights)
        )
        self.cost = n_rows * _row_cost(size, n_classes)
        self._table = aligned((n_classes - 1, len(padded) + LANES), float, zeroed=True)
        self._scratch = aligned((threads.size, n_classes, _ROWS), float)
        self._sums = reduction(-(-n_rows // _ROWS), self.cost, self._table.shape)
        self._losses = np.empty(len(self._sums.parts))

    def __call__(self, weights: Array) -> tuple[float, Array]:
        size, relative = len(weights) - 1, weights.T[1:] - weights[:, 0]
        self._table[:, :size], self._table[:, -LANES] = relative[:, :-1], relative[:, -1]
        arguments = self.examples, self._table, self._scratch, self._losses
        sums = self.threads.reduce(_accumulate, self._sums, *arguments)
        gradient = np.empty(weights.shape[::-1])
        gradient[1:, :-1], gradient[1:, -1] = sums[:, :size], sums[:, -LANES]
        gradient[0] = -gradient[1:].sum(axis=0)
        return float(self._losses.sum()), gradient.T
