"""The first layer on CSR rows, whose entries take no room among the activations."""

from typing import NamedTuple

from fastcls.kernels.data.design import Sparse
from fastcls.kernels.dense.layout import Layout, line_of
from fastcls.runtime import Array, inline
from fastcls.runtime.simd.access import as_matrix, element, load, store
from fastcls.runtime.simd.arrays import clear
from fastcls.runtime.simd.lanes import lane_count
from fastcls.runtime.simd.vectors import fma


@inline
def _add_scaled(target: Array, source: Array, amount: float, width: int) -> None:
    line = line_of(target)
    for j in range(0, width, lane_count(line)):
        store(target, j, fma(load(source, j, line), amount, load(target, j, line)))


def first_layer(rows: Sparse, net: Layout, parameters: Array, picks: Array, units: Array) -> None:
    weights, start, width = as_matrix(parameters, net.matrix(0)), net.columns[1], net.widths[1]
    for n in range(len(picks)):
        own = units[n, start:]
        for j in range(width):
            own[j] = weights[net.sizes[0], j]
        for at in rows.entries(picks[n]):
            _add_scaled(own, weights[rows.column(at)], element(rows.values, at), width)


def whole_gradient(
    rows: Sparse, net: Layout, picks: Array, deltas: Array, out: Array, add: bool
) -> None:
    if not add:
        clear(out)
    for n in range(len(picks)):
        own = deltas[n, net.columns[1] :]
        _add_scaled(out[net.sizes[0]], own, 1.0, out.shape[1])
        for at in rows.entries(picks[n]):
            _add_scaled(out[rows.column(at)], own, element(rows.values, at), out.shape[1])


class Chains(NamedTuple):
    """A batch's entries, linked by the block of weight rows that each one touches."""

    heads: Array
    links: Array  # (entries, 3): the next in the chain, the row in the batch, the place in X
    block_rows: int


def link(rows: Sparse, picks: Array, chains: Chains) -> None:
    count = 0
    for block in range(len(chains.heads)):
        chains.heads[block] = -1
    for n in range(len(picks)):
        for at in rows.entries(picks[n]):
            block = rows.column(at) // chains.block_rows
            chains.links[count, 0] = chains.heads[block]
            chains.links[count, 1] = n
            chains.links[count, 2] = at
            chains.heads[block], count = count, count + 1


def block_gradient(
    rows: Sparse, net: Layout, first: int, chains: Chains, deltas: Array, out: Array
) -> None:
    """After `link`: of the weight rows from `first` on."""
    clear(out)
    entry, start = chains.heads[first // chains.block_rows], net.columns[1]
    while entry >= 0:
        entry, n, at = chains.links[entry, 0], chains.links[entry, 1], chains.links[entry, 2]
        _add_scaled(
            out[rows.column(at) - first], deltas[n, start:], element(rows.values, at), out.shape[1]
        )
    if first + len(out) > net.sizes[0]:  # the block ends with the bias
        for n in range(len(deltas)):
            _add_scaled(out[len(out) - 1], deltas[n, start:], 1.0, out.shape[1])
