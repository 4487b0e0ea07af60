"""Epochs of mini-batch descent: SGD with momentum, or Adam (Kingma and Ba, 2015).

A step has two phases. Threads first share out the batch's rows, for the forward and backward
passes. Then they share out the weights: each block gets its gradient over the whole batch and is
updated at once. No sum is split between threads.
"""

from typing import Any, NamedTuple

import numpy as np

from fastcls.kernels.dense.batch import row_cost
from fastcls.kernels.dense.layout import Layout, line_of
from fastcls.kernels.dense.passes import (
    Examples,
    backward,
    block_input_gradient,
    forward,
    link_entries,
    total_loss,
    weight_gradient,
)
from fastcls.kernels.dense.sparse_inputs import Chains
from fastcls.runtime import GROUP, SERIAL, Array, PoolHandle, Threads, driver, inline, parallel_for
from fastcls.runtime.simd.access import as_matrix, load, prefetch, store
from fastcls.runtime.simd.lanes import lane_count, lane_sum
from fastcls.runtime.simd.vectors import Lanes, by_precision, fma, minimum, sqrt, where
from fastcls.runtime.tile import transpose

_WEIGHT_ROWS = 4 * GROUP
_DIVISIBLE_COST = 4e4  # of a batch: under it, passing the weights between cores would take longer


class Optimiser(NamedTuple):
    is_adam: bool
    rate: float
    momentum: float  # or Adam's beta_1
    is_nesterov: bool
    beta_2: float
    epsilon: float
    alpha: float  # a batch's loss gains alpha |weights|^2 / 2 before it is averaged


class State(NamedTuple):
    parameters: Array
    velocities: Array  # or Adam's first moments
    squares: Array  # Adam's second moments
    mirrors: Array


class _Batch(NamedTuple):
    units: Array
    deltas: Array
    terms: Array
    blocks: Array  # (tasks, 2): a layer, and the first of its weight rows
    norms: Array  # each block's sum of squared weights
    gradients: Array  # a block for each thread
    chains: Chains
    is_divisible: bool


@parallel_for
def _propagate(
    task: int,
    _: int,
    net: Layout,
    state: State,
    examples: Examples,
    picks: Array,
    size: int,
    batch: _Batch,
) -> None:
    first = task * size
    stop = minimum((task + 1) * size, len(picks))
    units, deltas = batch.units[first:stop], batch.deltas[first:stop]
    for row in picks[first:stop]:
        prefetch(examples.weights, row)
        prefetch(examples.targets, (row, 0))
    forward(net, state.parameters, examples.rows, picks[first:stop], units)
    backward(net, state.mirrors, examples, picks[first:stop], units, deltas, batch.terms, first)


@inline
def _flushed(values: Lanes) -> Lanes:
    """Unused weights and their moments decay towards subnormals, on which some CPUs crawl."""
    return where(abs(values) < by_precision(values, 1e-30, 1e-150), 0.0, values)


@parallel_for
def _update(
    task: int,
    thread: int,
    net: Layout,
    state: State,
    rule: Optimiser,
    rows: Any,
    count: int,
    rate: float,
    share: float,
    batch: _Batch,
) -> None:
    layer, first, line = batch.blocks[task, 0], batch.blocks[task, 1], line_of(state.parameters)
    size, width, norm = net.sizes[layer], net.widths[layer + 1], line
    gradients = as_matrix(
        batch.gradients[thread], (0, minimum(_WEIGHT_ROWS, size + 1 - first), width)
    )
    if net.widths[layer]:
        weight_gradient(
            net, layer, first, batch.units[:count], batch.deltas[:count], gradients, False
        )
    else:
        block_input_gradient(rows, net, first, batch.chains, batch.deltas[:count], gradients)
    for i in range(len(gradients)):
        is_weight = first + i < size
        start = net.starts[layer] + (first + i) * width
        for j in range(0, width, lane_count(line)):
            weights = load(state.parameters, start + j, line)
            velocity = load(state.velocities, start + j, line)
            gradient = fma(weights, rule.alpha * is_weight, load(gradients, (i, j), line)) * share
            norm = fma(weights, weights, norm) if is_weight else norm
            if rule.is_adam:
                velocity = fma(velocity, rule.momentum, gradient * (1 - rule.momentum))
                square = fma(
                    load(state.squares, start + j, line),
                    rule.beta_2,
                    gradient * gradient * (1 - rule.beta_2),
                )
                store(state.squares, start + j, _flushed(square))
                step = velocity * -rate / (sqrt(square) + rule.epsilon)
            else:
                velocity = fma(velocity, rule.momentum, gradient * -rate)
                step = (
                    fma(velocity, rule.momentum, gradient * -rate) if rule.is_nesterov else velocity
                )
            store(state.velocities, start + j, _flushed(velocity))
            store(state.parameters, start + j, _flushed(weights + step))
    batch.norms[task] = lane_sum(norm)
    if layer > 0:
        shape = minimum(_WEIGHT_ROWS, size - first), net.sizes[layer + 1]
        transpose(
            as_matrix(state.parameters, net.matrix(layer)),
            (first, 0),
            shape,
            as_matrix(state.mirrors, net.mirror(layer)),
            (0, first),
        )


@driver
def _run_batches(
    _: int,
    __: int,
    pool: PoolHandle,
    net: Layout,
    state: State,
    rule: Optimiser,
    examples: Examples,
    order: Array,
    batch: _Batch,
    progress: Array,
) -> bool:
    """`progress` holds the rows done, the steps taken in all epochs, and the sum of the losses."""
    helpers = pool if batch.is_divisible else SERIAL
    for first in range(int(progress[0]), len(order), len(batch.units)):
        picks = order[first : first + len(batch.units)]
        size = GROUP * minimum(6, (len(picks) - 1) // (GROUP * helpers.size) + 1)
        _propagate(
            helpers, (len(picks) + size - 1) // size, (net, state, examples, picks, size, batch)
        )
        total, norm, rate = 0.0, 0.0, rule.rate
        for n in range(len(picks)):
            total += batch.terms[0, n]
        n_steps = progress[1] = progress[1] + 1
        if rule.is_adam:
            rate *= sqrt(1 - rule.beta_2**n_steps) / (1 - rule.momentum**n_steps)
        link_entries(examples.rows, picks, batch.chains)
        _update(
            helpers,
            len(batch.blocks),
            (net, state, rule, examples.rows, len(picks), rate, 1 / total, batch),
        )
        for square in batch.norms:
            norm += square
        # The loss only says when to stop, and a few wild rows must not drown the others' progress.
        most = -np.log(np.finfo(net.centre.dtype).eps) * (1 if net.is_softmax else net.sizes[-1])
        loss = total_loss(batch.terms, len(picks), most) + rule.alpha * norm / 2
        progress[2] += loss / total * len(picks)
        progress[0] += len(picks)
        if pool.is_due():
            return progress[0] == len(order)
    return True


class Descent:
    """Allocates once; `epoch` then updates `state` in place."""

    def __init__(
        self, net: Layout, state: State, examples: Examples, batch_size: int, threads: Threads
    ) -> None:
        self.net, self.state, self.examples, self.threads = net, state, examples, threads
        blocks = [
            (layer, first)
            for layer, size in enumerate(net.sizes[:-1])
            for first in range(0, size + 1, _WEIGHT_ROWS)
        ]
        n_entries = (
            0 if net.widths[0] else np.sort(np.diff(examples.rows.starts))[-batch_size:].sum()
        )
        cost = 3 * (batch_size + 10) * row_cost(net) + (0 if net.widths[0] else 2 * net.starts[1])
        self._batch = _Batch(
            units=net.zeros(batch_size, net.columns[-1]),
            deltas=net.zeros(batch_size, net.columns[-1]),
            terms=np.ones((3, batch_size)),
            blocks=np.array(blocks),
            norms=np.zeros(len(blocks)),
            gradients=net.zeros(threads.size, _WEIGHT_ROWS * net.widths[1:].max()),
            chains=Chains(
                heads=np.empty(net.sizes[0] // _WEIGHT_ROWS + 1, np.intp),
                links=np.empty((n_entries, 3), np.intp),
                block_rows=_WEIGHT_ROWS,
            ),
            is_divisible=bool(cost > _DIVISIBLE_COST),
        )

    def epoch(self, rule: Optimiser, order: Array, n_steps: int) -> float:
        """The mean loss of a pass over rows[order], all of weight, after `n_steps` steps."""
        progress = np.array([0.0, n_steps, 0.0])
        arguments = self.net, self.state, rule, self.examples, order, self._batch, progress
        self.threads.run_driver(_run_batches, *arguments)
        return float(progress[2] / len(order))
