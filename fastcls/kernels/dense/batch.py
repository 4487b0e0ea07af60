"""A network over all rows: its scores, or its loss and gradient from one fused pass."""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.data.design import Sparse
from fastcls.kernels.dense.layout import Layout, line_of
from fastcls.kernels.dense.passes import (
    Examples,
    add_input_gradient,
    backward,
    forward,
    total_loss,
    weight_gradient,
)
from fastcls.kernels.dense.scores import Answers, answers, not_finite
from fastcls.runtime import Array, Reduction, Threads, aligned, reduction, worker
from fastcls.runtime.simd.access import as_matrix, load, own
from fastcls.runtime.simd.lanes import lane_count, lane_sum
from fastcls.runtime.simd.vectors import convert, minimum

_CHUNK = 48  # rows that go through together


class _Scratch(NamedTuple):
    picks: Array
    units: Array
    deltas: Array
    terms: Array


def row_cost(net: Layout) -> float:
    """Of a forward pass, as in `count_parts`. Sparse rows are taken to have 200 entries."""
    unread = 0 if net.widths[0] else max(0, net.starts[1] - 200 * net.widths[1])
    return 20 + int(net.starts[-1] - unread) * net.centre.itemsize / 200


@worker
def _score(
    task: int,
    thread: int,
    net: Layout,
    parameters: Array,
    rows: Array,
    picks: Array,
    units: Array,
    out: Answers,
) -> None:
    start, own_units, first = net.columns[len(net.sizes) - 1], units[thread], task * _CHUNK
    forward(net, parameters, rows, picks[first : first + _CHUNK], own_units)
    probe = line = line_of(units)
    for n in range(minimum(_CHUNK, len(picks) - first)):
        for j in range(0, net.widths[0], lane_count(line)):
            probe += load(own_units, (n, j), line) * 0.0  # an activation could hide an infinity
        for j in range(0, out.scores.shape[1], 8):
            values = convert(load(own_units, (n, start + j), 8), np.float64)
            out.record(values, first + n, j, out.scores.shape[1] - j, thread)
    if lane_sum(probe) != 0:
        out.is_finite[0] = False


def outputs(
    net: Layout,
    parameters: Array,
    rows: Any,
    threads: Threads,
    picks: Array | None = None,
    only_winners: bool = False,
) -> Array:
    """The last layer's inputs in float64, or their arg-max. It checks that rows are finite."""
    count = (
        len(picks) if picks is not None else rows.n_rows if isinstance(rows, Sparse) else len(rows)
    )
    out = answers(count, net.sizes[-1], only_winners, threads)
    allocate = aligned if count > _CHUNK else np.empty
    units = allocate((threads.size, min(count, _CHUNK), net.columns[-1]), net.centre.dtype)
    picks = np.arange(count) if picks is None else picks
    threads.run(_score, -(-count // _CHUNK), net, parameters, rows, picks, units, out)
    if not out.is_finite[0]:
        raise not_finite(rows.values if isinstance(rows, Sparse) else rows)
    return out.winners if only_winners else out.scores


@worker
def _accumulate(
    task: int,
    thread: int,
    sums: Reduction,
    net: Layout,
    parameters: tuple[Array, Array],
    examples: Examples,
    scratches: _Scratch,
    losses: Array,
) -> None:
    picks, units, deltas, terms = own(scratches, thread)
    start, stop, loss = sums.rows(task).start, sums.rows(task).stop, 0.0
    for first in range(start, stop, _CHUNK):
        count = minimum(_CHUNK, stop - first)
        for n in range(count):
            picks[n] = first + n
        forward(net, parameters[0], examples.rows, picks[:count], units)
        backward(net, parameters[1], examples, picks[:count], units, deltas, terms, 0)
        loss += total_loss(terms, count, np.inf)
        inputs = as_matrix(sums.parts[task], net.matrix(0))
        add_input_gradient(examples.rows, net, picks[:count], deltas, inputs, first > start)
        for layer in range(0 if net.widths[0] else 1, len(net.sizes) - 1):
            out = as_matrix(sums.parts[task], net.matrix(layer))
            weight_gradient(net, layer, 0, units[:count], deltas[:count], out, first > start)
    losses[task] = loss


class Loss:
    """The weighted sum of the cross-entropies, as a function of flat parameters."""

    def __init__(self, net: Layout, examples: Examples, threads: Threads) -> None:
        self.net, self.examples, self.threads = net, examples, threads
        n_rows = len(examples.weights)
        self.cost = 3 * n_rows * row_cost(net)
        self._sums = reduction(n_rows, self.cost, (int(net.starts[-1]),), net.centre.dtype)
        self._losses = np.empty(len(self._sums.parts))
        shape = threads.size, _CHUNK, int(net.columns[-1])
        picks, terms = np.empty(shape[:2], np.intp), np.ones((threads.size, 3, _CHUNK))
        self._scratch = _Scratch(picks, net.zeros(*shape), net.zeros(*shape), terms)

    def __call__(self, flat: Array) -> tuple[float, Array]:
        parameters = flat, self.net.mirrored(flat)
        arguments = self.net, parameters, self.examples, self._scratch, self._losses
        gradient = self.threads.reduce(_accumulate, self._sums, *arguments).astype(float)
        return float(self._losses.sum()), gradient
