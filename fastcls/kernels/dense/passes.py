"""Forward and backward over a few rows, whose activations stay in the cache between the steps."""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.data.design import Sparse
from fastcls.kernels.dense import sparse_inputs
from fastcls.kernels.dense.layout import LOGISTIC, RELU, TANH, Layout, line_of
from fastcls.kernels.stats.softmax import exponentiate
from fastcls.runtime import Array, by_kind, inline
from fastcls.runtime.simd.access import as_matrix, load, load_rest, store
from fastcls.runtime.simd.arrays import prefetch_row
from fastcls.runtime.simd.lanes import lane_count, lane_numbers, lane_sum
from fastcls.runtime.simd.maths import exp, log, tanh
from fastcls.runtime.simd.vectors import Lanes, convert, fill, maximum, minimum, where
from fastcls.runtime.tile import multiply


class Examples(NamedTuple):
    rows: Any  # a matrix, or `Sparse`
    targets: Array  # (rows, 1) of class numbers for a softmax; else 0 or 1 for each output
    weights: Array


@inline
def _activate(kind: int, values: Lanes) -> Lanes:
    if kind == RELU:
        return maximum(0.0, values)
    if kind == TANH:
        return tanh(values)
    return 1.0 / (1.0 + exp(-values)) if kind == LOGISTIC else values


@inline
def _times_slope(kind: int, deltas: Lanes, outputs: Lanes) -> Lanes:
    if kind == RELU:
        return where(outputs > 0.0, deltas, 0.0)
    if kind == TANH:
        return deltas * (1.0 - outputs * outputs)
    return deltas * outputs * (1.0 - outputs) if kind == LOGISTIC else deltas


@by_kind(Sparse, sparse_inputs.first_layer)
def _first_layer(rows: Array, net: Layout, parameters: Array, picks: Array, units: Array) -> None:
    line, size = line_of(units), net.sizes[0]
    lanes, numbers = lane_count(line), lane_numbers(line)
    for n in range(len(picks)):
        prefetch_row(rows, picks[minimum(n + 4, len(picks) - 1)])
        for j in range(0, size & -lanes, lanes):
            store(
                units,
                (n, j),
                convert(load(rows, (picks[n], j), line), line) - load(net.centre, j, line),
            )
        j = size & -lanes
        rest = convert(load_rest(rows, (picks[n], j), line), line) - load(net.centre, j, line)
        store(units, (n, j), where(numbers == size - j, 1.0, rest))
    _next_layer(net, parameters, 0, len(picks), units)


@inline
def _next_layer(net: Layout, parameters: Array, layer: int, count: int, units: Array) -> None:
    here, there = net.columns[layer], net.columns[layer + 1]
    inputs = 0, count, here, here + net.sizes[layer] + 1, False
    multiply(units, inputs, as_matrix(parameters, net.matrix(layer)), units[:, there:], False)


@inline
def forward(net: Layout, parameters: Array, rows: Any, picks: Array, units: Array) -> None:
    """Fill a row of `units` for each pick; the last layer holds scores."""
    line = line_of(units)
    _first_layer(rows, net, parameters, picks, units)
    for layer in range(1, len(net.sizes) - 1):
        here, size = net.columns[layer], net.sizes[layer]
        for n in range(len(picks)):
            for j in range(0, net.widths[layer], lane_count(line)):
                values = _activate(net.activation, load(units, (n, here + j), line))
                store(units, (n, here + j), where(lane_numbers(line) == size - j, 1.0, values))
        _next_layer(net, parameters, layer, len(picks), units)


@inline
def softmax_error(scores: Array, count: int, label: int, weight: float) -> tuple[float, float]:
    """Turn scores into weight (probabilities - target). The loss is gap + log(total)."""
    line, own = line_of(scores), scores[label]
    top, total = exponentiate(scores, count, line)
    for j in range(0, len(scores), lane_count(line)):
        shares = load(scores, j, line) * (weight / total)
        store(scores, j, where(lane_numbers(line) == label - j, shares - weight, shares))
    return np.float64(top - own), np.float64(total)


@inline
def _logistic_error(scores: Array, count: int, targets: Array, weight: float) -> float:
    losses = line = line_of(scores)
    for j in range(0, len(scores), lane_count(line)):
        z, y = load(scores, j, line), convert(load_rest(targets, j, line), line)
        small = exp(-abs(z))
        is_real = lane_numbers(line) < count - j
        losses += where(is_real, maximum(z, 0.0) - y * z + log(1.0 + small), 0.0)
        store(
            scores,
            j,
            where(is_real, (where(z < 0.0, small, 1.0) / (1.0 + small) - y) * weight, 0.0),
        )
    return np.float64(lane_sum(losses))


@inline
def total_loss(terms: Array, count: int, most: float) -> float:
    """The sum of weight min(gap + log(total), most) over the first columns of these three rows."""
    totals = fill(terms, 0.0, 8)
    for n in range(0, count, 8):
        losses = load_rest(terms, (1, n), 8) + log(load_rest(terms, (2, n), 8))
        losses = load_rest(terms, (0, n), 8) * where(losses > most, most, losses)
        totals += where(lane_numbers(totals) < count - n, losses, 0.0)
    return lane_sum(totals)


@inline
def backward(
    net: Layout,
    mirrors: Array,
    examples: Examples,
    picks: Array,
    units: Array,
    deltas: Array,
    terms: Array,
    first: int,
) -> None:
    """After `forward`: the loss's slope in each unit's input, and `terms` from `first` on."""
    line, last = line_of(units), len(net.sizes) - 1
    start, width = net.columns[last], net.widths[last]
    for n in range(len(picks)):
        scores, weight = deltas[n, start : start + width], examples.weights[picks[n]]
        for j in range(0, width, lane_count(line)):
            store(scores, j, load(units, (n, start + j), line))
        if net.is_softmax:
            gap, total = softmax_error(
                scores, net.sizes[last], examples.targets[picks[n], 0], weight
            )
        else:
            gap = _logistic_error(scores, net.sizes[last], examples.targets[picks[n]], weight)
            total = 1.0
        terms[0, first + n], terms[1, first + n], terms[2, first + n] = weight, gap, total
    for layer in range(last - 1, 0, -1):
        here, there = net.columns[layer], net.columns[layer + 1]
        above = 0, len(picks), there, there + net.sizes[layer + 1], False
        multiply(deltas, above, as_matrix(mirrors, net.mirror(layer)), deltas[:, here:], False)
        for n in range(len(picks)):
            for j in range(here, here + net.widths[layer], lane_count(line)):
                store(
                    deltas,
                    (n, j),
                    _times_slope(
                        net.activation, load(deltas, (n, j), line), load(units, (n, j), line)
                    ),
                )


@inline
def weight_gradient(
    net: Layout, layer: int, first: int, units: Array, deltas: Array, out: Array, add: bool
) -> None:
    """The gradient of a layer's matrix, for its rows from `first` on, over all rows of `units`."""
    here, there = net.columns[layer] + first, net.columns[layer + 1]
    inputs = here, here + len(out), 0, len(units), True  # the next layer's columns give the room
    multiply(units.T, inputs, deltas[:, there : there + net.widths[layer + 1]], out, add)


@by_kind(Sparse, sparse_inputs.whole_gradient)
def add_input_gradient(
    rows: Any, net: Layout, picks: Array, deltas: Array, out: Array, add: bool
) -> None:
    """For sparse rows only, as are the next two: `weight_gradient` serves dense ones."""


@by_kind(Sparse, sparse_inputs.link)
def link_entries(rows: Any, picks: Array, chains: sparse_inputs.Chains) -> None:
    pass


@by_kind(Sparse, sparse_inputs.block_gradient)
def block_input_gradient(
    rows: Any, net: Layout, first: int, chains: sparse_inputs.Chains, deltas: Array, out: Array
) -> None:
    pass
