"""The multinomial log loss and its gradient, from one fused pass over dense or CSR rows."""

from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from fastcls.kernels.data.design import LANES, design
from fastcls.kernels.data.types import SparseMatrix
from fastcls.kernels.dense import batch
from fastcls.kernels.dense.layout import layout
from fastcls.kernels.dense.passes import Examples, softmax_error
from fastcls.kernels.linear.logistic.few_classes import FewClassLoss, are_few
from fastcls.kernels.stats.training_set import Part, TrainingSet
from fastcls.runtime import Array, Reduction, Threads, aligned, frozen, reduction, worker
from fastcls.runtime.memory import CACHE_LINE
from fastcls.runtime.simd.access import element, load, store
from fastcls.runtime.simd.arrays import clear
from fastcls.runtime.simd.vectors import fill, fma


class Loss(Protocol):
    cost: float  # of a call, as in `count_parts`

    def __call__(self, weights: Array) -> tuple[float, Array]:
        """The loss and its gradient at (features + 1, classes) weights, the intercepts last."""


@worker
def _sparse_pass(
    task: int,
    _: int,
    sums: Reduction,
    examples: Examples,
    n_classes: int,
    table: Array,
    losses: Array,
) -> None:
    """A gradient's last row is scratch for the scores."""
    (rows, labels, weights), gradient = examples, sums.parts[task]
    scores, bias, loss = gradient[len(table)], rows.n_features, 0.0
    clear(gradient)
    for row in sums.rows(task):
        for c in range(0, len(scores), LANES):
            totals, others = load(table, (bias, c), LANES), fill(scores, 0.0, LANES)
            for at in rows.entries(row):
                column = load(table, (rows.column(at), c), LANES)
                totals, others = others, fma(column, element(rows.values, at), totals)
            store(scores, c, totals + others)
        gap, total = softmax_error(scores, n_classes, labels[row, 0], weights[row])
        loss += weights[row] * (gap + np.log(total))
        for c in range(0, len(scores), LANES):
            errors = load(scores, c, LANES)
            store(gradient, (bias, c), load(gradient, (bias, c), LANES) + errors)
            for at in rows.entries(row):
                place = rows.column(at), c
                store(
                    gradient,
                    place,
                    fma(errors, element(rows.values, at), load(gradient, place, LANES)),
                )
    losses[task] = loss


def log_loss(part: Part, centre: Array, threads: Threads) -> Loss:
    """The loss on rows - centre."""
    if not isinstance(part.rows, np.ndarray):
        return _SparseLoss(part, centre, threads)
    kind = FewClassLoss if are_few(part.n_classes, len(centre)) else NetworkLoss
    return kind(part, centre, threads)


def _padded_table(n_features: int, n_classes: int, dtype: DTypeLike) -> Array:
    lanes = CACHE_LINE // np.dtype(dtype).itemsize
    return aligned((n_features + 1, -(-n_classes // lanes) * lanes), dtype, zeroed=True)


class NetworkLoss:
    """For dense rows: the model is a network without a hidden layer."""

    def __init__(self, part: Part, centre: Array, threads: Threads, dtype: type = float) -> None:
        rows, labels, weights, n_classes, _ = part
        net = layout([rows.shape[1], n_classes], "identity", True, dtype, centre)
        self._loss = batch.Loss(
            net, Examples(frozen(rows), labels.astype(np.int32)[:, None], weights), threads
        )
        self._table = _padded_table(rows.shape[1], n_classes, dtype)
        self.cost = self._loss.cost

    def __call__(self, weights: Array) -> tuple[float, Array]:
        self._table[:, : weights.shape[1]] = weights
        loss, gradient = self._loss(self._table.reshape(-1))
        return loss, gradient.reshape(self._table.shape)[:, : weights.shape[1]]


class _SparseLoss:
    def __init__(self, part: Part, centre: Array, threads: Threads) -> None:
        rows: SparseMatrix = part.rows
        _, labels, weights, n_classes, _ = part
        self.centre, self.threads = centre, threads
        self._examples = Examples(design(rows), labels.astype(np.int32)[:, None], weights)
        self._table = _padded_table(rows.shape[1], n_classes, float)
        self.cost = (rows.nnz / 3 + 5 * rows.shape[0]) * self._table.shape[1]
        self._sums = reduction(
            rows.shape[0], self.cost, (len(self._table) + 1, self._table.shape[1])
        )
        self._losses = np.empty(len(self._sums.parts))

    def __call__(self, weights: Array) -> tuple[float, Array]:
        table = self._table[:, : weights.shape[1]]
        table[:] = weights
        table[-1] -= np.einsum("j,jc->c", self.centre, weights[:-1])  # keeps the rows sparse
        arguments = self._examples, weights.shape[1], self._table, self._losses
        sums = self.threads.reduce(_sparse_pass, self._sums, *arguments)
        gradient = sums[:-1, : weights.shape[1]].copy()
        gradient[:-1] -= self.centre[:, None] * gradient[-1]
        return float(self._losses.sum()), gradient


def _part_loss(
    part: Part, threads: Threads, present: Array, centre: Array, table: Array
) -> tuple[float, Array]:
    labels = np.minimum(np.searchsorted(present, part.labels), len(present) - 1)
    return log_loss(Part(part.rows, labels, part.weights, len(present)), centre, threads)(table)


def _add(first: tuple, second: tuple) -> tuple[float, Array]:
    return first[0] + second[0], first[1] + second[1]


class Passes:
    """The same loss, summed over the parts of a training set in which these classes have weight."""

    cost = 1e9  # a pass costs more than any preconditioner

    def __init__(self, data: TrainingSet, present: Array) -> None:
        self.data, self.present = data, present

    def column_moments(self) -> tuple[Array, Array]:
        pooled = self.data.moments().pooled()
        return pooled.means[0], pooled.squares[0] / pooled.counts[0]

    def loss(self, centre: Array) -> "Passes":
        self.centre = centre
        return self

    def __call__(self, weights: Array) -> tuple[float, Array]:
        return self.data.merged(_add, _part_loss, self.present, self.centre, weights)
